"""The difference of two directions is the short way round."""

import numpy as np
import pandas as pd
import pytest

import kiteprior
from kiteprior.compiler.evaluator import Evaluator
from kiteprior.data.loading import load_dataset
from kiteprior.language.analysis import spec_from_stored, stored_form

HEAD = "plant p\ntime time\nstep 10 min\ncontext 2 h\nhorizon 30 min\nvar wind, nacelle : angle [deg]\n"


def table(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"time": pd.date_range("2025-01-01", periods=rows, freq="10min"), **columns})


def turbine(rows, centre, swing, offset=0.0, seed=0):
    rng = np.random.default_rng(seed)
    wind = centre + swing * np.sin(np.arange(rows) / 40) + rng.normal(0, 4, rows)
    return table(wind=wind % 360, nacelle=(wind + offset + rng.normal(0, 3, rows)) % 360)


@pytest.fixture
def spec(tmp_path):
    def write(text):
        (path := tmp_path / "plant.prior").write_text(HEAD + text)
        return kiteprior.load_spec(path)

    return write


@pytest.mark.parametrize("swing", [40, 250], ids=["west", "all round"])
@pytest.mark.parametrize(
    ("law", "offset"),
    [
        ("nacelle = wind within 10 deg", 0),
        ("nacelle = wind + 190 deg", 190),
        ("nacelle = wind + fit()", 179),
        ("nacelle - wind = fit()", -20),
        ("nacelle = fit(wind)", 5),
        ("nacelle <= wind + 12 deg", 0),
        ("nacelle <= wind + fit() + 10 deg", 179),
        ("abs(nacelle - wind) <= 12 deg", 0),
    ],
)
def test_north_is_no_fault_and_a_misalignment_is(spec, law, offset, swing):
    plant, history = spec(f"law yaw: {law}"), turbine(3000, 270, swing, offset)
    run = kiteprior.train(plant, history)
    north = kiteprior.predict(run, turbine(288, 0, 10, offset, seed=1), details=True)
    assert not north.alarm.any()
    assert north.yaw_residual.abs().max() < 15
    assert kiteprior.predict(run, turbine(288, 270, 10, offset + 35, seed=1)).alarm[3:].all()
    (checked,) = kiteprior.check(plant, history).constraints
    assert checked.rms < 4
    assert checked.verdict == "agrees" or checked.broken < 5


def test_the_words_give_bearings_and_the_side_that_is_short(spec):
    run = kiteprior.train(spec("law yaw: nacelle = wind"), turbine(3000, 270, 250))
    (detail,) = kiteprior.predict(run, table(wind=[340.0], nacelle=[20.0])).detail
    assert detail.startswith("yaw: nacelle measured 20.0 deg, expected 340.0 deg (high)")


def last_value(plant, data):
    (law,), series = plant.constraints, load_dataset(plant, data).series[0]
    return np.degrees(Evaluator(plant, series).value(law.terms[0].value)[-1])


@pytest.mark.parametrize(
    ("formula", "degrees"),
    [
        ("(wind - nacelle)", 12),
        ("(nacelle - lag(wind, 20 min) - 175 deg)", -181),
        ("abs(wind - 350 deg)", 12),
        ("rate(wind) * 10 min", 3),
        ("mean(wind, 30 min)", 359),
        ("mean(nacelle, 30 min)", 340),
        ("std(wind, 30 min)", 3),
        ("smooth(wind, 1 s)", 2),
        ("if(wind > nacelle, 1 deg, 0 deg)", 1),
        ("if(wind > 200 deg, 1 deg, 0 deg)", 0),
    ],
)
def test_expressions_go_round_the_compass(spec, formula, degrees):
    data = table(wind=[356.0, 359, 2], nacelle=[330.0, 340, 350])
    assert last_value(spec(f"law x: {formula} = 0 deg"), data) == pytest.approx(degrees)


def test_smoothing_does_not_swing_through_south(spec):
    data = table(wind=[358.0, 2] * 30, nacelle=[0.0] * 60)
    assert abs(last_value(spec("law x: smooth(wind, 1 h) = 0 deg"), data)) < 1


def test_the_peers_of_a_direction_may_lie_on_both_sides_of_north(spec):
    plant = spec("series unit\nlaw x: peers(wind) = wind")
    data = pd.concat(
        table(wind=[own] * 2, nacelle=0.0, unit=name) for name, own in zip("abc", (0.0, 350, 4), strict=True)
    )
    assert last_value(plant, data) == pytest.approx(357)


def test_a_bound_on_one_angle_is_a_bound_on_its_reading(spec):
    run = kiteprior.train(spec("law x: wind <= 350 deg"), turbine(1000, 270, 40))
    assert not kiteprior.predict(run, turbine(50, 30, 5)).alarm.any()


def test_a_stored_spec_keeps_the_arithmetic_that_it_was_trained_with(spec):
    plant = spec("law x: (wind - nacelle) = 0 deg")
    old, data = spec_from_stored(stored_form(plant) | {"edition": 2}), table(wind=[2.0], nacelle=[350.0])
    assert last_value(old, data) == pytest.approx(-348)
    assert not old.constraints[0].circular
    assert last_value(spec_from_stored(stored_form(plant)), data) == pytest.approx(12)


def test_watching_a_fleet_gives_what_predict_gives(spec, tmp_path):
    laws = (
        "series unit\nlaw slow: smooth(nacelle, 30 min) = mean(wind, 30 min) limit 20 deg for 20 min\n"
        "law fleet: wind = peers(wind) + fit() per series\nlaw calm: std(wind, 1 h) <= 9 deg priority none\n"
    )

    def fleet(rows, centre, swing):
        own = (turbine(rows, centre, swing, seed=seed).assign(unit=name) for seed, name in enumerate("abcd"))
        return pd.concat(own, ignore_index=True).sort_values("time", kind="stable")

    run, data = kiteprior.train(spec(laws), fleet(1500, 270, 250)), fleet(60, 0, 10)
    data.loc[range(30, 41), "nacelle"] = 60
    rows = kiteprior.predict(run, data, details=True)
    assert rows.alarm[33:41].all()
    assert not rows.alarm[60:].any()
    header, *lines = data.to_csv(index=False).splitlines()
    parts = (
        kiteprior.watch(run, [header, *own], state=tmp_path / "state", details=True)
        for own in (lines[:136], lines[136:])
    )
    watched = pd.DataFrame([row for part in parts for row in part]).sort_values(["series", "time"])
    for column in ("alarm", "slow_residual", "slow_limit", "fleet_residual", "calm_residual"):
        np.testing.assert_allclose(watched[column].astype(float), rows[column], atol=1e-9)


def test_a_new_asset_may_have_its_zero_half_a_turn_away(spec):
    plant = spec("series unit\nlaw yaw: nacelle = wind + fit() per series")
    known = [turbine(1500, 270, 250, offset).assign(unit=f"T{offset}") for offset in (0, 170, 190)]
    run = kiteprior.train(plant, pd.concat(known))
    (pooled,) = np.degrees(run.state.equations["yaw"].coefficients)
    rows = kiteprior.predict(run, turbine(400, 0, 90, pooled + 180, seed=1).assign(unit="new"))
    assert not rows.alarm.any()
    assert rows.health.iloc[-1] == "ok"
