"""The smallest sudden and the smallest lasting fault that each law can see."""

from dataclasses import dataclass, replace

from kiteprior.compiler.state import FittedState
from kiteprior.compiler.wording import duration_text
from kiteprior.language.alarming import is_silent
from kiteprior.language.expressions import Constant
from kiteprior.language.spec import Constraint, Equation, Rule, Spec
from kiteprior.language.writing import counted
from kiteprior.monitoring.drift import FOUND_WITHIN
from kiteprior.monitoring.limits import window_lengths
from kiteprior.monitoring.monitor import Monitor

_ROWS = "rows"
_SILENT = "none: it raises no alarm"
EXPLANATION = (
    "A sudden fault of this size reaches the limit for a single row, and raises the alarm. "
    f"A lasting one shows as drifting, or raises the alarm, within {FOUND_WITHIN} checked rows."
)


@dataclass(frozen=True)
class Sensitivity:
    """Sizes are in `unit`; for a rule or control, they are rows on end. None means that it sees nothing."""

    law: str
    measured: str
    sudden: float | None
    lasting: float | None
    unit: str
    at_switching: float | None = None  # The sudden fault on a row where something starts or stops, if larger.
    lasts: int = 1  # The rows for which a sudden fault must last.
    stated: str = ""  # Its `limit`, if it has one. For a share, the sizes above are those of a typical row.
    duration: str = ""  # How long `lasts` is; for a rule or control, how long its rows are.
    silent: bool = False  # It raises no alarm, whatever the fault.

    def cells(self) -> tuple[str, str, str, str]:
        if self.silent:
            return self.law, self.measured, _SILENT, _SILENT
        switching = f" ({self._text(self.at_switching)} at a start or stop)" if self.at_switching else ""
        lasting = f" for {self.duration}" if self.lasts > 1 else ""
        return (
            self.law,
            self.measured,
            self._text(self.sudden) + lasting + switching,
            self._text(self.lasting) + (lasting if self.stated else ""),
        )

    def _text(self, size: float | None) -> str:
        if size is None:
            return "none: it cannot see"
        if self.unit == _ROWS:
            return f"{self.duration} ({counted(int(size), 'row')})"
        if self.stated:
            return f"{self.stated} (stated)"
        return f"{float(f'{size:.2g}'):,.12g} {self.unit}".rstrip()


def sensitivities(spec: Spec, state: FittedState, monitor: Monitor) -> list[Sensitivity]:
    return [_of_law(spec, law, state, monitor) for law in spec.constraints if law.name in monitor.limits]


def _of_law(spec: Spec, law: Constraint, state: FittedState, monitor: Monitor) -> Sensitivity:
    own = _of_equation(law, state, monitor) if isinstance(law, Equation) else _of_rule(law, monitor)
    rows = own.lasts if isinstance(law, Equation) else own.sudden or 0
    return replace(own, duration=duration_text(spec, rows) if rows else "", silent=is_silent(spec, law))


def _of_equation(law: Equation, state: FittedState, monitor: Monitor) -> Sensitivity:
    fit, side, limits = state.equations[law.name], law.measured, monitor.limits[law.name]
    if fit.coefficients is None:
        return Sensitivity(law.name, side.text, None, None, side.unit.text)
    if law.limit is not None:
        size, text = limits[0] * fit.divisor * law.unit.scale / side.unit.scale, law.limit_text
        if isinstance(law.limit, Constant):
            size = law.limit.value / side.unit.scale
            text = f"{size:,.6g} {side.unit.text}".rstrip()
        return Sensitivity(law.name, side.text, size, size, side.unit.text, None, max(law.lasts, 1), text)
    drift = usual.drift if (usual := monitor.usual.get(law.name)) else None
    # A fault against the residual's usual bias has that much further to go.
    bias = abs(drift.centre) if drift else 0.0
    lasting = min(min(limits) + bias, drift.smallest_shift if drift else float("inf"))
    size = fit.divisor * law.unit.scale / side.unit.scale
    switching = (limits[0] * usual.switching + bias) * size if usual and usual.switching > 1 else None
    return Sensitivity(
        law.name,
        side.text,
        (limits[0] + bias) * size,
        lasting * size,
        side.unit.text,
        switching,
        max(law.lasts, 1),
    )


def _of_rule(rule: Rule, monitor: Monitor) -> Sensitivity:
    limits = monitor.limits[rule.name]
    windows = zip(window_lengths(len(limits)), limits, strict=True)
    rows = next((length // 2 + max(rule.lasts, 1) for length, limit in windows if limit < 1), None)
    return Sensitivity(rule.name, "fails for", rows, rows, _ROWS)
