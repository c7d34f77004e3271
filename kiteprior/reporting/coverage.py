"""The picture of `coverage`: for each sensor, how small an offset or a drift shows."""

import math
from dataclasses import dataclass

from kiteprior.runs.coverage.faults import DRIFT, OFFSET
from kiteprior.runs.coverage.results import Coverage, Injection

WIDTH, UNSEEN = 520, 590  # Of the axis, and the place of a fault that never showed.
_LOW, _HIGH = math.log10(OFFSET.sizes[0] / 1.5), math.log10(OFFSET.sizes[-1] * 1.5)


@dataclass(frozen=True)
class Mark:
    x: float
    injection: Injection

    @property
    def style(self) -> str:
        if self.injection.named_first is None:
            return "unseen"
        return "named" if self.injection.named_first > 0.5 else "misnamed"


def _x(spreads: float) -> float:
    return round(WIDTH * (math.log10(spreads) - _LOW) / (_HIGH - _LOW), 1)


def ticks() -> list[tuple[float, str]]:
    return [(_x(size), f"{size:g}") for size in (0.001, 0.01, 0.1, 1, 8)]


def marks(coverage: Coverage) -> dict[str, list[Mark]]:
    """By sensor, the least sensitive first."""
    found: dict[str, list[Mark]] = {}
    for each in coverage.injections:
        if each.fault in (OFFSET.name, DRIFT.name):
            found.setdefault(each.sensor, []).append(Mark(_x(each.spreads) if each.spreads else UNSEEN, each))
    return dict(sorted(found.items(), key=lambda pair: -pair[1][0].x))
