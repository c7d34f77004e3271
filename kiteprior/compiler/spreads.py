"""How a residual's spread varies along a curve, or with a relative tolerance."""

from collections.abc import Sequence

import numpy as np

from kiteprior.data.series import BoolArray, FloatArray

_WILDEST = 3.0  # Times the residual that a fifth of the rows pass.
_NARROWEST = 0.1  # Of the overall spread. Where a machine idles, the noise can be nothing at all.

Points = tuple[tuple[float, ...], ...]  # One tuple for each input.


def spread_factors(
    points: Points, inputs: Sequence[FloatArray], residuals: FloatArray, kept: BoolArray
) -> Points:
    """At each point, the spread as a multiple of the overall one. Each input explains what is left.

    Where most rows were taken for outliers, it is the curve that is off, and they all count.
    """
    squares, factors = residuals**2 / (np.mean(residuals[kept] ** 2) or 1.0), []
    for own, values in zip(points, inputs, strict=True):
        nearest = np.searchsorted(np.convolve(own, [0.5, 0.5], "valid"), values)
        stretches = (nearest == point for point in range(len(own)))
        counted = (rows & kept if 2 * (rows & kept).sum() > rows.sum() else rows for rows in stretches)
        factor = np.maximum([_spread(squares[rows]) for rows in counted], _NARROWEST)
        squares = squares / np.interp(values, own, factor) ** 2
        factors.append(tuple(factor.tolist()))
    return tuple(factors)


def _spread(squares: FloatArray) -> float:
    """Stray rows must not widen a quiet stretch. With few rows it tends to the overall spread, 1."""
    if len(squares):
        squares = np.minimum(squares, _WILDEST**2 * np.quantile(squares, 0.8))
    return float(np.sqrt((squares.sum() + 1) / (len(squares) + 1)))


def spread_along(points: Points, factors: Points, inputs: Sequence[FloatArray]) -> FloatArray | float:
    along: FloatArray | float = 1.0
    for own, factor, values in zip(points, factors, inputs, strict=True):
        along = along * np.interp(values, own, factor)
    return along
