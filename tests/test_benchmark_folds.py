"""The folds on which defaults are chosen."""

import itertools

import pandas as pd
import pytest

from benchmarks.folds import FOLDS, inner_splits
from kiteprior.data.loading import load_dataset
from kiteprior.language import parse_spec
from kiteprior.learning.problem import prepare
from tests import plants


def rows_of(*parts):
    return {(span.series, row) for part in parts for span in part for row in range(span.start, span.stop)}


@pytest.mark.parametrize(("tanks", "rows"), [(1, 900), (3, 400), (20, 130)])
def test_folds_hold_no_test_row_and_score_no_row_that_they_learn_from(tanks, rows):
    spec = parse_spec(plants.SPEC + "series tank\n")
    table = pd.concat(plants.table(rows, seed).assign(tank=f"T{seed}") for seed in range(tanks))
    problem = prepare(spec, load_dataset(spec, table))
    folds = inner_splits(problem)
    assert len(folds) == FOLDS
    for fold in folds:
        learned, scored = rows_of(fold.fit, fold.train, fold.validation), rows_of(fold.test)
        assert learned and scored
        assert learned.isdisjoint(scored)
        assert rows_of(problem.split.test).isdisjoint(learned | scored)
    for first, second in itertools.combinations(folds, 2):
        assert rows_of(first.test).isdisjoint(rows_of(second.test))


def test_an_event_that_begins_after_unknown_labels_is_scored():
    spec = parse_spec(plants.SPEC + "series tank\n")
    table = pd.concat(plants.table(100, seed).assign(tank=f"T{seed}") for seed in range(20))
    table["leak"] = table["leak"].mask((table.index >= 40) & (table.index < 48))
    problem = prepare(spec, load_dataset(spec, table))
    scored = rows_of(*(fold.test for fold in inner_splits(problem)))
    assert scored == rows_of(problem.split.train, problem.split.validation)
