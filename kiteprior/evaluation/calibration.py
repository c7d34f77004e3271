"""Whether forecast probabilities can be taken at their word."""

from typing import Any

import numpy as np

from kiteprior.evaluation.ranking import Values, by_horizon

BINS = 10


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
