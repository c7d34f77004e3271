"""A new baseline after an overhaul."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kiteprior import load_run, parse_spec, predict, refit, report, train
from kiteprior.errors import KitepriorError
from kiteprior.simulation.turbines import turbine_fleet
from tests import plants

SPEC = """\
plant rig
time time
step 15 min
context 3 h
horizon 1 h
var flow : flow [L/s]
var outlet : flow [L/s]
var head : head [m] range 0 .. 80
law curve: head = fit(flow^2)
conserve pipe {
  inflow flow
  outflow outlet
}
rule running: flow > 21 L/s
part impeller breaks curve low
"""
FLEET = SPEC.replace("step 15", "series pump\nstep 15")


def rows(seed, count=800, lift=0.0, leak=0.0, swing=7, pump=0):
    """Each seed has its own month, and each pump its own noise. `lift` is what a new impeller adds."""
    rng = np.random.default_rng([seed, pump])
    flow = 30 + swing * np.sin(np.arange(count) / 15) + rng.normal(0, 0.3, count)
    return pd.DataFrame(
        {
            "time": pd.date_range(f"2025-{seed + 1}-01", periods=count, freq="15min"),
            "flow": flow,
            "outlet": flow - leak + rng.normal(0, 0.1, count),
            "head": 60 + lift - 0.02 * flow**2 + rng.normal(0, 0.1, count),
        }
    )


def pumps(seed, **lifts):
    return pd.concat(
        [rows(seed, lift=lifts.get(name, 0), pump=at).assign(pump=name) for at, name in enumerate("ABC")]
    )


def alarmed(run, table):
    return predict(run, table)["alarm"].mean()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return train(parse_spec(SPEC), rows(0, 2000), tmp_path_factory.mktemp("rig") / "run")


@pytest.fixture(scope="module")
def fleet():
    return train(parse_spec(FLEET), pumps(0))


def test_the_new_baseline_is_quiet_and_still_sees_a_small_fault(rig, tmp_path):
    before = contents(rig.path)
    result = refit(rig.path, rows(1, lift=3), tmp_path / "new", laws=["curve"])
    assert contents(rig.path) == before
    assert result.warnings == []
    assert result.shares["alarm"] == (1, 0)
    figures = result.table().set_index("name")[["before", "after"]]
    assert figures.loc["constant"].tolist() == pytest.approx([60, 63], abs=0.1)
    assert figures.loc["offset"].tolist() == pytest.approx([3, 0], abs=0.05)
    assert alarmed(tmp_path / "new", rows(2, lift=3)) == 0
    assert alarmed(tmp_path / "new", rows(2, lift=2.5)) > 0.95


def test_what_was_not_chosen_is_kept(rig):
    new = refit(rig, rows(1, lift=3, leak=0.5), assets="impeller")
    for name in ("pipe", "running"):
        assert new.run.monitor.limits[name] == rig.monitor.limits[name]
        assert new.run.monitor.usual[name] == rig.monitor.usual[name]
    assert new.run.state.equations["pipe"] == rig.state.equations["pipe"]
    assert (new.run.state.scalers, new.run.monitor.sensors) == (rig.state.scalers, rig.monitor.sensors)
    (warning,) = new.warnings
    assert warning.startswith("pipe was not refitted, and is broken on")


def test_the_command_shows_the_change_and_writes_only_when_asked(cli, rig, tmp_path):
    rows(1, lift=3).to_csv(tmp_path / "after.csv", index=False)
    command = ["refit", rig.path, "--data", tmp_path / "after.csv", "--law", "curve"]
    shown = cli(*command)
    assert ["rows", "broken", "100.0", "0.0", "%"] in [line.split() for line in shown.out.splitlines()]
    assert "Nothing was written" in shown.err
    document = json.loads(cli(*command, "-o", tmp_path / "new", "--format", "json").out)
    assert load_run(tmp_path / "new").metrics["refits"] == [document]
    assert "The test scores are from before that" in report(tmp_path / "new")
    assert "already holds a finished run" in cli(*command, "-o", tmp_path / "new").err
    for folder in (rig.path, rig.path / "inside", rig.path.parent):
        assert "would change the run" in cli(*command, "-o", folder, "--force").err


def test_bad_cells_and_logged_events_teach_nothing():
    labelled = SPEC + "label logged\nevent fault = logged == 1\n"
    run, table = train(parse_spec(labelled), rows(0).assign(logged=0)), rows(1, lift=3)
    table.loc[100:400, "head"] -= 1
    table.loc[[500, 600], "head"] = -999
    log = pd.DataFrame({"start": [table["time"][100]], "end": [table["time"][401]]})
    (change,) = refit(run, table, laws="curve", events=log).changes
    assert change.figure("constant").after == pytest.approx(63, abs=0.1)
    assert change.figure("limit").after < 0.6


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (rows(1, leak=0.5), "a leak or a bad meter may now pass"),
        (rows(1, lift=3.0 * (np.arange(800) >= 288)), "around 2025-02-04 00:00"),
        (rows(1, lift=np.random.default_rng(5).normal(0, 0.3, 800)), "times as wide"),
        (rows(1, 100), "100 rows show little"),
        (rows(1, swing=1), "a guess at other loads"),
        (rows(0, lift=3), "times that the run learned from"),
        (rows(1).assign(outlet=30.0), "outlet is stuck"),
        (rows(1, lift=50), "the old baseline stays for curve"),
    ],
)
def test_rows_that_make_a_poor_baseline_are_warned_of(rig, table, words):
    assert any(words in warning for warning in refit(rig, table).warnings)


def test_how_a_law_settles_and_whether_it_is_deaf_go_with_its_limits(rig):
    both = ("curve", "pipe")
    run = replace(rig, monitor=replace(rig.monitor, settling=dict.fromkeys(both, 3), deaf=both))
    renewed = refit(run, rows(1, lift=3), laws="curve").run.monitor
    assert (renewed.settling, renewed.deaf) == ({"pipe": 3}, ("pipe",))


def test_a_refitted_asset_is_new_no_longer(fleet):
    fresh = pd.concat([rows(1, lift=3).assign(pump=name) for name in "DE"])
    assert refit(fleet, fresh, assets="D").run.monitor.assets == tuple("ABCD")
    # The forecaster was not tried on it, so it must not start to alarm there.
    wary = replace(fleet, monitor=replace(fleet.monitor, local_forecasts=("fault",)))
    assert refit(wary, fresh, assets="D").run.monitor.assets == tuple("ABC")


def test_a_rule_is_refitted_only_by_name(rig):
    table = rows(1)
    table.loc[::50, ["flow", "outlet", "head"]] = 20, 20, 52
    assert refit(rig, table).run.monitor.limits["running"] == rig.monitor.limits["running"]
    result = refit(rig, table, laws=["running"])
    assert alarmed(rig, table) > alarmed(result.run, table) == 0
    assert any("slower to alarm" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("options", "count", "words"),
    [
        ({"laws": ["curv"]}, 100, "choose from 'curve'"),
        ({"assets": ["table"]}, 100, "no asset called 'table'"),
        ({}, 10, "nothing could be refitted"),
        ({"false_alarms_per_day": -1}, 100, "zero or more"),
    ],
)
def test_a_request_that_cannot_be_met_writes_nothing(rig, tmp_path, options, count, words):
    with pytest.raises(KitepriorError, match=words):
        refit(rig, rows(1, count), tmp_path / "new", **options)
    assert not any(tmp_path.iterdir())


def test_a_run_of_an_earlier_release_is_refused():
    folder = Path(__file__).parents[1] / "fixtures" / "run-v2-laws"
    with pytest.raises(KitepriorError, match="earlier release"):
        refit(folder / "run", folder / "rows.csv")


def test_one_asset_leaves_a_law_that_the_fleet_shares(fleet, tmp_path):
    result = refit(fleet, pumps(1, B=3), tmp_path / "new", assets=["B"])
    assert result.warnings == []
    later = pumps(2, A=3, B=3)
    old, new = (predict(run, later, details=True).set_index("series") for run in (fleet, tmp_path / "new"))
    assert new["alarm"].groupby("series").mean().tolist() == [1, 0, 0]
    columns = [name for name in new if name.startswith(("curve_", "pipe_"))]
    assert columns
    pd.testing.assert_frame_equal(new.loc[["A", "C"], columns], old.loc[["A", "C"], columns])
    assert "Refitted" in report(tmp_path / "new", later)

    again = refit(result.run, pumps(3, A=1, B=5, C=1))
    curves = [change for change in again.changes if change.law == "curve"]
    constants = {change.asset: change.figure("constant").after for change in curves}
    assert constants == pytest.approx({None: 61, "B": 65}, abs=0.05)
    # Limits from 25 days of pump time promise only one false alarm in as many, and these are 25 more.
    raised = np.diff(predict(again.run, pumps(4, A=1, B=5, C=1))["alarm"], prepend=0) > 0
    assert raised.sum() <= 2 * 25 * again.run.monitor.promised_per_day
    assert alarmed(again.run, pumps(4, A=1, B=5, C=1)) < 0.005
    assert len(again.run.metrics["refits"]) == 2


def test_changing_every_asset_on_the_rows_of_one_is_warned_of(fleet):
    (warning,) = refit(fleet, rows(1, lift=3).assign(pump="B")).warnings
    assert "changed for every asset" in warning
    with pytest.raises(KitepriorError, match="all assets share the limits of 'running'"):
        refit(fleet, pumps(1), laws=["running"], assets=["B"])


def test_a_curve_is_refitted_for_one_turbine_and_absent_ones_keep_theirs():
    plant = turbine_fleet(rows=2000, turbines=3, loss=0)
    run, table = train(plant.spec, plant.table), plant.table
    derated = table[table["turbine"] == "T2"].assign(power=lambda own: 0.85 * own["power"])
    for result in (refit(run, derated, assets=["T2"]), refit(run, derated)):
        (change,) = result.changes
        along = [figure for figure in change.figures if figure.name.startswith("expected at wind")]
        assert [figure.after / figure.before for figure in along] == pytest.approx([0.85] * 3, abs=0.02)
        old, new = (each.state.equations["output"].groups for each in (run, result.run))
        assert [old.nearest(name, None) == new.nearest(name, None) for name in ("T1", "T2", "T3")] == [
            1,
            0,
            1,
        ]
        assert alarmed(run, derated) > 0.5 > 0.01 > alarmed(result.run, derated)
    assert "stays for output of T1, output of T3" in result.warnings[0]


def test_a_mode_that_the_new_rows_lack_keeps_its_fit():
    modes = "var fast : status\nmodes speed {\n  high when fast\n  low otherwise\n}\n"
    spec = parse_spec(
        SPEC.replace("law curve: head = fit(flow^2)", f"{modes}law curve: head = fit(flow^2) per speed")
    )
    fast = np.arange(800) // 100 % 2
    run = train(spec, rows(0, lift=5 * fast).assign(fast=fast))
    result = refit(run, rows(1, lift=2).assign(fast=0), laws="curve")
    assert "stays for curve in mode high" in result.warnings[0]
    assert alarmed(result.run, rows(2, lift=2 + 3 * fast).assign(fast=fast)) == 0


def test_a_law_that_training_never_saw_apply_gets_its_first_baseline():
    run = train(parse_spec(SPEC.replace("fit(flow^2)", "fit(flow^2) when flow > 33 L/s")), rows(0, swing=1))
    result = refit(run, rows(1), laws="curve")
    constant = result.changes[0].figure("constant")
    assert (constant.before, constant.after) == (None, pytest.approx(60, abs=0.5))
    assert alarmed(result.run, rows(2)) == 0 < alarmed(result.run, rows(2, lift=-1))
    json.dumps(result.to_json(), allow_nan=False)


def test_the_forecaster_is_kept_and_its_praise_is_withdrawn(run, tmp_path):
    useful = {"leaking": {**run.metrics["verdict_details"]["leaking"], "verdict": "useful"}}
    praised = replace(run, metrics=run.metrics | {"verdict_details": useful})
    result = refit(praised, plants.table(seed=1), tmp_path / "new")
    assert contents(tmp_path / "new")["model.safetensors"] == contents(run.path)["model.safetensors"]
    assert result.run.monitor.thresholds == run.monitor.thresholds
    assert load_run(tmp_path / "new").metrics["verdicts"] == {"leaking": "unproven"}
