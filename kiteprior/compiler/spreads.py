"""How a residual's spread varies along a curve, or with a relative tolerance."""

from collections.abc import Sequence

import numpy as np

from kiteprior.data.series import FloatArray

_ROWS_A_POINT = 100
_MOST_POINTS = 16
_NARROWEST = 0.1  # Of the overall spread. Where a machine idles, the noise can be nothing at all.

Points = tuple[tuple[float, ...], ...]  # One tuple for each input.


def spread_points(inputs: Sequence[FloatArray]) -> Points:
    """Where along each input the spread is learned."""
    count = min(len(inputs[0]) // _ROWS_A_POINT + 1, _MOST_POINTS) if inputs else 0
    return tuple(
        tuple(np.unique(np.quantile(values, (np.arange(count) + 0.5) / count)).tolist()) for values in inputs
    )


def spread_factors(points: Points, inputs: Sequence[FloatArray], residuals: FloatArray) -> Points:
    """At each point, the spread as a multiple of the overall one. Each input explains what is left."""
    squares, factors = residuals**2 / (np.mean(residuals**2) or 1.0), []
    for own, values in zip(points, inputs, strict=True):
        nearest = np.searchsorted(np.convolve(own, [0.5, 0.5], "valid") if len(own) > 1 else [], values)
        counts, totals = (np.bincount(nearest, weights, len(own)) for weights in (None, squares))
        # A point with no rows of its own takes the overall spread.
        factor = np.maximum(np.sqrt((totals + 1) / (counts + 1)), _NARROWEST)
        squares = squares / np.interp(values, own, factor) ** 2
        factors.append(tuple(factor.tolist()))
    return tuple(factors)


def spread_along(points: Points, factors: Points, inputs: Sequence[FloatArray]) -> FloatArray | float:
    along: FloatArray | float = 1.0
    for own, factor, values in zip(points, factors, inputs, strict=True):
        along = along * np.interp(values, own, factor)
    return along
