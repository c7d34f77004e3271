"""Telling outliers from honest heavy tails. A tail thins out by degrees; an outlier stands clear of it."""

import numpy as np

from kiteprior.compiler.stretches import held, leading, runs, trailing_total
from kiteprior.data.series import BoolArray, FloatArray

LASTING_ROWS = 9
RECURRING = 10  # What happens more often than this is how the plant behaves, and no accident.


def tail_end(sizes: FloatArray, start: float, gap: float) -> float:
    """Going up from `start`, the last size before one that is over `gap` times the one below it."""
    tail = np.append(start, np.sort(sizes[sizes > start]))
    clear = np.flatnonzero(tail[1:] / gap > tail[:-1])
    return float(tail[clear[0] if len(clear) else -1])


def lasting_departures(sizes: FloatArray, floor: float) -> BoolArray:
    """The rows in and around each long and gross departure. Nothing up to `floor` is gross."""
    checked = ~np.isnan(sizes)
    found = np.zeros(len(sizes), dtype=bool)
    if checked.any():
        sizes = sizes[checked]
        gross = max(3 * float(np.quantile(sizes, 0.8)), floor)
        lesser = len(runs(_lasting(sizes, max(gross / 1.5, floor)))) - len(runs(_lasting(sizes, gross)))
        # Many lesser episodes show a heavy tail, whose highest peak grows as the cube root of their number.
        found[checked] = _lasting(sizes, gross * (1 + max(lesser, 0) / 2) ** (1 / 3))
    return found


def _lasting(sizes: FloatArray, limit: float) -> BoolArray:
    mostly_over = trailing_total(sizes > limit, LASTING_ROWS) > LASTING_ROWS // 2
    return held(leading(mostly_over, LASTING_ROWS), LASTING_ROWS // 2)
