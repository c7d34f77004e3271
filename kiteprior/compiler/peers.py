"""Functions of the other series. They are given the rows of all series end to end, and the step of each."""

import numpy as np

from kiteprior.data.series import FloatArray, IntArray


def median(values: FloatArray, steps: IntArray) -> FloatArray:
    """For each entry, that of the others in its step. One sort serves all: each then skips its own rank."""
    order = np.lexsort((values, steps))  # In each step, blanks come last.
    ranked, present = values[order], ~np.isnan(values[order])
    _, firsts, sizes = np.unique(steps[order], return_index=True, return_counts=True)
    first = np.repeat(firsts, sizes)
    others = np.repeat(np.add.reduceat(present, firsts, dtype=np.int64), sizes) - present
    own = np.arange(len(values))

    def other(rank: IntArray) -> FloatArray:
        return ranked.take(first + rank + (first + rank >= own), mode="clip")

    medians = np.empty(len(values))
    medians[order] = np.where(others > 0, other((others - 1) // 2) / 2 + other(others // 2) / 2, np.nan)
    return medians
