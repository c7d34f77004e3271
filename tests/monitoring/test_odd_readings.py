"""Readings that are odd but healthy, readings that no sensor gave, and rows that no law judges."""

import numpy as np
import pandas as pd
import pytest

from kiteprior import check, parse_spec, predict, train
from kiteprior.streaming.watcher import Watcher

HEAD = "plant p\ntime time\nstep 5 min\ncontext 1 h\nhorizon 15 min\n"
PUMP = HEAD + "var flow : flow [L/s]\nvar power : power [kW]\n"
SOLAR = HEAD + "var sun : irradiance [W/m2]\nvar ac : power [kW]\n"
SCATTERED = np.arange(30, 830, 40)


def timed(step="5min", **columns):
    table = pd.DataFrame(columns).round(4)
    return table.assign(time=pd.date_range("2025-02-01", periods=len(table), freq=step))


def pump(rows=864, seed=1, level=0.0):
    rng = np.random.default_rng(seed)
    flow = 20 + 5 * np.sin(np.arange(rows) / 23) + rng.normal(0, 1, rows)
    return timed(flow=flow, power=level + 1 + flow / 2 + rng.normal(0, 0.05, rows))


def solar(days, peak, clip=90, dark=0.0):
    rng, rows = np.random.default_rng(days), np.arange(288 * days)
    sun = np.maximum(-np.cos(rows * np.pi / 144) * peak * rng.normal(1, 0.01, len(rows)), 0)
    return timed(
        sun=np.where(sun > 0, sun, dark), ac=np.minimum(sun * 0.11 * rng.normal(1, 0.005, len(rows)), clip)
    )


def watched(run, table, state=None, **options):
    header, *lines = table.to_csv(index=False).splitlines()
    batches = [[header, *lines[:1]], *(lines[at : at + 53] for at in range(1, len(lines), 53))]
    watcher = Watcher(run, state=state, schedule=None, warn=lambda text: None, **options)
    return pd.DataFrame(watcher.records(batches))


def judged(run, table, folder, restart):
    """What `predict` says, once a `watch` that was restarted at that row has said the same."""
    rows, state = predict(run, table), folder / f"state-{len(list(folder.iterdir()))}"
    live = pd.concat([watched(run, table[:restart], state), watched(run, table[restart:], state)])
    for column in ("alarm", "health", "unchecked", "sensor_faults", "drifting", "detail"):
        assert live[column].tolist() == rows[column].tolist(), column
    return rows


@pytest.fixture(scope="module")
def inverter():
    return train(parse_spec(SOLAR + "law output: ac = min(sun * 110 m2, 90 kW) within 4 kW"), solar(14, 750))


@pytest.fixture(scope="module")
def draw():
    return train(parse_spec(PUMP + "law draw: power = fit(flow)"), pump(3000, 0))


def test_an_inverter_that_first_clips_is_healthy(inverter, tmp_path):
    rows = judged(inverter, solar(2, 1000, dark=0.25), tmp_path, 150)
    assert (rows.health == "ok").all()
    assert not rows.alarm.any()


@pytest.mark.parametrize("row", [110, 144])
def test_a_frozen_inverter_is_caught_at_any_level(inverter, tmp_path, row):
    table = solar(2, 1000)
    table.loc[row:, "ac"] = table.ac[row]
    rows = judged(inverter, table, tmp_path, 200)
    assert (rows.sensor_faults[195:390] == "ac stuck").all()
    assert rows.alarm[200:300].all()


def test_a_feed_that_freezes_at_full_output_is_blind(inverter):
    table = solar(2, 1000)
    table.loc[144:, ["sun", "ac"]] = table.sun[144], 90
    assert (predict(inverter, table).health[160:] == "blind").all()


def test_a_plateau_that_the_law_expects_is_healthy():
    spec = parse_spec(
        SOLAR + "var cap : power [kW] known\nlaw output: ac = min(sun * 110 m2, cap) within 4 kW"
    )
    rows = predict(train(spec, solar(14, 750).assign(cap=90)), solar(2, 750, clip=40).assign(cap=40))
    assert (rows.health == "ok").all()


def test_a_sensor_with_no_law_may_rest_in_the_dark_but_not_for_days():
    run, table = train(parse_spec(SOLAR), solar(14, 750)), solar(4, 750, dark=0.25)
    assert (predict(run, table).health == "ok").all()
    table.loc[220:, "sun"] = 0.25
    assert (predict(run, table).sensor_faults[510:] == "sun stuck").all()


