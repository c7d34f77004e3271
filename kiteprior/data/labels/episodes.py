"""What counts as one event. Splits, forecast scores and alarm scores all count by this."""

import numpy as np

from kiteprior.data.series import BoolArray, IntArray

_BRIDGED_ROWS = 24
_BRIDGED_LENGTHS = 3  # Enough for a winter's night between two days.


def episodes(holds: np.ndarray) -> IntArray:
    """One (start, stop) row for each event; `holds` is 1, 0 or NaN.

    Unknown rows do not cut an event in two, unless they far outlast the pieces on either side.
    """
    starts, stops = np.flatnonzero(np.diff(holds == 1, prepend=False, append=False)).reshape(-1, 2).T
    ended = np.cumsum(holds == 0)
    lengths = stops - starts
    bridged = np.maximum(_BRIDGED_LENGTHS * np.maximum(lengths[:-1], lengths[1:]), _BRIDGED_ROWS)
    apart = (ended[starts[1:]] > ended[starts[:-1]]) | (starts[1:] - stops[:-1] > bridged)
    first, last = np.ones((2, len(starts)), dtype=bool)
    first[1:] = last[:-1] = apart
    return np.column_stack([starts[first], stops[last]])


def episode_starts(holds: np.ndarray) -> BoolArray:
    starts = np.zeros(len(holds), dtype=bool)
    starts[episodes(holds)[:, 0]] = True
    return starts
