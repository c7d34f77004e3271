"""Rank-based scores of a forecast surface: rows × horizons, with NaN targets left out."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kiteprior.data.series import FloatArray

Values = NDArray[np.floating]

# Copying a few columns at a time makes each one contiguous without copying the whole surface.
_COLUMNS_AT_ONCE = 16


def by_horizon(surface: Values, targets: Values) -> Iterator[tuple[Values, Values]]:
    """The forecasts and targets of each horizon in turn."""
    if surface.ndim != 2 or surface.shape != targets.shape:
        raise ValueError(f"the surface is {surface.shape} but the targets are {targets.shape}")
    for first in range(0, surface.shape[1], _COLUMNS_AT_ONCE):
        columns = slice(first, first + _COLUMNS_AT_ONCE)
        yield from zip(
            *(np.ascontiguousarray(table[:, columns].T) for table in (surface, targets)), strict=True
        )


def _sorted_classes(forecast: Values, target: Values) -> tuple[Values, Values]:
    return np.sort(forecast[target == 1]), np.sort(forecast[target == 0])


def auroc(forecast: Values, target: Values) -> float:
    """The chance that a positive outranks a negative, ties counting half. NaN with one class."""
    positives, negatives = _sorted_classes(forecast, target)
    if not len(positives) or not len(negatives) or np.isnan(positives[-1] + negatives[-1]):
        return np.nan
    doubled_wins = negatives.searchsorted(positives).sum() + negatives.searchsorted(positives, "right").sum()
    return float(doubled_wins / (2 * len(positives) * len(negatives)))


def average_precision(forecast: Values, target: Values) -> float:
    """The mean precision at the threshold of each positive. NaN with one class."""
    positives, negatives = _sorted_classes(forecast, target)
    if not len(positives) or not len(negatives) or np.isnan(positives[-1] + negatives[-1]):
        return np.nan
    hits = len(positives) - positives.searchsorted(positives)
    false_alarms = len(negatives) - negatives.searchsorted(positives)
    return float(np.mean(hits / (hits + false_alarms)))


def defined_mean(values: FloatArray) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else None
