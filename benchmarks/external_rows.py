"""Windows of raw sensors for the outside models, and scores on an even subsample of the test rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kiteprior.data.series import IntArray, Span
from kiteprior.evaluation.cells import span_outcomes
from kiteprior.evaluation.ranking import Values
from kiteprior.evaluation.scores import score_outcomes
from kiteprior.learning.problem import Problem


def places(spans: Sequence[Span]) -> IntArray:
    """The series and row of every row of the spans."""
    return np.concatenate(
        [
            np.stack([np.full(len(span), span.series), np.arange(span.start, span.stop)], axis=1)
            for span in spans
        ]
    )


def evenly(total: int, most: int) -> IntArray:
    return np.linspace(0, total - 1, min(total, most)).round().astype(np.int64)


def windows(tables: Sequence[Values], chosen: IntArray, length: int) -> Values:
    """Place × step × column, ending at each place's row, with NaN before its series begins."""
    result = np.full((len(chosen), length, tables[0].shape[1]), np.nan, dtype=np.float32)
    for window, (series, row) in zip(result, chosen, strict=True):
        past = tables[series][max(row + 1 - length, 0) : row + 1]
        window[length - len(past) :] = past
    return result


def score_test_rows(problem: Problem, rows: IntArray, surface: Values) -> dict[str, Any]:
    """Scores on some rows of the test spans, counted end to end. Targets and strata come from all of them."""
    truth = span_outcomes(problem, problem.split.test)
    subsample = {"rows": len(rows), "of": len(truth.now)}
    return score_outcomes(surface, truth.select(rows)) | {"subsample": subsample}
