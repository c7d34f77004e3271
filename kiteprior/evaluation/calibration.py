"""Whether forecast probabilities can be taken at their word."""

from typing import Any

import numpy as np

from kiteprior.evaluation.ranking import Values, by_horizon

BINS = 10
_ODDS_EDGES = 1 / (1 + 3.0 ** np.arange(6, -5, -1))  # From 0.1% to 99%.


def brier(surface: Values, targets: Values) -> float | None:
    """The mean squared error over the cells that are not censored."""
    total, cells = 0.0, 0
    for forecast, target in by_horizon(surface, targets):
        errors = (forecast - target)[~np.isnan(target)]
        total += float(np.square(errors).sum(dtype=np.float64))
        cells += len(errors)
    return total / cells if cells else None


def calibration(surface: Values, targets: Values) -> dict[str, Any]:
    """A reliability table over all horizons, and the cell-weighted mean gap between its two columns."""
    cells, forecast_sum, observed_sum = np.zeros((3, BINS))
    for forecast, target in by_horizon(surface, targets):
        known = ~np.isnan(target)
        bins = np.clip((forecast[known] * BINS).astype(np.intp), 0, BINS - 1)
        cells += np.bincount(bins, minlength=BINS)
        forecast_sum += np.bincount(bins, forecast[known], BINS)
        observed_sum += np.bincount(bins, target[known], BINS)
    table = [
        {
            "low": index / BINS,
            "high": (index + 1) / BINS,
            "forecast": float(forecast_sum[index] / cells[index]),
            "observed": float(observed_sum[index] / cells[index]),
            "cells": int(cells[index]),
        }
        for index in np.flatnonzero(cells).tolist()
    ]
    error = float(np.abs(forecast_sum - observed_sum).sum() / cells.sum()) if table else None
    return {"error": error, "bins": table}


def wasted_share(surface: Values, targets: Values) -> float:
    """Of the error that the forecast's ranking could remove, the share that wrong probabilities put back.

    This is Murphy's reliability over his resolution, with bins of equal odds ratio, so that it means the
    same for a rare event. From 1 up, the best constant would have done as well.
    """
    reliability = resolution = 0.0
    for forecast, target in by_horizon(surface, targets):
        if not (known := ~np.isnan(target)).any():
            continue
        bins = _ODDS_EDGES.searchsorted(forecast[known])
        cells = np.bincount(bins)
        said, came = (np.bincount(bins, each[known]) / np.maximum(cells, 1) for each in (forecast, target))
        reliability += float(cells @ (said - came) ** 2)
        resolution += float(cells @ (came - cells @ came / cells.sum()) ** 2)
    return min(reliability / resolution, 1.0) if resolution else 1.0
