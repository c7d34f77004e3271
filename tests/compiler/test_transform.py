import json
from dataclasses import replace

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from kiteprior.compiler.fitting import fit_state
from kiteprior.compiler.margins import margins
from kiteprior.compiler.state import FittedState
from kiteprior.compiler.tensors import DESCRIPTOR_SIZE, static_tensors
from kiteprior.compiler.transform import lookback, transform
from kiteprior.data.series import Dataset, Span
from kiteprior.errors import FolderError

pytestmark = pytest.mark.filterwarnings("error")

LINE = "label bad\nevent fault = bad == 1\nvar x, y : signal\nlaw line: y = fit(x)"
PUMP = """
var q : flow [{unit}] warn .. 40 L/s
var spare : flow [{unit}]
var h : head [m]
period daily = 24 h
event surge = q > mean(q, 6 h) + 2 * std(q, 6 h)
law curve: lag(mean(h, 4 h), 3 h) = fit(q, q^2, daily)
law smooth: q = lag(q, 1 h)
"""


def fitted(spec, series, stop=None):
    return fit_state(spec, Dataset((series,)), [Span(0, 0, stop or len(series))])


def tensors(spec, series, stop=None):
    return transform(spec, fitted(spec, series, stop), series)


@pytest.fixture
def pump(plant):
    def build(unit="L/s", per_litre=1.0):
        random = np.random.default_rng(0)
        flow, spare = random.uniform(10, 50, 100), np.repeat([0.0, 30.0], [80, 20])
        head = random.normal(60, 2, 100)
        return plant(PUMP.format(unit=unit), q=flow * per_litre, spare=spare * per_litre, h=head)

    return build


def test_a_plant_in_litres_and_in_gallons_looks_the_same_to_the_model(pump):
    metric, imperial = pump(), pump("gpm", 60 / 3.785411784)
    for name in ("scaled_values", "scaled_residuals", "scaled_margins", "events"):
        assert_allclose(getattr(tensors(*metric, 60), name), getattr(tensors(*imperial, 60), name), atol=1e-5)
    assert_allclose(static_tensors(metric[0]).descriptors, static_tensors(imperial[0]).descriptors, atol=1e-6)


def test_a_signal_that_first_moves_after_training_is_scaled_like_its_peers(pump):
    spec, series = pump()
    assert tensors(spec, series, 60).scaled_values[-1, 1] == pytest.approx(30 / series.values[:60, 0].std())


def test_the_declared_lookback_is_enough_and_is_needed(pump):
    spec, series = pump()
    state = fitted(spec, series)

    def last_row(rows):
        kept = {name: getattr(series, name)[-rows:] for name in ("values", "labels", "observed")}
        tail = transform(spec, state, replace(series, start=series.start + (100 - rows) * 3600, **kept))
        return np.concatenate([tensor[rows - 1] for tensor in vars(tail).values()])

    assert lookback(spec) == 6
    assert_array_equal(last_row(7), last_row(100))
    assert not np.array_equal(last_row(6), last_row(100), equal_nan=True)


def test_rows_outside_the_spans_teach_nothing(pump):
    spec, series = pump()
    spoiled = replace(series, values=series.values * np.repeat([1, 1000], [60, 40])[:, None])
    assert fitted(spec, series, 60) == fitted(spec, spoiled, 60)


def test_the_state_survives_json(pump):
    state = fitted(*pump(), 60)
    assert FittedState.from_json(json.loads(json.dumps(state.to_json(), allow_nan=False))) == state


@pytest.mark.parametrize(("change", "words"), [({"format_version": 2}, "newer"), ({"scalers": 3}, "damaged")])
def test_a_bad_state_is_refused(pump, change, words):
    with pytest.raises(FolderError, match=words):
        FittedState.from_json(fitted(*pump()).to_json() | change)


@pytest.mark.parametrize(
    ("bad", "normal_rows", "note"),
    [
        ([0, 0, 0, nan, 1], 3, "zero-spread"),
        ([nan, nan, nan, 1, 1], 3, "never-false"),
        ([nan] * 5, 5, "no-labels"),
        ([1] * 5, 5, "no-normal-rows"),
    ],
)
def test_laws_are_fitted_on_normal_rows(plant, bad, normal_rows, note):
    x, y = [0, 1, 2, 3, 4], [1, 3, 5, 50, 90]
    state = fitted(*plant(LINE, x=x, y=y, bad=bad))
    expected = np.polyfit(x[:normal_rows], y[:normal_rows], 1)[::-1]
    assert_allclose(state.equations["line"].coefficients, expected)
    assert state.normal_rows == normal_rows
    assert note in [each.code for each in state.notes]


