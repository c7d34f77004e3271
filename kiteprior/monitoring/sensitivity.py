"""The smallest sudden and the smallest lasting fault that each law can see."""

from dataclasses import dataclass

from kiteprior.compiler.state import FittedState
from kiteprior.language.spec import Equation, Rule, Spec
from kiteprior.language.writing import counted
from kiteprior.monitoring.drift import FOUND_WITHIN
from kiteprior.monitoring.limits import window_lengths
from kiteprior.monitoring.monitor import Monitor

_ROWS = "rows"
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

    def cells(self) -> tuple[str, str, str, str]:
        switching = f" ({self._text(self.at_switching)} at a start or stop)" if self.at_switching else ""
        lasting = f" for {counted(self.lasts, 'row')}" if self.lasts > 1 else ""
        return (
            self.law,
            self.measured,
            self._text(self.sudden) + lasting + switching,
            self._text(self.lasting),
        )

    def _text(self, size: float | None) -> str:
        if size is None:
            return "none: it cannot see"
        if self.unit == _ROWS:
            return counted(int(size), "row")
        return f"{float(f'{size:.2g}'):,.12g} {self.unit}".rstrip()


def sensitivities(spec: Spec, state: FittedState, monitor: Monitor) -> list[Sensitivity]:
    return [
        _of_equation(law, state, monitor) if isinstance(law, Equation) else _of_rule(law, monitor)
        for law in spec.constraints
        if law.name in monitor.limits
    ]


def _of_equation(law: Equation, state: FittedState, monitor: Monitor) -> Sensitivity:
    fit, side, limits = state.equations[law.name], law.measured, monitor.limits[law.name]
    if fit.coefficients is None:
        return Sensitivity(law.name, side.text, None, None, side.unit.text)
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
