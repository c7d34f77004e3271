"""For how long an alarm stands after a law was last broken."""

from collections.abc import Sequence

import numpy as np

from kiteprior.compiler.stretches import held
from kiteprior.data.series import BoolArray, IntArray

CALM_ROWS = 3
LONGEST_HOLD = 12


def standing(priors: Sequence[tuple[BoolArray, BoolArray]], hold: int) -> list[BoolArray]:
    """For each prior's (broken, calm) rows, where its alarm stands: until CALM_ROWS calm rows on end.

    Once an alarm has cleared and come back, the fault is intermittent, and is given the whole `hold`.
    No alarm stands for longer than that after its last broken row.
    """
    if not priors:
        return []
    evident = [
        held(broken, hold) & (latest(broken) > latest(~held(broken | ~calm, CALM_ROWS - 1)))
        for broken, calm in priors
    ]
    any_broken = np.any([broken for broken, _ in priors], axis=0)
    paused = held(any_broken, hold) & ~np.any(evident, axis=0)
    intermittent = held(any_broken & np.append(False, paused[:-1]), hold)
    return [own | held(broken & intermittent, hold) for own, (broken, _) in zip(evident, priors, strict=True)]


def rows_recalled(hold: int) -> int:
    """How many earlier rows `standing` depends on."""
    return 3 * hold + 1


def latest(flags: BoolArray) -> IntArray:
    """The last true row up to each row, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))
