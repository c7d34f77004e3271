"""Curves, a fit for each series or mode, one-sided laws and relative tolerances, from text to alarms."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from kiteprior import check, compile_spec, load_compiled, load_run, parse_spec, predict, report, train, watch
from kiteprior.compiler.state import FittedState
from kiteprior.compiler.stretches import runs
from kiteprior.monitoring.sensitivity import sensitivities

HEAD = """plant p
time time
series unit
step 10 min
context 2 h
horizon 1 h
var wind : speed [m/s]
var air : temperature [degC]
var power : power [kW]
"""


def spec(*lines):
    return parse_spec(HEAD + "\n".join(lines) + "\n")


def ideal(wind):
    return 2000 / (1 + np.exp(9 - wind))


def turbine(name="a", rows=3000, seed=0, gain=1.0, wind=None, air=None):
    """Its noise is 2% of its output, and 2 kW more."""
    rng = np.random.default_rng(seed)
    wind = rng.uniform(2, 18, rows) if wind is None else np.asarray(wind, dtype=float)
    power = gain * ideal(wind)
    return pd.DataFrame(
        {
            "time": pd.date_range("2025-01-01", periods=len(wind), freq="10min"),
            "unit": name,
            "wind": wind,
            "air": rng.uniform(0, 30, len(wind)) if air is None else air,
            "power": power + rng.normal(0, 1, len(wind)) * (2 + 0.02 * power),
        }
    )


def numbers(run, table, name):
    return predict(run, table, details=True)[f"l_{name}"].to_numpy()


def alarms(run, table):
    return runs(predict(run, table)["alarm"].to_numpy() == 1).tolist()


GRID = np.linspace(2.5, 17.5, 61)


def spoiled(share, garbage):
    table, rng = turbine(), np.random.default_rng(1)
    for sensor, high in (("power", 2000), ("wind", 18)):
        table[sensor] = table[sensor].mask(rng.random(3000) < share, garbage(rng, high))
    return table


@pytest.mark.parametrize("share", [0, 0.01])
@pytest.mark.parametrize(
    "law", ["power = curve(wind)", "power = curve(wind rising)", "fit(curve(wind)) = power"]
)
def test_a_curve_and_its_spread_are_learned(law, share):
    table = spoiled(share, lambda rng, _: rng.choice([0, -999, 32767, 1e20], 3000))
    run, probe = train(spec(f"law l: {law}"), table), turbine(wind=GRID)
    np.testing.assert_allclose(numbers(run, probe, "expected"), ideal(GRID), rtol=0.01, atol=3)
    spreads = numbers(run, probe, "limit") / (2 + 0.02 * ideal(GRID))
    assert 3 < spreads.min() < spreads.max() < 15


def test_frequent_plausible_garbage_bends_no_curve_and_hides_no_lasting_loss():
    run = train(
        spec("law l: power = curve(wind)"), spoiled(0.03, lambda rng, high: rng.uniform(2, high, 3000))
    )
    np.testing.assert_allclose(numbers(run, turbine(wind=GRID), "expected"), ideal(GRID), rtol=0.01, atol=3)
    assert predict(run, turbine(seed=2, wind=np.linspace(10, 16, 60), gain=0.7))["alarm"][10:].all()


def test_a_bend_that_few_rows_reach_is_followed():
    def clipped(seed):
        rng = np.random.default_rng(seed)
        wind = rng.uniform(0, 10.5, 3000)
        return turbine(wind=wind).assign(power=100 * np.minimum(wind, 10) + rng.normal(0, 0.5, 3000))

    run, table = train(spec("law l: power = curve(wind rising)"), clipped(0)), clipped(1)
    rows = predict(run, table, details=True)
    assert (rows["alarm"].sum(), rows["l_limit"][table["wind"] < 8].max() < 10) == (0, True)


def test_a_small_loss_shows_where_the_curve_is_quiet():
    run, table = train(spec("law l: power = curve(wind)"), turbine()), turbine(seed=1, rows=500)
    table.loc[200:219, ["wind", "power"]] = np.column_stack(
        [4 + np.arange(20) / 99, np.linspace(-30, -25, 20)]
    )
    assert [start for start, _ in alarms(run, table)] == [200]


@pytest.mark.parametrize(("word", "sign"), [("rising", 1), ("falling", -1)])
def test_a_direction_is_kept_against_the_data(word, sign):
    table = turbine()
    table["power"] = sign * (table["power"] + 300 * np.sin(table["wind"]))
    expected = numbers(
        train(spec(f"law l: power = curve(wind {word})"), table), turbine(wind=GRID), "expected"
    )
    assert (sign * np.diff(expected) > -1e-3).all()
    assert sign * (expected[-1] - expected[0]) > 1500


def test_a_curve_of_two_inputs_beside_a_term_and_a_factor():
    def made(seed, rows):
        table = turbine(seed=seed, rows=rows)
        exact = table["wind"] * (5 + np.sqrt(table["wind"]) * np.exp(-table["air"] / 30))
        return table.assign(power=exact + np.random.default_rng(seed).normal(0, 0.1, rows)), exact

    run = train(spec("law l: power = wind * fit(curve(wind rising, air falling))"), made(0, 3000)[0])
    table, exact = made(1, 300)
    np.testing.assert_allclose(numbers(run, table, "expected"), exact, atol=0.15)


def test_beyond_its_rows_a_curve_goes_straight_on_and_says_so():
    wind = np.random.default_rng(0).uniform(7.5, 10.5, 3000)
    rows = predict(
        train(spec("law l: power = curve(wind)"), turbine(wind=wind)),
        turbine(wind=[11, 11.5, 12]),
        details=True,
    )
    assert np.diff(rows["l_expected"], 2) == pytest.approx(0, abs=1e-6)
    assert set(rows["detail"]) == {"l is extrapolating: wind is outside its learned range"}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    gains = {"a": 0.9, "b": 1.0, "c": 1.1}
    tables = [turbine(name, seed=seed, gain=gain) for seed, (name, gain) in enumerate(gains.items())]
    table = pd.concat([*tables, turbine("new", rows=4, gain=1.05)])
    return train(
        spec("law l: power = curve(wind rising) per series"), table, tmp_path_factory.mktemp("fleet") / "run"
    )


def test_each_series_has_its_own_curve_and_one_with_few_rows_leans_on_the_fleet(fleet):
    for name, gain, tolerance in (("a", 0.9, 0.01), ("c", 1.1, 0.01), ("new", 1.03, 0.06)):
        expected = numbers(fleet, turbine(name, wind=GRID), "expected")
        np.testing.assert_allclose(expected, gain * ideal(GRID), rtol=tolerance, atol=6)


def test_a_series_not_seen_in_training_settles_in_and_says_so(fleet):
    rows = predict(
        fleet, pd.concat([turbine("z", 300, seed=7, gain=0.93), turbine("a", 300, seed=8, gain=0.9)])
    )
    assert not rows["alarm"].any()
    assert rows["detail"][:24].str.contains("new and is settling in").all()
    assert set(rows["detail"][300:]) == {""}


def test_a_stored_fleet_and_watch_give_what_predict_gives(fleet):
    table = pd.concat([turbine("a", 40, seed=5, gain=0.6), turbine("z", 40, seed=6)]).sort_index(
        kind="stable"
    )
    expected = predict(fleet, table, details=True)
    assert (
        load_run(fleet.path).state
        == fleet.state
        == FittedState.from_json(json.loads(json.dumps(fleet.state.to_json())))
    )
    live = pd.DataFrame(watch(fleet.path, table.to_csv(index=False).splitlines(), details=True))
    assert expected["alarm"].any()
    pd.testing.assert_frame_equal(
        live.sort_values(["series", "time"], ignore_index=True), expected, check_dtype=False
    )


MODES = "modes season {\n cold when air < 10 degC\n warm otherwise\n settle 30 min\n}"


@pytest.mark.parametrize("per", ["season", "series, season"])
def test_each_mode_has_its_own_fit_and_spread_and_none_applies_while_settling(per, tmp_path):
    def made(name, seed):
        rng, cold = np.random.default_rng(seed), np.arange(3000) % 100 < 50
        table = turbine(name, seed=seed, air=np.where(cold, 5, 20) + rng.normal(0, 0.1, 3000))
        exact = np.where(cold, 5000 + 10 * table["wind"], 20 * table["wind"])
        settling = np.arange(3000) % 50 < 3
        return table.assign(power=exact + rng.normal(0, np.where(cold, 10, 0.1)) + 900 * settling), exact

    plant, history = (
        spec(MODES, f"law l: power = fit(wind) per {per}"),
        pd.concat([made("a", 0)[0], made("b", 1)[0]]),
    )
    run, (table, exact) = train(plant, history), made("a", 2)
    rows = predict(run, table, details=True)
    checked = rows["l_expected"].notna().to_numpy()
    assert np.flatnonzero(~checked)[3:6].tolist() == [50, 51, 52]
    np.testing.assert_allclose(rows["l_expected"][checked], exact[checked], rtol=0.002)
    assert rows["l_limit"][10] / rows["l_limit"][60] == pytest.approx(100, rel=0.2)
    assert (set(rows["health"][3:]), rows["alarm"].sum()) == ({"ok", "idle"}, 0)
    compile_spec(plant, history, tmp_path / "compiled")
    manifest = load_compiled(tmp_path / "compiled").manifest
    assert manifest["modes"] == [{"name": "season", "modes": ["cold", "warm"], "settle": 3}]
    assert manifest["residuals"][0]["per_modes"] == "season"


def test_a_one_sided_law_keeps_its_margin_and_ignores_the_other_side():
    run = train(spec("law l: power >= 0.8 * curve(wind)"), turbine())
    wind = np.linspace(12, 14, 60)
    assert [bool(alarms(run, turbine(wind=wind, gain=gain))) for gain in (1.5, 0.85, 0.65)] == [
        False,
        False,
        True,
    ]
    assert not numbers(run, turbine(wind=wind, gain=1.5), "residual").any()
    assert "expected at least 15" in predict(run, turbine(wind=wind, gain=0.65))["detail"][5]


def test_a_bound_that_was_never_passed_alarms_just_past_it():
    run = train(spec("law l: air <= 35 degC"), turbine())
    assert alarms(run, turbine(rows=9, air=[20, 34.9, 20, 20, 37, 20, 20, 20, -50])) == [[4, 7]]


def test_a_relative_tolerance_follows_its_expression():
    plant = spec(
        "table line [m/s -> kW] = 0: 0, 20: 2000", "law l: power = line(wind) within 5 % of line(wind)"
    )

    def made(gain, seed):
        table = turbine(seed=seed)
        return table.assign(power=100 * table["wind"] * np.random.default_rng(seed).normal(gain, 0.003, 3000))

    run = train(plant, made(1, 0))
    assert [predict(run, made(gain, 1))["alarm"].mean() for gain in (0.96, 1.04, 0.92, 1.08)] == [0, 0, 1, 1]


def test_a_law_with_for_waits_and_its_usual_blips_blunt_nothing():
    def made(seed):
        table = turbine(seed=seed)
        table.loc[table.index % 100 < 2, "power"] -= 900
        return table

    run, table = train(spec("law l: power = curve(wind) for 30 min"), made(0)), made(1)
    table.loc[550:579, "power"] -= 300
    assert alarms(run, table) == [[552, 582]]


def test_the_smallest_fault_of_a_law_with_for_says_how_long_it_must_last():
    run = train(spec("law l: power = curve(wind) for 30 min", "rule r: air < 40 degC for 1 h"), turbine())
    law, rule = (each.cells() for each in sensitivities(run.spec, run.state, run.monitor))
    assert law[2].endswith(" kW for 30 min")
    assert rule[2:] == ("1 h (6 rows)",) * 2


def test_the_more_urgent_law_leads():
    plant = spec("law l: power = curve(wind) priority low", "rule cool: air < 40 degC priority high")
    rows = predict(train(plant, turbine()), turbine(wind=[15], gain=0.1, air=[45]))
    assert rows["cause"][0].startswith(
        "cool broken, high priority (plant.prior:11: air); l broken, low priority"
    )
    assert rows["detail"][0].startswith("cool: does not hold with air 45 degC; ")
    assert set(rows["suspects"][0].split("; ")) == {"air", "power", "wind"}


@pytest.fixture(scope="module")
def farm():
    gains = {"a": 1.02, "<b>": 0.9, "c": 1.03, "d": 1.05}
    return pd.concat([turbine(name, 1000, seed, gain) for seed, (name, gain) in enumerate(gains.items())])


def test_check_draws_the_curve_and_ranks_the_fleet(cli, farm, tmp_path):
    (tmp_path / "p.prior").write_text(HEAD + "law l: power = curve(wind rising) per series\n")
    farm.to_csv(tmp_path / "farm.csv", index=False)
    outcome = cli("check", tmp_path / "p.prior", "--data", tmp_path / "farm.csv")
    assert outcome.status == 0
    assert "l, curve(wind rising): power [kW] (. data, # fit)" in outcome.out
    assert re.search(r"-\n<b> +1,000 +-1\d\d kW +-10\.\d%\nd ", outcome.out)
    document = json.loads(
        cli("check", tmp_path / "p.prior", "--data", tmp_path / "farm.csv", "--format", "json").out
    )
    wind, power = np.transpose(document["constraints"][0]["curves"][0]["lines"][""])
    np.testing.assert_allclose(power, ideal(wind), rtol=0.02, atol=4)


def test_the_report_draws_the_curve_and_ranks_the_fleet(farm):
    html = report(train(spec("law l: power >= 0.9 * curve(wind) per series"), farm), farm)
    assert html.count('class="fitted level1"') == 1
    assert re.search(r"Share</th></tr>\s*<tr><td>&lt;b&gt;</td>.*?>-10\.\d%<", html)


@pytest.mark.parametrize(
    ("law", "verdict"),
    [
        ("power = curve(wind)", "agrees"),
        ("power = curve(air)", "disagrees"),
        ("power = curve(wind falling)", "disagrees"),
        ("power >= 0.8 * curve(wind) within 10 kW", "agrees"),
        ("power >= 1.2 * curve(wind)", "disagrees"),
        ("air <= 31 degC", "agrees"),
        ("air <= 20 degC", "disagrees"),
        ("air <= 27 degC for 2 h", "agrees"),
        ("power = 2000 kW / (1 + exp(9 - wind / (1 m/s))) when wind > 8 m/s within 12 % of power", "agrees"),
        (
            "power = 2000 kW / (1 + exp(9 - wind / (1 m/s))) when wind > 8 m/s within 2 % of power",
            "disagrees",
        ),
    ],
)
def test_check_judges_each_new_kind_of_law(law, verdict):
    assert check(spec(f"law l: {law}"), turbine()).constraints[0].verdict == verdict