@pytest.mark.parametrize("digits", [6, 2, 1])
def test_a_line_across_an_outage_is_blind(tmp_path, digits):
    run, table = (
        train(
            parse_spec(PUMP + "law draw: power = fit(flow)"),
            pump(3000, 0).round({"flow": digits, "power": digits}),
        ),
        pump(),
    )
    table.loc[200:488, ["flow", "power"]] = np.nan
    table[["flow", "power"]] = table[["flow", "power"]].interpolate().round(digits)
    rows = judged(run, table, tmp_path, 300)
    assert (rows.health[240:489] == "blind").all()
    assert (rows.health[:200] == "ok").all()
    assert (rows.health[491:] == "ok").all()
    assert not (rows.drifting | rows.alarm).any()


def test_a_ramp_beside_a_clock_and_a_set_point_is_no_outage():
    spec = parse_spec(
        PUMP + "var hours : time [h]\nvar target : flow [L/s] known\nlaw draw: power = fit(flow)"
    )
    past, table = (
        own.assign(hours=own.index / 12, target=own.index // 300 * 1.0) for own in (pump(3000, 0), pump())
    )
    ramp = np.linspace(16, 24, 200)
    table.loc[200:399, "power"] += (ramp - table.flow[200:400]) / 2
    table.loc[200:399, ["flow", "target"]] = np.column_stack([ramp, ramp])
    assert (predict(train(spec, past), table).health == "ok").all()


def test_rows_to_which_no_law_applies_are_idle(tmp_path):
    run, table = (
        train(parse_spec(PUMP + "law draw: power = fit(flow) when flow > 5 L/s"), pump(3000, 0)),
        pump(200),
    )
    table.loc[100:, "flow"] -= 24
    table.loc[150, "power"] = np.nan
    rows = judged(run, table, tmp_path, 120)
    assert rows.health.tolist() == ["ok"] * 100 + ["idle"] * 50 + ["partial"] + ["idle"] * 49
    assert "no law applies" in rows.detail[110]
    assert not rows.alarm.any()


@pytest.mark.parametrize(
    "law",
    [
        "mean(power, 1 h) = fit(mean(flow, 1 h))",
        "sum(power, 30 min) = fit(sum(flow, 30 min))",
        "rate(power) = fit(rate(flow))",
        "power = fit(flow, lag(flow, 10 min))",
    ],
)
@pytest.mark.parametrize(("reading", "fault"), [(np.nan, "flow missing"), (0, "flow dropout")])
def test_one_odd_reading_raises_no_alarm(tmp_path, law, reading, fault):
    run, table = train(parse_spec(f"{PUMP}law draw: {law}"), pump(3000, 0)), pump()
    table.loc[SCATTERED, "flow"] = reading
    rows = judged(run, table, tmp_path, 72)
    assert not (rows.alarm | rows.drifting).any()
    assert rows.sensor_faults[rows.sensor_faults != ""].to_dict() == dict.fromkeys(SCATTERED, fault)
    table.loc[400:, "power"] += 4
    assert predict(run, table).alarm[400:406].any()


def test_a_zero_that_lasts_is_seen_a_row_later(draw, tmp_path):
    table = pump(200)
    table.loc[100:, "power"] = 0
    rows = judged(draw, table, tmp_path, 101)
    assert rows.alarm.tolist() == [0] * 101 + [1] * 99


def test_a_machine_that_stops_is_believed_and_its_false_zeros_are_not():
    def stopping(table):
        table.loc[table.index % 200 >= 180, ["flow", "power"]] = 0
        return table

    run = train(parse_spec(PUMP + "law draw: power = fit(flow) when flow > 5 L/s"), stopping(pump(3000, 0)))
    table = stopping(pump())
    table.loc[[50, 250], "power"] = 0
    rows = predict(run, table)
    assert rows.index[rows.sensor_faults != ""].tolist() == [50, 250]
    assert not rows.alarm.any()


def test_a_false_zero_does_not_reach_the_forecast(rig):
    past = rig.table(1000)
    run = rig.train(past.assign(fault=(past.index % 100 > 90) * 1))
    zeros, blanks = rig.table(400, 1), rig.table(400, 1)
    zeros.loc[100::50, "outlet"], blanks.loc[100::50, "outlet"] = 0, np.nan
    pd.testing.assert_series_equal(predict(run, zeros).p_4, predict(run, blanks).p_4)


def hourly(rows, seed):
    power = 40 + 10 * np.sin(np.arange(rows) / 20) + np.random.default_rng(seed).normal(0, 1, rows)
    return timed("10min", power=power, meter=np.where(np.arange(rows) % 6, np.nan, 5e4 + power.cumsum() / 6))


@pytest.mark.parametrize("hold", ["1 h", "3 h"])
def test_a_held_total_invents_no_zero(tmp_path, hold):
    text = HEAD.replace("5 min\n", f"10 min hold {hold}\n", 1).replace("15 min", "30 min")
    text += "var power : power [kW]\nvar meter : energy [kWh] counter\n"
    run = train(
        parse_spec(text + "law m: sum(meter, 1 h) = mean(power, 1 h) * 1 h within 2 kWh"), hourly(2000, 0)
    )
    table = hourly(432, 1)
    rows = judged(run, table.drop(range(200, 236)), tmp_path, 100)
    assert not rows.alarm.any()
    assert (rows.health[12:200] == "ok").all()
    assert (rows.health[270:] == "ok").all()
    table.loc[300:, "power"] *= 1.3
    assert predict(run, table).alarm[312:].all()


def fleet(levels):
    return pd.concat([pump(1500, seed, level).assign(site=f"s{seed}") for seed, level in enumerate(levels)])


def fleet_run(levels, clause=""):
    return train(parse_spec(f"{PUMP}series site\nlaw draw: power = fit(flow) {clause}"), fleet(levels))


@pytest.mark.parametrize("restart", [90, 203, 500])
@pytest.mark.parametrize(("levels", "clause"), [([0], ""), ([0, 1, 2], "per series"), ([0, 0.1, 0.2], "")])
def test_a_new_asset_settles_in(tmp_path, levels, clause, restart):
    table = pump(600, 9, level=5).assign(site="new")
    table.loc[497:549, "power"] += 2
    rows = judged(fleet_run(levels, clause), table, tmp_path, restart)
    assert (rows.health[:200] == "partial").all()
    assert rows.detail[:200].str.contains("new and is settling in").all()
    assert (rows.health[200:] == "ok").all()
    assert (rows.detail[200:497] == "").all()
    assert not (rows.alarm | rows.drifting)[:497].any()
    assert rows.alarm[497:550].all()


def test_a_new_asset_of_a_fleet_that_is_alike_is_judged_at_once():
    assert predict(fleet_run([0, 0, 0]), pump(50, 9, level=5).assign(site="new")).alarm.all()


def test_a_law_with_nothing_fitted_judges_a_new_asset_at_once():
    spec = parse_spec(f"{PUMP}series site\nlaw draw: power = 1 kW + flow * 500 kPa")
    assert predict(train(spec, fleet([0])), pump(50, 9, level=5).assign(site="new")).alarm.all()


def test_another_run_adopts_a_level_and_the_fault_that_stands(tmp_path):
    table = pump(1300, 9, level=5).assign(site="new")
    table.loc[300:799, "power"] += 2
    watched(fleet_run([0]), table[:700], tmp_path / "state")
    rows = watched(fleet_run([3]), table[700:], tmp_path / "state", adopt=True)
    assert rows.alarm[:100].all()
    assert not rows.alarm[400:].any()
    assert (rows.health == "ok").all()


@pytest.mark.parametrize("flow", [0, 0.3])
def test_check_takes_a_trip_that_others_bear_out_for_real(flow):
    spec, table = parse_spec(PUMP), pump(3000)
    table.loc[SCATTERED, "power"] = 0
    assert [each.code for each in check(spec, table).findings] == ["gross-reading"]
    table.loc[SCATTERED, "flow"] = flow
    assert not check(spec, table).findings


def test_check_sees_no_error_in_a_reading_that_repeats_for_seconds():
    spec, table = parse_spec(PUMP.replace("step 5 min", "step 1 s")), pump(600)
    table.loc[100:116, "flow"] = table.flow[100]
    found = check(spec, timed("1s", flow=table.flow, power=table.power)).findings
    assert [each.severity for each in found] == ["warning"]


def test_rows_that_come_one_by_one_are_sifted_alike():
    run = train(parse_spec(PUMP + "law draw: power = fit(flow, lag(flow, 10 min))"), pump(3000, 0))
    table = pump(130)
    table.loc[[10, 20, 21], "flow"] = 0
    table.loc[40:109, ["flow", "power"]] = np.nan
    table[["flow", "power"]] = table[["flow", "power"]].interpolate().round(4)
    watcher = Watcher(run, state=None, schedule=None, warn=lambda text: None, details=True)
    live = pd.DataFrame(watcher.records([line] for line in table.to_csv(index=False).splitlines()))
    assert live.sensor_faults[100] == "flow interpolated; power interpolated"
    pd.testing.assert_frame_equal(live, predict(run, table, details=True), check_dtype=False, atol=1e-9)
