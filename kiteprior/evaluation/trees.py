"""Gradient-boosted trees for one event. The horizon is a feature, so one model serves every horizon.

The other features are rolling statistics, of which none reaches further back than the context.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.series import BoolArray, IntArray, Span
from kiteprior.evaluation.cells import Cells, chunks, class_counts, draw_cells, keep_rates, thin
from kiteprior.evaluation.ranking import Values
from kiteprior.language.spec import Spec
from kiteprior.learning.problem import Problem

# A wild reading would otherwise swamp the running sums of every row after it.
_LARGEST_READING = 1e4

_HORIZON_KNOTS = 7
_TREES_WITHOUT_VALIDATION = 40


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


@dataclass(frozen=True)
class TreeSettings:
    """The defaults are quick enough for every training."""

    # Cells × features bounds both the time and the memory of a fit, whatever the size of the plant.
    matrix_budget: int = 2_000_000
    cell_budget: tuple[int, int] = (4_000, 16_000)
    most_trees: int = 100
    rate: float = 0.1
    leaves: int = 6
    # Neighbouring rows are near copies, so a leaf needs many before it means anything.
    leaf_cells: int = 200
    shrinkage: float = 30.0
    feature_share: float = 0.3


QUICK = TreeSettings()


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a model may look at."""

    problem: Problem
    sensors: bool
    priors: bool

    def past(self, series: int, rows: IntArray) -> Float32Array:
        tensors = self.problem.tensors[series]
        return past_features(self.problem.spec, tensors, rows, sensors=self.sensors, priors=self.priors)

    def future(self, series: int, rows: IntArray, steps: IntArray) -> Float32Array:
        tensors = self.problem.tensors[series]
        return future_features(self.problem.spec, tensors, rows, steps, priors=self.priors)

    def stride(self, spans: Sequence[Span], *, training: bool) -> int:
        """How far apart the rows are that it learns or validates on."""
        return 1

    def matrix(self, drawn: Sequence[Cells]) -> tuple[Float32Array, Values]:
        features = [
            np.hstack(
                [self.future(cells.series, cells.rows, cells.steps), self.past(cells.series, cells.rows)]
            )
            for cells in drawn
        ]
        return np.concatenate(features), np.concatenate([cells.targets for cells in drawn])

    def width(self) -> int:
        one_cell = Cells(0, np.array([0]), np.array([1]), np.zeros(1))
        return self.matrix([one_cell])[0].shape[1]


@dataclass(frozen=True, eq=False)
class Trees:
    inputs: Inputs
    model: HistGradientBoostingClassifier
    used: BoolArray  # The features that varied in training.
    logit_offset: float  # Undoes the thinning of the commoner class.

    def surface(self, span: Span, stride: int = 1) -> Float32Array:
        horizon = self.inputs.problem.spec.horizon
        # Knots lie closer at short horizons, where one step more changes most.
        knots = np.unique(np.square(np.linspace(1, horizon**0.5, _HORIZON_KNOTS)).round().astype(np.int64))
        steps = np.arange(1, horizon + 1)
        weights = np.array([np.interp(steps, knots, unit) for unit in np.eye(len(knots))])
        surface = np.empty((-(-len(span) // stride), horizon), dtype=np.float32)
        for chunk in chunks(span):
            between_knots = self._at_knots(chunk, stride, knots) @ weights
            first = (chunk.start - span.start) // stride
            surface[first : first + len(between_knots)] = np.maximum.accumulate(between_knots, axis=1)
        return surface

    def _at_knots(self, chunk: Span, stride: int, knots: IntArray) -> Values:
        rows = np.arange(chunk.start, chunk.stop, stride)
        past = self.inputs.past(chunk.series, rows)
        ahead = len(self.used) - past.shape[1]
        features = np.empty((len(rows), self.used.sum()))
        first_past = self.used[:ahead].sum()
        features[:, first_past:] = past[:, self.used[ahead:]]
        logits = []
        for knot in knots:
            future = self.inputs.future(chunk.series, rows, np.full(len(rows), knot))
            features[:, :first_past] = future[:, self.used[:ahead]]
            logits.append(self.model.decision_function(features))
        return expit(np.stack(logits, axis=1) + self.logit_offset)


def _classifier(
    settings: TreeSettings, cells: int, features: int, validated: bool, seed: int
) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(
        learning_rate=settings.rate,
        max_iter=settings.most_trees if validated else _TREES_WITHOUT_VALIDATION,
        max_leaf_nodes=settings.leaves,
        min_samples_leaf=int(np.clip(cells // 25, 20, settings.leaf_cells)),
        l2_regularization=settings.shrinkage,
        max_features=settings.feature_share,
        max_bins=63,
        monotonic_cst=[1] + [0] * (features - 1),
        early_stopping=validated,
        validation_fraction=None,
        n_iter_no_change=15,
        random_state=seed,
    )


def fit_trees(inputs: Inputs, event: int, seed: int, settings: TreeSettings = QUICK) -> Trees | None:
    """Fit on the training spans and stop early on the validation spans. None if training has one class."""
    problem, rng = inputs.problem, np.random.default_rng(seed)
    budget = int(np.clip(settings.matrix_budget // inputs.width(), *settings.cell_budget))
    split = problem.split
    training = draw_cells(problem, split.train, event, rng, inputs.stride(split.train, training=True))
    if not class_counts(training).all():
        return None
    rates = keep_rates(class_counts(training), budget)
    features, answers = inputs.matrix(thin(training, rates, rng))
    used = np.fmax.reduce(features) > np.fmin.reduce(features)
    used[0] = True

    # Thinning validation in the same proportion keeps its loss comparable with the one being fitted.
    validation = draw_cells(
        problem, split.validation, event, rng, inputs.stride(split.validation, training=False)
    )
    share = min(1 / rates.max(), budget / 2 / max(float(class_counts(validation) @ rates), 1))
    validation = thin(validation, rates * share, rng)
    held_out = {}
    if class_counts(validation).all():
        held_features, held_answers = inputs.matrix(validation)
        held_out = {"X_val": held_features[:, used], "y_val": held_answers}

    model = _classifier(settings, len(answers), used.sum(), bool(held_out), seed)
    model.fit(features[:, used], answers, **held_out)
    return Trees(inputs, model, used, float(np.log(rates[0] / rates[1])))
