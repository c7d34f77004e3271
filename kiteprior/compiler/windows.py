"""Past-only windows over one column.

A running sum would let rounding, or one wild reading, reach rows far outside the window. Here a
window is merged from blocks of 1, 2, 4… rows counted back from its own end, so a row gets the same
bits wherever the series starts, and a constant stretch has a deviation of exactly zero.
"""

from typing import NamedTuple

import numpy as np

from kiteprior.data.series import FloatArray


class _Moments(NamedTuple):
    present: FloatArray
    mean: FloatArray
    squares: FloatArray  # Of the deviations from the mean.

    def part(self, rows: slice) -> "_Moments":
        return _Moments(self.present[rows], self.mean[rows], self.squares[rows])


def lag(values: FloatArray, steps: int) -> FloatArray:
    return _padded(values[: max(len(values) - steps, 0)], len(values))


def mean(values: FloatArray, steps: int) -> FloatArray:
    window = _moments(values, steps)
    return _padded(np.where(2 * window.present >= steps, window.mean, np.nan), len(values))


def std(values: FloatArray, steps: int) -> FloatArray:
    window = _moments(values, steps)
    usable = (2 * window.present >= steps) & (window.present > 1)
    deviation = np.sqrt(window.squares / np.maximum(window.present - 1, 1))
    return _padded(np.where(usable, deviation, np.nan), len(values))


def highest(values: FloatArray, steps: int) -> FloatArray:
    top, covered = values.copy(), 1
    while covered < min(steps, len(values)):
        shift = min(covered, steps - covered)
        top[shift:] = np.fmax(top[shift:], top[:-shift])
        covered += shift
    present = np.cumsum(np.append(0, ~np.isnan(values)))
    enough = 2 * (present[steps:] - present[:-steps]) >= steps
    return _padded(np.where(enough, top[steps - 1 :], np.nan), len(values))


def lowest(values: FloatArray, steps: int) -> FloatArray:
    return -highest(-values, steps)


def lasted(truth: FloatArray, steps: int) -> FloatArray:
    """Whether a condition has held on each of the last `steps` rows; unknown if only blanks leave it open."""
    rows = np.arange(len(truth))
    last_false, last_open = (
        np.maximum.accumulate(np.where(flags, rows, -1)) for flags in (truth == 0, np.isnan(truth))
    )
    return np.select([rows - last_false < steps, rows - last_open < steps], [0.0, np.nan], 1.0)


def _padded(tail: FloatArray, rows: int) -> FloatArray:
    return np.concatenate([np.full(rows - len(tail), np.nan), tail])


def _moments(values: FloatArray, steps: int) -> _Moments:
    """One entry for each row that has `steps` rows up to and including it."""
    present = ~np.isnan(values)
    blocks = _Moments(present.astype(np.float64), np.where(present, values, 0.0), np.zeros(len(values)))
    if steps > len(values):
        return blocks.part(slice(0))
    window = _Moments(*np.zeros((3, len(values) - steps + 1)))
    size, covered = 1, 0
    while True:
        if steps & size:
            first = steps - covered - size
            window = _merge(blocks.part(slice(first, first + len(window.mean))), window)
            covered += size
        if covered == steps:
            return window
        blocks = _merge(blocks.part(slice(-size)), blocks.part(slice(size, None)))
        size *= 2


def _merge(earlier: _Moments, later: _Moments) -> _Moments:
    present = earlier.present + later.present
    later_share = later.present / np.maximum(present, 1)
    shift = later.mean - earlier.mean
    squares = earlier.squares + later.squares + (earlier.present * later_share * shift) * shift
    return _Moments(present, earlier.mean + later_share * shift, squares)
