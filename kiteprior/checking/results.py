"""What `check` found, as plain data."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import pandas as pd

from kiteprior.compiler.fit_summaries import AssetGap, CurveSummary
from kiteprior.data.series import Account

Severity = Literal["error", "warning"]
Agreement = Literal["agrees", "doubtful", "disagrees", "untested"]
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Place:
    """A row of the step grid, counted from 0 within its series, and the value seen there."""

    series: str
    row: int
    time: str
    value: float | None = None


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    subject: str  # The name of a prior or a variable; empty for the data as a whole.
    message: str
    hint: str = ""
    line: int | None = None
    path: str | None = None  # With `line`, where the subject is declared.
    count: int = 0  # How many rows it concerns; `rows` lists the first or the worst of them.
    rows: tuple[Place, ...] = ()


@dataclass(frozen=True)
class Coefficient:
    term: str
    value: float
    unit: str


@dataclass(frozen=True, kw_only=True)
class ConstraintCheck:
    """A law, balance, rule or control. All but the `event_` counts are over the normal rows."""

    name: str
    kind: str
    verdict: Agreement
    rows: int
    checked: int
    broken: int
    event_checked: int
    event_broken: int
    worst: tuple[Place, ...]
    unit: str = ""
    tolerance: float | None = None  # A row is broken beyond this, in `unit`, as are `bias` and `rms`.
    bias: float | None = None
    rms: float | None = None
    closure: float | None = None
    coefficients: tuple[Coefficient, ...] = ()  # The pooled ones, for a law with a `per`.
    curves: tuple[CurveSummary, ...] = ()
    fleet: tuple[AssetGap, ...] = ()


@dataclass(frozen=True)
class Support:
    """The evidence for a period or a causal edge."""

    name: str
    kind: Literal["period", "cause"]
    verdict: Agreement
    evidence: str
    strength: float | None = None  # A period's share of the variance, or an edge's correlation.


@dataclass(frozen=True)
class SensorCheck:
    name: str
    unit: str
    readings: int
    blank: int
    out_of_range: int
    beyond_warn: int
    stuck: int
    minimum: float | None
    maximum: float | None


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    plant: str
    series: int
    rows: int
    normal_rows: int
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]
    constraints: tuple[ConstraintCheck, ...]
    supports: tuple[Support, ...]
    sensors: tuple[SensorCheck, ...]
    tables: tuple[Account, ...] = ()  # How each was understood.

    def passed(self, *, strict: bool = False) -> bool:
        """No errors; with `strict`, no warnings either."""
        return not any(strict or finding.severity == "error" for finding in self.findings)

    def table(self) -> pd.DataFrame:
        """One row for each prior."""
        priors = [asdict(each) for each in self.constraints] + [asdict(each) for each in self.supports]
        return pd.DataFrame(priors).drop(
            columns=["worst", "coefficients", "curves", "fleet"], errors="ignore"
        )

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}
