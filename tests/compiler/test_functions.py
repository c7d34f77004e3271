from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kiteprior.compiler import functions, windows
from kiteprior.compiler.evaluator import Evaluator
from kiteprior.data.series import Carried

NAN = np.nan
VARIABLES = """var x, y : signal
var pump : status
var tilt : angle [deg]
var meter : volume [m3] counter
"""


@pytest.fixture
def value(plant):
    def evaluate(text, **columns):
        spec, series = plant(f"{VARIABLES}event e = ({text}) > 0", **columns)
        return Evaluator(spec, series).value(spec.events[0].condition.operands[0])

    return evaluate


def noisy(rows, seed=0):
    random = np.random.default_rng(seed)
    return np.where(random.random(rows) < 0.35, NAN, random.normal(5, 3, rows))


def test_the_sum_of_a_counter_is_the_amount_and_a_blank_counts_as_an_average_row(value):
    found = value("sum(meter, 3 h)", meter=[1, 2, 3, NAN, 5, NAN, 7])
    assert_allclose(found, [NAN, NAN, 6, 7.5, 12, NAN, 18])


@pytest.mark.parametrize("steps", [1, 2, 3, 7, 16, 60, 61, 200])
def test_highest_and_lowest_are_missing_just_where_the_mean_is(steps):
    readings = noisy(60)
    rolling, usable = pd.Series(readings).rolling(steps, 1), ~np.isnan(windows.mean(readings, steps))
    assert_array_equal(windows.highest(readings, steps), np.where(usable, rolling.max(), NAN))
    assert_array_equal(windows.lowest(readings, steps), np.where(usable, rolling.min(), NAN))


def test_missing_is_never_unknown(value):
    assert_array_equal(value("missing(x / y)", x=[1, NAN, 1], y=[1, 1, 0]), [0, 1, 1])
    assert_array_equal(value("not missing(lag(x, 1 h))", x=[1, NAN, 1]), [0, 1, 0])


def test_only_the_chosen_branch_needs_a_value(value):
    found = value("if(pump, x, y)", pump=[1, 0, NAN, 1, 2], x=[1, NAN, 3, NAN, 5], y=[NAN, 20, 30, 40, 50])
    assert_array_equal(found, [1, 20, NAN, NAN, 5])
    assert_array_equal(value("if(missing(x), 7, x)", x=[1, NAN]), [1, 7])


def test_an_angle_is_converted_and_a_plain_number_is_radians(value):
    assert_allclose(value("sin(tilt)", tilt=[30, NAN, -90]), [0.5, NAN, -1])
    assert_allclose(value("cos(x) * cos(60 deg)", x=[0, np.pi]), [0.5, -0.5])


def test_a_step_through_smooth_is_the_textbook_response(value):
    found = value("smooth(x, 90 min)", x=[NAN, 2, 3, 3, NAN, 3])
    assert_allclose(found, 3 - np.exp(-np.array([NAN, 0, 1, 2, NAN, 4]) / 1.5))


@pytest.mark.parametrize("steps", [1e-9, 0.3, 4, 1e7])
def test_smooth_follows_its_formula_over_blanks(steps):
    readings, expected = noisy(500), np.full(500, NAN)
    level = last = None
    for row in np.flatnonzero(~np.isnan(readings)):
        x = readings[row]
        level = x if level is None else level + (1 - np.exp(-(row - last) / steps)) * (x - level)
        expected[row], last = level, row
    assert_allclose(functions.smooth(readings, steps, before=None)[:, 0], expected, rtol=1e-9)


def test_since_is_missing_at_first_and_counts_on_through_blanks(value):
    found = value("since(pump)", pump=[0, NAN, 1, 1, 0, NAN, 0, 2, 0])
    assert_array_equal(found / 3600, [NAN, NAN, 0, 0, 1, 2, 3, 0, 1])


@pytest.mark.parametrize("text", ["smooth(x, 150 min)", "since(x > 7) / 1 h"])
def test_a_series_that_carries_one_row_goes_on_as_the_whole_would(plant, text):
    spec, whole = plant(f"var x : signal\nevent e = {text} > 0", x=[NAN, NAN, *noisy(30)])
    call = expression = spec.events[0].condition.operands[0]
    while call.operator not in ("smooth", "since"):
        call = call.operands[0]
    expected, table = Evaluator(spec, whole).value(expression), Evaluator(spec, whole).table(call)
    for cut in range(len(whole)):
        later = replace(whole, values=whole.values[cut:], carried=Carried({call: table[cut : cut + 1]}))
        assert_allclose(Evaluator(spec, later).value(expression), expected[cut:], rtol=1e-12)
        earlier = replace(whole, values=whole.values[:cut])
        assert_allclose(Evaluator(spec, earlier).value(expression), expected[:cut], rtol=1e-12)
