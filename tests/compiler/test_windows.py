import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kiteprior.compiler import windows


@pytest.fixture
def readings():
    random = np.random.default_rng(0)
    values = 300 + random.normal(size=200)
    values[random.random(200) < 0.3] = np.nan
    return values


@pytest.mark.parametrize("function", ["mean", "std"])
@pytest.mark.parametrize("steps", [1, 2, 3, 7, 8, 45, 200, 201])
def test_a_window_needs_its_length_and_half_of_its_rows(readings, function, steps):
    rolling = pd.Series(readings).rolling(steps, min_periods=(steps + 1) // 2)
    expected = getattr(rolling, function)().to_numpy(copy=True)
    expected[: steps - 1] = np.nan
    assert_allclose(getattr(windows, function)(readings, steps), expected, atol=1e-8)


@pytest.mark.parametrize("function", [windows.mean, windows.std])
def test_a_wild_reading_leaves_no_trace_once_it_is_out_of_the_window(readings, function):
    spoiled = readings.copy()
    spoiled[10] = 1e30
    assert_array_equal(function(spoiled, 13)[23:], function(readings[11:], 13)[12:])


def test_a_stuck_sensor_has_exactly_no_deviation():
    assert_array_equal(windows.std(np.array([5.0, 9.0, *[293.17] * 9]), 7)[8:], 0)


@pytest.mark.parametrize(("steps", "expected"), [(1, [np.nan, 1, 2]), (3, [np.nan] * 3), (9, [np.nan] * 3)])
def test_lag(steps, expected):
    assert_array_equal(windows.lag(np.array([1.0, 2, 3]), steps), expected)
