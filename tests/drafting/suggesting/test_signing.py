"""Few laws, which an engineer would sign, and each worth its alarm."""

import numpy as np
import pandas as pd
import pytest

from kiteprior import check, parse_spec, predict, suggest, train

MONTH = 4320


def turbine(bench, stops):
    wind = bench.signal(8, 3.5, memory=0.98, rows=2 * MONTH).clip(0)
    power = 3600 / (1 + np.exp(0.8 * (9 - wind))) + bench.noise(40, len(wind))
    for start, rows in stops:
        power[start : start + rows] = 0
    return bench.table(ws=wind, power=power)


@pytest.mark.parametrize(
    "stops",
    [
        [(1000, 900)],
        [(500, 200), (1500, 300), (3000, 150), (4400, 400), (6000, 100), (7800, 200)],
        [(start, 30) for start in range(100, 8600, 400)],
    ],
)
def test_a_turbine_with_unlogged_stops_gets_its_power_curve(bench, stops):
    table = turbine(bench, stops)
    found = suggest(parse_spec(f"{bench.head}var ws : speed [m/s]\nvar power : power [kW]\n"), table)
    (law,) = found.proposals
    assert law.statement.endswith("power = curve(ws)") and law.within <= 300
    assert "Taken for faults" in law.evidence
    (note,) = [each for each in found.notes if each.code == "unlogged-faults"]
    assert 0.33 < note.count / sum(rows for _, rows in stops) < 1.2
    assert found.external == ("ws",) and found.unwatched == ()

    run, later = train(found.spec, table), turbine(bench, [])
    assert run.monitor.deaf == () and predict(run, later)["alarm"].mean() < 0.01
    assert predict(run, later.assign(power=0.0))["alarm"][later["ws"] > 10].mean() > 0.9


@pytest.mark.parametrize("units", [("[kW]", "[L/s]", "[degC]"), ("", "", "")])
def test_heat_is_a_product_though_all_follow_one_setting(bench, units):
    setting = bench.signal(0.6, 0.15, memory=0.995)
    flow = 20 * setting + bench.noise(0.05)
    hot, cold = 60 + 30 * setting + bench.noise(0.1), 40 + 8 * setting + bench.noise(0.1)
    statements = "var flow : flow {1}\nvar hot, cold : temperature {2}\nvar heat : power {0}\n".format(*units)
    heat = 4.18 * flow * (hot - cold) + bench.noise(15)
    found = bench.suggest(statements, flow=flow, hot=hot, cold=cold, heat=heat)
    assert [each.split(": ")[1] for each in found if "heat" in each] == ["heat = fit(flow * (hot - cold))"]


def test_of_two_equal_fits_the_same_quantity_is_chosen(bench):
    wind = bench.signal(8, 2)
    statements = "var scatter : angle [deg]\nvar low, high : speed [m/s]\ncause low, scatter -> high\n"
    scatter, low, high = (
        factor * wind + bench.noise(noise) for factor, noise in [(1, 0.01), (1, 0.05), (1.1, 0.2)]
    )
    assert "law high_by_low: high = fit(low)" in bench.suggest(
        statements, scatter=scatter, low=low, high=high
    )


def test_what_keeps_to_no_level_gets_no_law_and_is_named(bench):
    hours = np.arange(MONTH) * 2 * np.pi / 144
    columns = {
        "gusts": np.hypot(*(bench.signal(0, 4, 0.95, MONTH) for _ in "xy")) ** 2,
        "air": bench.signal(10, 5, 0.999, MONTH),
        "shower": bench.signal(-2, 1, rows=MONTH).clip(0),
        "vane": bench.noise(15, MONTH).cumsum() % 360,
        "tilt": np.sin(hours) + bench.signal(0, 0.7, rows=MONTH),
        "held": bench.signal(5, 0.1, 0.3, MONTH),
    }
    bench.suggest(f"var {', '.join(columns)} : signal\n", **columns)
    assert [law.name for law in bench.found.spec.constraints] == ["held_usual"]
    assert bench.found.external == ("gusts", "air", "shower", "vane", "tilt") and bench.found.unwatched == ()
    assert "# Taken to be external: gusts, air, shower, vane, tilt." in bench.found.text
    assert suggest(bench.found.spec, bench.data).text == bench.found.text


