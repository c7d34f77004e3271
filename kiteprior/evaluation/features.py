"""Rolling statistics for the tree baselines. None reaches further back than the context."""

import numpy as np

from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.series import IntArray
from kiteprior.evaluation.ranking import Values
from kiteprior.language.spec import Spec

# A wild reading would otherwise swamp the running sums of every row after it.
_LARGEST_READING = 1e4


class _Trailing:
    """Window statistics of every column at chosen rows, from running sums."""

    def __init__(self, columns: Values, rows: IntArray, context: int) -> None:
        first = max(int(rows.min()) + 1 - context, 0)
        self._block = np.clip(columns[first : rows.max() + 1], -_LARGEST_READING, _LARGEST_READING)
        self._ends = rows + 1 - first
        present = ~np.isnan(self._block)
        filled = np.where(present, self._block, 0).astype(np.float64)
        self._sums = [np.pad(part.cumsum(axis=0), ((1, 0), (0, 0))) for part in (present, filled, filled**2)]

    def _moment(self, power: int, window: int) -> Values:
        starts = np.maximum(self._ends - window, 0)
        count, total = (self._sums[index][self._ends] - self._sums[index][starts] for index in (0, power))
        return total / np.where(count > 0, count, np.nan)

    def latest(self) -> Values:
        return self._block[self._ends - 1]

    def mean(self, window: int) -> Values:
        return self._moment(1, window)

    def rms(self, window: int) -> Values:
        return np.sqrt(np.maximum(self._moment(2, window), 0))

    def std(self, window: int) -> Values:
        return np.sqrt(np.maximum(self._moment(2, window) - self._moment(1, window) ** 2, 0))


def _windows(context: int) -> list[int]:
    """Short, medium and long, evenly spaced in the logarithm."""
    return [max(round(context**power), 1) for power in (1 / 3, 2 / 3, 1)]


def _level_statistics(columns: Values, rows: IntArray, context: int) -> list[Values]:
    trailing = _Trailing(columns, rows, context)
    windows = _windows(context)
    levels = [trailing.latest(), *map(trailing.mean, windows)]
    trends = [levels[0] - levels[1], levels[1] - levels[2], levels[1] - levels[3]]
    return [*levels, *trends, *map(trailing.std, windows)]


def _residual_statistics(residuals: Values, rows: IntArray, context: int) -> list[Values]:
    trailing = _Trailing(residuals, rows, context)
    windows = [min(window, context) for window in (1, 3, 8, 24)]
    sizes = [trailing.rms(window) for window in windows]
    # The largest residual lets a law that first breaks after training count like those that broke in it.
    largest = [np.fmax.reduce(size, axis=1, keepdims=True, initial=np.nan) for size in sizes]
    return [sizes[1], sizes[3], trailing.mean(windows[2]), *largest]


def _join(blocks: list[Values], rows: int) -> Float32Array:
    return np.concatenate([np.empty((rows, 0)), *blocks], axis=1, dtype=np.float32)


def past_features(
    spec: Spec, tensors: SeriesTensors, rows: IntArray, *, sensors: bool, priors: bool
) -> Float32Array:
    blocks = _level_statistics(tensors.scaled_values, rows, spec.context) if sensors else []
    if priors:
        blocks += _residual_statistics(tensors.scaled_residuals, rows, spec.context)
        blocks += _level_statistics(tensors.scaled_margins, rows, spec.context)
    return _join(blocks, len(rows))


def future_features(
    spec: Spec, tensors: SeriesTensors, rows: IntArray, steps: IntArray, *, priors: bool
) -> Float32Array:
    """The horizon itself, first, and with the priors what is known in advance about it."""
    blocks: list[Values] = [steps[:, None].astype(np.float32)]
    if priors:
        ahead = rows + steps
        blocks += [tensors.clock[rows], tensors.clock[ahead], tensors.calendar[ahead]]
        known = np.flatnonzero([variable.known for variable in spec.variables])
        last_row = len(tensors.scaled_values) - 1
        planned = tensors.scaled_values[np.minimum(ahead, last_row)[:, None], known]
        blocks.append(np.where(ahead[:, None] <= last_row, planned, np.nan))
    return _join(blocks, len(rows))
