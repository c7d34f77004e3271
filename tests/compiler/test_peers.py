from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kiteprior.compiler import functions
from kiteprior.compiler.evaluator import Evaluator
from kiteprior.data.loading import load_dataset
from kiteprior.data.series import Dataset, Series
from kiteprior.language import parse_spec

NAN = np.nan


def fleet_spec(text, grid="step 1\ncontext 4\nhorizon 1"):
    return parse_spec(
        f"plant p\ntime t\nseries unit\n{grid}\nvar x : signal range .. 100\nevent e = {text} > 0\n"
    )


def frame(**units):
    """Each unit is its first cycle and its readings."""
    parts = [
        pd.DataFrame({"unit": name, "t": first + np.arange(len(x)), "x": x})
        for name, (first, x) in units.items()
    ]
    return pd.concat(parts, ignore_index=True)


def values(spec, data):
    expression = spec.events[0].condition.operands[0]
    return [Evaluator(spec, series).value(expression) for series in load_dataset(spec, data).series]


def test_series_are_aligned_by_count_and_leave_themselves_out():
    data = frame(a=(1, [1, 2, 3, 4]), b=(2, [20, NAN, 40, 50]), c=(3, [60, 70]))
    a, b, c = values(fleet_spec("peers(x)"), data)
    assert_array_equal(a, [NAN, 20, 60, 55])
    assert_array_equal(b, [2, 31.5, 37, NAN])
    assert_array_equal(c, [3, 22])


def test_dated_series_are_aligned_by_time_even_at_half_past():
    data = frame(a=(0, [1, 2, 3]), b=(1, [20, 30, 40]))
    data["t"] = pd.Timestamp("2024-03-04 00:30") + pd.to_timedelta(data["t"], "h")
    a, b = values(fleet_spec("peers(x)", "step 1 h\ncontext 4 h\nhorizon 1 h"), data)
    assert_array_equal([a, b], [[NAN, 20, 30], [2, 3, NAN]])


@pytest.mark.parametrize("seed", range(5))
def test_the_median_is_that_of_the_others_with_ties_and_blanks(seed):
    random = np.random.default_rng(seed)
    steps = random.integers(-5, 40, 150)
    readings = np.where(random.random(150) < 0.3, NAN, random.integers(0, 6, 150))
    others = [np.delete(readings, at)[np.delete(steps, at) == steps[at]] for at in range(150)]
    assert_array_equal(
        functions.median(readings, steps), [pd.Series(each).dropna().median() for each in others]
    )


def test_a_code_or_a_reading_outside_the_range_is_no_reading():
    a, *_ = values(fleet_spec("peers(x)"), frame(a=(1, [0, 0, 0]), b=(1, [-9999, 101, 4]), c=(1, [2, 2, 2])))
    assert_array_equal(a, [2, 2, 3])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lag(peers(x), 1)", [NAN, 10, 20]),
        ("peers(mean(x, 2))", [NAN, 15, 30]),
        ("peers(x - peers(x))", [9, 18, 37]),
        ("peers(since(x == 10))", [0, 1, 2]),
        ("since(peers(x) == 20)", [NAN, 0, 1]),
    ],
)
def test_it_nests_with_other_functions(text, expected):
    assert_allclose(values(fleet_spec(text), frame(a=(1, [1, 2, 3]), b=(1, [10, 20, 40])))[0], expected)


def test_a_series_has_no_say_in_a_gap_since_it_may_never_come_back():
    data = frame(a=(1, [1, 2, 3, 4]), b=(1, [10, 20, 30, 40])).drop(index=6)
    assert_array_equal(values(fleet_spec("peers(lag(x, 1))"), data)[0], [NAN, 10, NAN, NAN])


def test_peers_survive_blanking_and_cropping():
    spec = fleet_spec("peers(x)")
    a, _ = load_dataset(spec, frame(a=(1, [1, 2, 3]), b=(1, [10, 20, 40]))).series
    part = replace(a, start=2.0, values=np.full((3, 1), NAN))
    assert_array_equal(Evaluator(spec, part).value(spec.events[0].condition.operands[0]), [20, 40, NAN])


def test_a_ready_data_set_is_its_own_fleet_and_one_series_alone_is_warned_of():
    spec = fleet_spec("peers(x)")
    whole = load_dataset(spec, frame(a=(1, [1, 2]), b=(1, [10, 20]), c=(1, [30, 40])))
    assert "no-peers" not in [note.code for note in whole.notes]
    assert_array_equal(values(spec, Dataset(whole.series[:2]))[0], [10, 20])
    alone = load_dataset(spec, load_dataset(spec, Dataset(whole.series[:1])))
    assert [note.code for note in alone.notes] == ["no-peers"]
    assert_array_equal(values(spec, alone), [[NAN, NAN]])


def test_a_thousand_series_are_worked_out_once_however_far_apart(monkeypatch):
    sorts, lexsort = [], np.lexsort
    monkeypatch.setattr(np, "lexsort", lambda keys: sorts.append(len(keys[0])) or lexsort(keys))
    rows = np.ones((5, 1)), np.empty((5, 0)), np.ones(5, dtype=bool)
    pairs = [Series(str(at), at // 2 * 1e12, 1.0, rows[0] * (at % 2), *rows[1:]) for at in range(1000)]
    found = values(fleet_spec("peers(x)"), Dataset(tuple(pairs)))
    assert [each[0] for each in found] == [1, 0] * 500
    assert sorts == [5000]
