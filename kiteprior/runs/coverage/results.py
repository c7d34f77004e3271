"""What `coverage` found, as plain data and as a file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kiteprior.errors import FolderError
from kiteprior.runs.coverage.structure import Lookalikes, Watch
from kiteprior.serialising import from_plain

FORMAT = "kiteprior-coverage"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Injection:
    sensor: str
    fault: str
    trials: int
    detected: float  # The share of the trials at `size`, or at the largest size tried if there is none.
    size: float | None = None  # The smallest that shows in half of the trials, in `unit`.
    unit: str = ""
    spreads: float | None = None  # The same, in the sensor's usual spreads.
    delay: float | None = None  # The median, in rows.
    named_first: float | None = None  # The share of the trials in which it showed.
    mistaken_for: str = ""

    def cells(self) -> tuple[str, ...]:
        """In the order of INJECTION_HEADER."""
        seen = f"{round(self.detected * self.trials)} of {self.trials}"
        if self.size is None or self.delay is None or self.named_first is None:
            return self.sensor, self.fault, "not seen" if self.trials else "no readings", seen, "", "", ""
        size = f"{self.size:g} {self.unit}".rstrip() if self.size else "seen"
        return (
            self.sensor,
            self.fault,
            size,
            seen,
            f"{self.delay:g}",
            f"{self.named_first:.0%}",
            self.mistaken_for,
        )


INJECTION_HEADER = ("sensor", "fault", "smallest", "shown in", "delay, rows", "named first", "mistaken for")


@dataclass(frozen=True)
class Coverage:
    plant: str
    watches: tuple[Watch, ...]
    lookalikes: tuple[Lookalikes, ...]
    injections: tuple[Injection, ...] = ()
    fault_rows: int = 0  # For which each injected fault lasted.
    warnings: tuple[str, ...] = ()

    @property
    def unwatched(self) -> list[str]:
        """No law reads them, or none of the faults injected into them showed."""
        tried = {each.sensor for each in self.injections if each.trials}
        unseen = tried - {each.sensor for each in self.injections if each.size is not None}
        return [
            each.name
            for each in self.watches
            if not each.laws or (each.kind == "sensor" and each.name in unseen)
        ]

    def passed(self, *, strict: bool = False, distinct: bool = False) -> bool:
        return not ((strict and self.unwatched) or (distinct and self.lookalikes))

    def table(self) -> pd.DataFrame:
        """One row for each sensor and kind of fault; from a spec alone, for each sensor and part."""
        return pd.DataFrame([asdict(each) for each in self.injections or self.watches])

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "unwatched": self.unwatched,
            **asdict(self),
        }


def load_coverage(path: str | Path) -> Coverage:
    try:
        document = json.loads(Path(path).read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(f"its format is {document['format']}")
        if document["format_version"] > FORMAT_VERSION:
            raise FolderError(f"{path} comes from a newer kiteprior", "upgrade kiteprior")
        return from_plain(Coverage, document)
    except (KeyError, TypeError, ValueError) as error:
        hint = "write it with `kiteprior coverage RUN --data D -o FILE`"
        raise FolderError(
            f"{path} is damaged, or is no result of `coverage` ({error!r:.200})", hint
        ) from None