@pytest.mark.parametrize(
    ("first", "second", "word"), [("air", "air2", "external"), ("outdoor", "outdoor2", "")]
)
def test_an_external_variable_is_held_only_to_its_twin(bench, first, second, word):
    air = bench.signal(10, 3)
    statements = f"var {first}, {second} : temperature [degC] {word}\nvar oil : temperature [degC]\n"
    columns = {first: air + bench.noise(0.1), second: air + bench.noise(0.1), "oil": air + 40}
    bench.suggest(statements, **columns)
    laws = {law.measured.text: law for law in bench.found.spec.constraints}
    assert len(bench.found.spec.constraints) - ("oil_change" in bench.found.text) == 2 and "oil" in laws
    assert {first, second} in bench.read_together() and bench.found.external == (first, second)
    assert ("Taken to be external" in bench.found.text) == (not word)


def test_temperatures_that_agree_only_with_flow_get_a_when(bench):
    running = np.arange(MONTH) % 144 < 60
    supply = bench.signal(60, 10, 0.995, MONTH)
    arriving = supply - 1 + np.where(running, bench.noise(0.2, MONTH), bench.signal(-10, 6, rows=MONTH))
    statements = (
        "var flow : flow [L/s]\nvar supply, arriving : temperature [degC]\ncause supply -> arriving\n"
    )
    flow = running * bench.signal(20, 2, rows=MONTH)
    found = bench.suggest(statements, flow=flow, supply=supply, arriving=arriving)
    assert any(
        "arriving = fit(supply) when flow > 5 L/s and lag(flow, 30 min) > 5 L/s" in each for each in found
    )
    run, later = train(bench.found.spec, bench.data), bench.data.copy()
    later.loc[1440:1584, "arriving"] += 6
    alarm = predict(run, later)["alarm"]
    assert alarm[1440:1584].any() and not alarm[:1440].any()


def test_a_law_whose_limit_would_span_its_sensor_is_not_proposed(bench):
    a = bench.signal(50, 10, 0.999, MONTH)
    spec, b = parse_spec(f"{bench.head}var a, b : signal\ncause a -> b\n"), a + bench.noise(0.2, MONTH)
    assert "b = fit(a)" in suggest(spec, bench.table(a=a, b=b)).text
    # For a few hours of each day they part, too often for that to be a fault.
    b += np.repeat(bench.noise(0.6 * np.ptp(a), MONTH // 144), 144) * (np.arange(MONTH) % 144 < 12)
    assert suggest(spec, bench.table(a=a, b=b)).proposals == ()


def test_a_nameless_sensor_that_has_only_read_zero_is_held_to_no_level(bench):
    found = bench.suggest(
        "var gauge : signal\nvar spare : flow [L/s]\n", gauge=np.zeros(200), spare=np.zeros(200)
    )
    assert found == ["law spare_usual: spare = fit()"] and bench.found.unwatched == ("gauge",)


def test_a_relation_that_lapsed_is_not_proposed(bench):
    a = bench.signal(50, 10)
    table = bench.table(a=a, b=a + bench.noise(0.1) + 12 * (np.arange(2000) > 1300))
    found = suggest(parse_spec(f"{bench.head}var a, b : signal\n"), table, split="60/30/10")
    assert not any("_by_" in law.name for law in found.spec.constraints)
    assert not [each for each in check(found.spec, table).findings if each.severity == "error"]


def test_a_level_that_differs_from_run_to_run_is_not_held_to_its_usual(bench, tmp_path):
    for run, level in enumerate([20, 26, 23, 29, 21, 25]):
        times = pd.date_range(f"2025-0{run + 1}-01", periods=200, freq="10min")
        sensors = {"setting": level + bench.noise(0.1, 200), "header": 5 + bench.noise(0.1, 200)}
        pd.DataFrame({"time": times, **sensors}).to_csv(tmp_path / f"run{run}.csv", index=False)
    found = suggest(parse_spec(f"{bench.head}var setting, header : signal\n"), tmp_path)
    assert any(each.statement.endswith("header = fit()") for each in found.proposals)
    assert found.external == ("setting",)
