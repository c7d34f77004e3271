"""Widening or narrowing each prior's limits to meet the false-alarm budget."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.monitoring.episodes import Truth
from kiteprior.monitoring.limits import LONGEST_HOLD, excess, standing, typical_departures

SAFETY_FACTOR = 1.25  # Unless a budget asks for keener limits, they stay this far above normal.
# Multiples of the normal limits, from keen to deaf, 4% apart in the range that matters.
_FACTORS = sorted([SAFETY_FACTOR, *(1.04 ** np.arange(-23, 37)).tolist(), 5, 7, 9, 15, 30, 100, 1e4, 1e8])
_LONGEST_FALSE_SHARE = 0.1  # An alarm that never clears counts as one, so time in alarm is capped too.


@dataclass(frozen=True, eq=False)
class History:
    """One prior on the rows that training may see. A row that must not teach has a blank departure."""

    floor: float  # The lowest limit.
    departure: FloatArray
    normal_limits: FloatArray
    calm: float

    def limits(self, factor: float) -> FloatArray:
        return np.maximum(self.normal_limits * factor, self.floor)

    def is_relaxed(self, factor: float) -> bool:
        return factor > 2 * SAFETY_FACTOR or self.floor < 1 <= self.limits(factor)[-1]

    @property
    def _level(self) -> FloatArray:
        medians = typical_departures(self.departure, len(self.normal_limits))
        return np.where(self.departure > self.floor, excess(medians, self.normal_limits, self.calm), 0)

    @cached_property
    def highest(self) -> float:
        """From this factor up, it raises no alarm."""
        return float(self._level.max(initial=0))

    def evidence(self, factor: float) -> tuple[BoolArray, BoolArray]:
        """The broken rows, and the calm ones."""
        return self._level > factor, ~(self.departure > self.calm)


def choose_factors(
    histories: Sequence[History], truth: Truth, false_alarms: float, keenest: float
) -> list[float]:
    """For each prior, the multiple of its normal limits. Only one that raises false alarms is widened."""

    def alone(history: History) -> float:
        budget = false_alarms / min(2, len(histories))
        return _lowest(keenest, lambda factor: _affordable({history: factor}, truth, budget))

    own = {history: alone(history) for history in histories}

    def shared(common: float) -> dict[History, float]:
        quiet = {history: max(SAFETY_FACTOR, history.highest * (1 + 1e-9)) for history in histories}
        return {history: max(own[history], min(common, quiet[history])) for history in histories}

    common = _lowest(keenest, lambda common: _affordable(shared(common), truth, false_alarms))
    return list(shared(common).values())


def further_factor(
    history: History, chosen: Mapping[History, float], truth: Truth, false_alarms: float, keenest: float
) -> float:
    """For one more test, which gets what the others leave of the budget and so blunts none of them."""
    return _lowest(
        keenest,
        lambda factor: (
            factor >= history.highest or _affordable({**chosen, history: factor}, truth, false_alarms)
        ),
    )


def _affordable(factors: Mapping[History, float], truth: Truth, budget: float) -> bool:
    evidence = [history.evidence(factor) for history, factor in factors.items() if factor < history.highest]
    alarm = np.any([np.zeros_like(truth.quiet), *standing(evidence, LONGEST_HOLD)], axis=0)
    brief = (alarm & truth.quiet).sum() <= _LONGEST_FALSE_SHARE * truth.quiet.sum()
    return truth.false_alarms(alarm) <= budget and bool(brief)


def _lowest(keenest: float, allowed: Callable[[float], bool]) -> float:
    factors = [factor for factor in _FACTORS if factor >= keenest]
    return factors[0 if allowed(factors[0]) else bisect_left(factors[:-1], True, key=allowed)]
