"""The classic monitors of many sensors at once, PCA and CVA, and the whitened statistic of any residuals."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from kiteprior.data.series import BoolArray, FloatArray

# From a table of rows to one column for each statistic.
Statistics = Callable[[FloatArray], FloatArray]

ALARMED_SHARE = 0.01
_AVERAGED_ROWS = 3
_VARIANCE_KEPT = 0.9
_LAGS, _STATES = 3, 29
_RIDGE = 1e-6


def _scaler(tables: Sequence[FloatArray]) -> Callable[[FloatArray], FloatArray]:
    """A blank counts as the mean. A column that never moved keeps its own unit."""
    rows = np.ma.masked_invalid(np.vstack(tables).astype(np.float64))
    centre, spread = rows.mean(axis=0).filled(0), rows.std(axis=0).filled(0)
    return lambda table: np.nan_to_num((table - centre) / np.where(spread > 1e-9, spread, 1.0))


def _whitener(rows: FloatArray) -> FloatArray:
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    return axes / np.sqrt(np.maximum(variances, 0) + _RIDGE)


def _squares(*parts: FloatArray) -> FloatArray:
    return np.column_stack([np.sum(part**2, axis=1) for part in parts])


def whitened(tables: Sequence[FloatArray]) -> Statistics:
    """r'Σ⁻¹r, over the residuals that a row has."""
    scaled, rows = _scaler(tables), np.vstack(tables)
    complete = scaled(rows[~np.isnan(rows[:, ~np.isnan(rows).all(axis=0)]).any(axis=1)])

    def statistics(table: FloatArray) -> FloatArray:
        patterns, pattern_of = np.unique(~np.isnan(table), axis=0, return_inverse=True)
        result = np.zeros((len(table), 1))
        for index, known in enumerate(patterns):
            alike = pattern_of.ravel() == index
            result[alike] = _squares(scaled(table[alike])[:, known] @ _whitener(complete[:, known]))
        return result

    return statistics


def pca(tables: Sequence[FloatArray]) -> Statistics:
    """T² in the components that hold 90% of the variance, and Q outside them."""
    scaled = _scaler(tables)
    _, sizes, axes = np.linalg.svd(scaled(np.vstack(tables)), full_matrices=False)
    kept = int(np.searchsorted(np.cumsum(sizes**2), _VARIANCE_KEPT * np.sum(sizes**2))) + 1

    def statistics(table: FloatArray) -> FloatArray:
        scores = scaled(table) @ axes.T
        return _squares(scores[:, :kept] / sizes[:kept], scores[:, kept:])

    return statistics


def _past(table: FloatArray) -> FloatArray:
    """Each row beside those before it. The first rows have no full past, and count as usual."""
    stacked = np.hstack([np.roll(table, lag, axis=0) for lag in range(_LAGS)])
    stacked[: _LAGS - 1] = 0
    return stacked


def cva(tables: Sequence[FloatArray]) -> Statistics:
    """T² in the states of the past that best predict the future, and in the rest of the past."""
    scaled = _scaler(tables)
    stacks = [_past(scaled(table))[_LAGS - 1 :] for table in tables]
    past, future = np.vstack([each[:-_LAGS] for each in stacks]), np.vstack([each[_LAGS:] for each in stacks])
    of_past, of_future = _whitener(past), _whitener(future)
    states = of_past @ np.linalg.svd((past @ of_past).T @ (future @ of_future))[0]
    kept = min(_STATES, past.shape[1] // 2)  # A plant of few sensors has no 29 states.
    return lambda table: _squares(*np.split(_past(scaled(table)) @ states, [kept], axis=1))


def detector(
    statistics: Statistics, calibration: Sequence[tuple[FloatArray, slice]]
) -> Callable[[FloatArray], BoolArray]:
    """It alarms when any statistic, averaged over three rows, is high: on 1% of the calibration rows."""

    def averaged(table: FloatArray) -> FloatArray:
        return pd.DataFrame(statistics(table)).rolling(_AVERAGED_ROWS, min_periods=1).mean().to_numpy()

    usual = np.vstack([averaged(table)[rows] for table, rows in calibration])
    limits = np.quantile(usual, 1 - ALARMED_SHARE, axis=0)
    limits *= np.quantile((usual / limits).max(axis=1), 1 - ALARMED_SHARE)
    return lambda table: (averaged(table) > limits).any(axis=1)
