"""For how long an alarm stands after a law was last broken."""

import numpy as np

from kiteprior.compiler.stretches import held
from kiteprior.data.series import BoolArray, IntArray

HOLDS = (12, 24, 48)  # The first, unless labelled faults pause for longer.
# Healthy rows on end that clear an alarm. A rule shows no near misses, so it takes more of them.
CALM_ROWS = {"law": 2, "rule": 5}


def standing(broken: BoolArray, calm: BoolArray, calm_rows: int, hold: int) -> BoolArray:
    """True from each broken row until the evidence is gone, and for at most `hold` rows after it.

    A fault that has already come back once is intermittent, and is given the whole hold.
    """
    recent = held(broken, hold)
    evident = recent & (latest(broken) > latest(~held(~calm, calm_rows - 1)))
    came_back = broken & np.append(False, (recent & ~evident)[:-1])
    return evident | held(broken & held(came_back, hold), hold)


def rows_recalled(hold: int) -> int:
    """How many earlier rows `standing` depends on."""
    return 3 * hold + 1


def latest(flags: BoolArray) -> IntArray:
    """The last true row up to each row, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))
