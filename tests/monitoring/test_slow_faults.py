"""Drift, the smallest faults that `train` states, and fits outside their learned range."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from kiteprior import predict
from kiteprior.compiler.stretches import runs


def smallest(run, law):
    return next(each for each in run.metrics["smallest_faults"] if each["law"] == law)


@pytest.mark.parametrize(("shift", "direction"), [(0.05, "high"), (-0.05, "low")])
def test_half_a_spread_is_found_within_500_rows_and_clears(rig, run, shift, direction):
    for seed in range(1, 6):
        table = rig.table(seed=seed)
        table.loc[1000:1999, "head"] += shift
        rows = predict(run, table)
        first = rows["drifting"].argmax()
        assert 1000 < first < 1500
        assert rows["detail"][first].startswith(f"curve: drifting {direction}, head measured ")
        assert rows["drifting"][1500:2000].mean() > 0.9
        assert not rows["drifting"][2300:].any()
        assert rows["alarm"].mean() < 0.01


@pytest.mark.parametrize("autocorrelation", [0, 0.8, 0.97])
def test_healthy_rows_are_seldom_flagged(rig, autocorrelation):
    def table(seed):
        noise = np.random.default_rng(seed).normal(0, 0.1, 6000)
        rows = rig.table(6000, seed + 100)
        return rows.assign(outlet=rows["flow"] + lfilter([1], [1, -autocorrelation], noise))

    run = rig.train(table(0))
    assert np.mean([predict(run, table(seed))["drifting"].mean() for seed in (1, 2, 3)]) < 0.02


def test_a_sudden_fault_leaves_no_drift_behind(rig, run):
    table = rig.table(1000, seed=1)
    table.loc[200:599, "head"] -= 4
    rows = predict(run, table)
    ((first, cleared),) = runs(rows["alarm"].to_numpy() == 1)
    assert first == 200
    assert 602 <= cleared <= 605
    assert not rows["drifting"].any()


@pytest.mark.parametrize(("law", "sensor", "unit"), [("curve", "head", "m"), ("pipe", "outlet", "L/s")])
def test_the_stated_smallest_faults_are_seen_and_much_smaller_ones_are_not(rig, run, law, sensor, unit):
    stated = smallest(run, law)
    assert stated["unit"] == unit

    def shifted(size, rows, seed=1):
        table = rig.table(500, seed)
        table.loc[rows, sensor] += size
        return predict(run, table)

    assert shifted(1.5 * stated["sudden"], slice(100, 100))["alarm"][100]
    assert not shifted(0.5 * stated["sudden"], slice(100, 100))["alarm"].any()
    assert (
        sum(shifted(stated["lasting"], slice(0, 499), seed)["drifting"].any() for seed in range(1, 11)) >= 9
    )
    assert not shifted(0.3 * stated["lasting"], slice(0, 499))["drifting"].any()


@pytest.mark.parametrize("unlogged", [0, 1.5])
def test_labels_for_one_fault_do_not_blunt_another_law(rig, unlogged):
    table = rig.table()
    leaking = (table.index % 300).isin(range(100, 130))
    table["outlet"] -= 10 * leaking
    table.loc[1150:1250, "head"] -= unlogged
    without, labelled = (
        smallest(rig.train(rows), "curve") for rows in (table, table.assign(fault=1 * leaking))
    )
    for size in ("sudden", "lasting"):
        assert labelled[size] == pytest.approx(without[size], rel=0.05)
    assert labelled["sudden"] < 0.6


def summer(rig):
    """The flow climbs far past all that was learned, where the true curve is 20% flatter."""
    row = np.arange(600)
    flow = 30 + row / 25 + np.random.default_rng(0).normal(0, 0.3, 600)
    table = rig.table(600, seed=1, flow=flow)
    return table.assign(head=table["head"] + 0.004 * np.maximum(flow**2 - 40**2, 0))


def test_a_new_season_is_said_and_raises_no_alarm(rig, run):
    rows = predict(run, summer(rig), details=True)
    assert set(rows["detail"][:150]) == {""}
    assert set(rows["detail"][350:]) == {"curve is extrapolating: flow^2 is outside its learned range"}
    assert not rows[["alarm", "drifting"]].any(axis=None)
    assert rows["curve_limit"][599] > rows["curve_residual"][599] > 5 * rows["curve_limit"][0]
    assert set(rows["health"][450:]) == {"partial"}


@pytest.mark.parametrize("gain", [0.5, 1.5, 10])
def test_a_fault_that_drives_an_input_out_of_range_still_alarms(rig, run, gain):
    table = rig.table(400, seed=1)
    table.loc[100:, ["flow", "outlet"]] *= gain
    rows = predict(run, table)
    assert rows["cause"][100:].str.startswith("curve broken").all()
    assert rows["detail"].str.contains(r"\(\w+\) - the pump stays on its curve; curve is extrapolating").any()


def test_a_law_that_also_led_a_joint_alarm_leaves_no_drift_behind(rig, run):
    table = rig.table(1000, seed=1)
    table.loc[100, ["head", "outlet"]] = 60 - 0.02 * table["flow"][100] ** 2 + 0.35, table["flow"][100] + 0.3
    table.loc[200:599, "head"] -= 4
    joint = replace(run.monitor.joint, limits=(3.5,), calm=3.0)
    rows = predict(replace(run, monitor=replace(run.monitor, joint=joint)), table)
    assert rows["cause"][100].startswith("curve broken when judged with the others")
    assert rows["alarm"][200:600].all() and not rows["drifting"].any()
