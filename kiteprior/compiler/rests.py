"""How long a sensor repeats one reading, and at which levels it does so by habit."""

from dataclasses import dataclass

import numpy as np

from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.spec import Variable

SHORTEST_STUCK_RUN = 12
NEAR_ZERO = 0.02  # Of the largest reading.
_RESTS_TO_BE_A_HABIT = 3


def may_rest(variable: Variable) -> bool:
    """States and set-points stay as they are for any length of time."""
    return variable.kind == "status" or variable.known or bool(variable.text_values)


@dataclass(frozen=True, eq=False)
class Rests:
    """One entry for each run of equal readings."""

    starts: IntArray
    lengths: IntArray
    levels: FloatArray
    natural: tuple[float, ...]  # Where a stopped pump, a full tank or a saturated valve comes to rest.
    ordinary: BoolArray  # Not at a natural level where this sensor often rests.

    @classmethod
    def of(cls, readings: FloatArray, series: IntArray) -> "Rests":
        """`readings` has no blank, and `series` says where each comes from."""
        starts = np.flatnonzero(np.r_[True, (readings[1:] != readings[:-1]) | (series[1:] != series[:-1])])
        lengths, levels = np.diff(np.r_[starts, len(readings)]), readings[starts]
        natural = (0.0, float(readings.min()), float(readings.max()))
        habits = [level for level in natural if (lengths[levels == level] > 1).sum() >= _RESTS_TO_BE_A_HABIT]
        return cls(starts, lengths, levels, natural, ~np.isin(levels, habits))

    @property
    def usual(self) -> int:
        """Within how many rows an ordinary reading changes; 0 if it changes too seldom to say."""
        lengths = self.lengths[self.ordinary]
        return int(np.quantile(lengths, 0.99, method="lower")) if len(lengths) >= SHORTEST_STUCK_RUN else 0