def test_without_events_a_file_marked_normal_is_preferred(plant):
    statements = "var x, y : signal\nlaw line: y = fit(x)"
    spec, good = plant(statements, {"normal": True}, x=[0, 1, 2], y=[1, 3, 5])
    _, other = plant(statements, x=[0, 1, 2], y=[9, 0, 9])
    state = fit_state(spec, Dataset((good, other)), [Span(0, 0, 3), Span(1, 0, 3)])
    assert_allclose(state.equations["line"].coefficients, [1, 2])


@pytest.mark.parametrize(
    ("within", "a", "divisor"),
    [("", [3, 5], 1), ("", [0, 10], 4), ("within 5 L/s", [0, 10], 5), ("within 3.6 m3/h", [0, 10], 4)],
)
def test_the_divisor_is_the_larger_of_spread_and_within(plant, within, a, divisor):
    spec, series = plant(f"var a, b : flow [L/s]\nlaw same: a = b {within}", a=a, b=[0.7, 2.7])
    assert_allclose(tensors(spec, series).scaled_residuals[:, 0], (np.array(a) - [0.7, 2.7]) / divisor, 1e-6)


def test_a_law_whose_guard_never_held_in_training_stays_unchecked(plant):
    spec, series = plant(f"{LINE} when x > 2", x=[0, 1, 3, 4], y=[1, 2, 3, 4], bad=[0] * 4)
    assert "unfitted" in [note.code for note in fitted(spec, series, 2).notes]
    assert np.isnan(tensors(spec, series, 2).residuals).all()


def test_a_false_guard_or_a_gap_leaves_a_row_unchecked(plant):
    statements = (
        "var q : flow [m3/h]\nvar v : volume [m3]\nconserve tank {\ninflow q\nstorage v\n}\n"
        "rule low: v < 3 m3 when q > 0"
    )
    result = tensors(*plant(statements, q=[0, 2, nan, 2, 2], v=[0, 1, nan, 4, 5]))
    assert_allclose(result.residuals.T, [[nan, 0, nan, nan, 1], [nan, 0, nan, 1, 1]])


def test_an_impossible_reading_is_kept_but_does_not_set_the_scale(plant):
    result = tensors(*plant("var x : level [m] range 0 .. 7", x=[1, 3, 3e38]))
    assert_allclose(result.scaled_values[:, 0], [-1, 1, 1e6])


def test_margins_are_positive_on_the_side_of_the_event(plant):
    statements = (
        "label bad\nvar x : level [m] warn 1 .. 4\n"
        "event e = x > 3 m or not (x > 2 m) or bad > 0 or x == 0 or lag(x, 1 h) < 1 m"
    )
    spec, series = plant(statements, x=[0, 4])
    assert [margin.name for margin in margins(spec)] == ["e:1", "e:2", "e:3", "x:low", "x:high"]
    assert_allclose(tensors(spec, series).scaled_margins * 2, [[-3, 2, nan, 1, -4], [1, -2, 1, -3, 0]])


def test_the_clock_follows_local_time_and_runs_past_the_last_row(plant):
    options = {"zone": "Europe/Berlin", "start": 1709510400.0 + 4 * 3600}
    clock = tensors(*plant("var x : signal\nperiod daily = 24 h harmonics 2", options, x=[1])).clock
    assert clock.shape == (3, 4)
    assert_array_equal(clock[1], [1, 0, 0, -1])


@pytest.mark.parametrize(
    ("clauses", "hours"),
    [
        ("days mon .. tue hours 08:00 .. 10:00", [8, 9, 32, 33]),
        ("days mon .. tue hours 08:00 .. 10:00 except 2024-03-05", [8, 9]),
        ("days mon hours 23:00 .. 02:00", [23, 24, 25]),
        ("days tue", range(24, 48)),
    ],
)
def test_a_calendar_is_on_in_its_hours(plant, clauses, hours):
    result = tensors(*plant(f"var x : signal\ncalendar shift {clauses}", x=[1] * 70))
    assert list(np.flatnonzero(result.calendar)) == list(hours)


def test_static_tensors_follow_the_order_of_declaration(plant):
    lines = ["var a : flow [L/s] range 0 .. 5", "var b : level [m] warn .. 2", "cause a -> b"]
    forward = static_tensors(plant("\n".join(lines), a=[1])[0])
    backward = static_tensors(plant("\n".join(reversed(lines)), a=[1])[0])
    assert_array_equal(forward.adjacency, [[0, 0], [1, 0]])
    assert_array_equal(forward.bounds, [[0, 5, -np.inf, np.inf], [-np.inf, np.inf, -np.inf, 2]])
    assert forward.descriptors.shape == (2, DESCRIPTOR_SIZE)
    assert_array_equal(forward.descriptors, backward.descriptors[::-1])
    assert not np.array_equal(*forward.descriptors)
