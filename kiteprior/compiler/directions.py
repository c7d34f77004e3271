"""Arithmetic on the compass, in radians. What lies within half a turn is treated as plain numbers are."""

import numpy as np

from kiteprior.compiler import functions, windows
from kiteprior.data.series import FloatArray, IntArray

TURN = 2 * np.pi
_GATHERED = 0.5  # The length of the mean of unit vectors, above which they have a centre.


def short_way(angles: FloatArray) -> FloatArray:
    return angles - TURN * np.round(angles / TURN)


def mean(angles: FloatArray, steps: int) -> FloatArray:
    low, high = windows.lowest(angles, steps), windows.highest(angles, steps)
    circular = _on_the_dial(np.angle(_resultant(angles, steps)), low)
    return np.where(high - low > np.pi, circular, windows.mean(angles, steps))


def std(angles: FloatArray, steps: int) -> FloatArray:
    """Past north, the readings are seen on a dial that starts again at the far side."""
    dials = [windows.std((angles + share * TURN) % TURN, steps) for share in (0, 0.25, 0.5, 0.75)]
    crosses = windows.highest(angles, steps) - windows.lowest(angles, steps) > np.pi
    return np.where(crosses, np.min(dials, axis=0), windows.std(angles, steps))


def smooth(angles: FloatArray, steps: float, *, before: FloatArray | None) -> FloatArray:
    """It remembers the lags of the sine and the cosine. The result lies within half a turn of the reading."""
    sines, cosines = (
        functions.smooth(part(angles), steps, before=None if before is None else before[own])
        for part, own in ((np.sin, slice(1, 4)), (np.cos, slice(4, 7)))
    )
    return np.column_stack(
        [angles + short_way(np.arctan2(sines[:, 0], cosines[:, 0]) - angles), sines, cosines]
    )


def peers(angles: FloatArray, steps: IntArray) -> FloatArray:
    _, groups = np.unique(steps, return_inverse=True)
    low, high = np.full((2, groups.max(initial=0) + 1), np.nan)
    np.fmin.at(low, groups, angles)
    np.fmax.at(high, groups, angles)
    circular = functions.median(_near(angles, _centres(angles, groups)[groups]), steps)
    crosses = (high - low > np.pi)[groups]
    return np.where(crosses, _on_the_dial(circular, low[groups]), functions.median(angles, steps))


def unwrapped(total: FloatArray, regressors: FloatArray, groups: IntArray) -> FloatArray:
    """`total` with whole turns added, so that a straight fit can follow it past north.

    Each group may have its own offset, and a regressor may be a direction that goes round with it.
    """
    rest = total
    for column in regressors.T:
        choices = (rest, rest - column, rest + column)
        rest = choices[
            int(np.argmax([_gathering(each, groups) for each in choices] + np.array([1e-6, 0, 0])))
        ]
    if _gathering(rest, groups) < _GATHERED:
        return total
    centres = _near(_centres(rest, groups), _centres(rest, np.zeros_like(groups)))
    turns = np.round((centres[groups] - rest) / TURN)
    return total + TURN * (turns - np.quantile(turns, 0.5, method="lower"))


def _resultant(angles: FloatArray, steps: int) -> np.ndarray:
    return windows.mean(np.cos(angles), steps) + 1j * windows.mean(np.sin(angles), steps)


def _sums(angles: FloatArray, groups: IntArray) -> np.ndarray:
    cosines, sines = (np.bincount(groups, np.nan_to_num(part(angles))) for part in (np.cos, np.sin))
    return cosines + 1j * sines


def _centres(angles: FloatArray, groups: IntArray) -> FloatArray:
    return np.angle(_sums(angles, groups))


def _gathering(angles: FloatArray, groups: IntArray) -> float:
    return float(np.abs(_sums(angles, groups)).sum() / max(len(angles), 1))


def _near(angles: FloatArray, centres: FloatArray) -> FloatArray:
    return angles - TURN * np.round((angles - centres) / TURN)


def _on_the_dial(angles: FloatArray, lowest: FloatArray) -> FloatArray:
    """From 0 to 360 deg where no reading was negative, and else from -180 to 180."""
    return np.where(lowest >= 0, np.round(angles, 12) % TURN, short_way(angles))
