import itertools

import pandas as pd
import pytest

from kiteprior.data.labels.episodes import episodes
from kiteprior.data.loading import load_dataset
from kiteprior.errors import KitepriorError
from kiteprior.evaluation.folds.blocks import fold_splits
from kiteprior.language import parse_spec
from kiteprior.learning.problem import prepare
from tests import plants


def fleet(tanks, rows, *, one_after_another=False):
    spec = parse_spec(plants.SPEC + "series tank\n")
    tables = [plants.table(rows, seed).assign(tank=f"T{seed}") for seed in range(tanks)]
    for number, table in enumerate(tables):
        table["time"] += pd.Timedelta(days=70 * number * one_after_another)
    return prepare(spec, load_dataset(spec, pd.concat(tables)))


def rows_of(*parts):
    return {(span.series, row) for part in parts for span in part for row in range(span.start, span.stop)}


def leaks(problem, spans):
    return [
        (span.series, span.start + start, span.start + stop)
        for span in spans
        for start, stop in episodes(problem.tensors[span.series].events[span.rows, 0])
    ]


@pytest.mark.parametrize(("tanks", "rows", "apart"), [(1, 900, False), (3, 400, False), (20, 130, True)])
def test_every_event_is_tested_once_and_whole_by_a_fold_that_learns_from_none_of_its_rows(tanks, rows, apart):
    problem = fleet(tanks, rows, one_after_another=apart)
    folds = fold_splits(problem, 5)
    for fold in folds:
        assert leaks(problem, fold.train) and leaks(problem, fold.validation) and leaks(problem, fold.test)
        assert rows_of(fold.fit, fold.train, fold.validation).isdisjoint(rows_of(fold.test))
        assert rows_of(fold.train).isdisjoint(rows_of(fold.validation))
    tested = sorted(leak for fold in folds for leak in leaks(problem, fold.test))
    every = [(tank, start, min(start + 12, rows)) for tank in range(tanks) for start in range(48, rows, 60)]
    assert tested == every


def test_tanks_that_ran_side_by_side_are_cut_at_the_same_times():
    for fold in fold_splits(fleet(3, 400), 3):
        assert len(fold.test) == 3
        assert len({(span.start, span.stop) for span in fold.test}) == 1


def test_runs_that_follow_one_another_stay_whole():
    for fold in fold_splits(fleet(20, 130, one_after_another=True), 5):
        assert [len(span) for span in fold.test] == [130] * 4


def test_folds_for_choosing_a_default_hold_no_test_row():
    problem = fleet(1, 900)
    folds = fold_splits(problem, 5, (*problem.split.train, *problem.split.validation))
    for fold in folds:
        assert rows_of(problem.split.test).isdisjoint(
            rows_of(fold.fit, fold.train, fold.validation, fold.test)
        )
    for first, second in itertools.combinations(folds, 2):
        assert rows_of(first.test).isdisjoint(rows_of(second.test))


@pytest.mark.parametrize(("count", "message"), [(2, "at least 3"), (0, "at least 3"), (7, "use --folds 6")])
def test_a_count_that_cannot_work_is_explained(count, message):
    with pytest.raises(KitepriorError, match=message):
        fold_splits(fleet(1, 400), count)
