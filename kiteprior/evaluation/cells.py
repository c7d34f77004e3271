"""Summaries and samples of the (row, horizon) cells of some spans, without holding them all at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.tensors import Float32Array
from kiteprior.data.series import IntArray, Span
from kiteprior.evaluation.ranking import Values
from kiteprior.evaluation.strata import Outcomes, outcomes
from kiteprior.learning.problem import Problem
from kiteprior.learning.targets import targets

_CHUNK_ROWS = 8192  # A power of two, as is every stride, so that a stride runs on across chunks.
_CANDIDATE_CELLS = 400_000


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells of one series, close enough together to compute their features in one go."""

    series: int
    rows: IntArray
    steps: IntArray  # The horizon, from 1.
    targets: Values

    def where(self, kept: np.ndarray) -> "Cells":
        return Cells(self.series, self.rows[kept], self.steps[kept], self.targets[kept])


def span_outcomes(problem: Problem, spans: Sequence[Span], event: int = 0) -> Outcomes:
    parts = [(problem.tensors[span.series].events[:, event], span) for span in spans]
    return outcomes(parts, problem.spec.horizon, problem.spec.context)


def chunks(span: Span) -> Iterator[Span]:
    for start in range(span.start, span.stop, _CHUNK_ROWS):
        yield Span(span.series, start, min(start + _CHUNK_ROWS, span.stop))


def _chunk_targets(problem: Problem, spans: Sequence[Span], event: int) -> Iterator[tuple[Span, Values]]:
    horizon = problem.spec.horizon
    for span in spans:
        events = problem.tensors[span.series].events[:, event]
        for chunk in chunks(span):
            reach = min(chunk.stop + horizon, span.stop)
            yield chunk, targets(events[chunk.start : reach], horizon)[: len(chunk)]


def base_rate(problem: Problem, event: int = 0) -> Float32Array:
    """The share of positive cells at each horizon, on the training rows."""
    positive, known = np.zeros((2, problem.spec.horizon))
    for _, cells in _chunk_targets(problem, problem.split.train, event):
        positive += (cells == 1).sum(axis=0)
        known += (~np.isnan(cells)).sum(axis=0)
    return np.maximum.accumulate(positive / np.maximum(known, 1)).astype(np.float32)


def draw_cells(
    problem: Problem, spans: Sequence[Span], event: int, rng: np.random.Generator, stride: int = 1
) -> list[Cells]:
    """Uncensored cells: every `stride`-th row, each at the same number of horizons drawn at random."""
    horizon = problem.spec.horizon
    draws = int(np.clip(_CANDIDATE_CELLS * stride // max(sum(map(len, spans)), 1), 1, min(horizon, 8)))
    drawn = []
    for chunk, cells in _chunk_targets(problem, spans, event):
        rows = np.repeat(np.arange(0, len(chunk), stride), draws)
        steps = rng.integers(1, horizon, len(rows), endpoint=True)
        found = Cells(chunk.series, rows + chunk.start, steps, cells[rows, steps - 1])
        drawn.append(found.where(~np.isnan(found.targets)))
    return drawn


def class_counts(drawn: Sequence[Cells]) -> Values:
    """How many negatives and positives there are."""
    return np.array([sum((cells.targets == value).sum() for cells in drawn) for value in (0, 1)], dtype=float)


def keep_rates(counts: Values, budget: int) -> Values:
    """The share of each class to keep within the budget. The rarer class is thinned last."""
    kept = np.minimum(counts, np.maximum(budget / 2, budget - counts[::-1]))
    return np.where(counts > 0, kept / np.maximum(counts, 1), 1.0)


def thin(drawn: Sequence[Cells], rates: Values, rng: np.random.Generator) -> list[Cells]:
    thinned = [cells.where(rng.random(len(cells.rows)) < rates[cells.targets.astype(int)]) for cells in drawn]
    return [cells for cells in thinned if len(cells.rows)]
