import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kiteprior import check, load_spec, parse_spec, predict, train
from kiteprior.compiler.stretches import runs

WALKTHROUGH = Path(__file__).parents[2] / "examples" / "walkthrough"
GARBAGE = [0, -999, 32767, 1e20]


def limits(run):
    """In each law's own unit."""
    return {law["law"]: [law["sudden"], law["lasting"]] for law in run.metrics["smallest_faults"]}


def assert_as_keen(run, clean, rel=0.1):
    for name, sizes in limits(clean).items():
        assert limits(run)[name] == pytest.approx(sizes, rel=rel), name


@pytest.mark.parametrize("value", [*GARBAGE, 3.4e38, 4095, -1e6])
@pytest.mark.parametrize("sensor", ["flow", "head"])
def test_one_bad_cell_changes_nothing_and_is_named(rig, run, sensor, value):
    table = rig.table()
    table.loc[300, sensor] = value
    spoiled = rig.train(table)
    assert_as_keen(spoiled, run, rel=0.02)
    assert spoiled.state.scalers[sensor].spread == pytest.approx(run.state.scalers[sensor].spread, rel=0.01)
    when = "2025-03-06 03:00:00"
    assert spoiled.metrics["set_aside"] == [
        {"variable": sensor, "series": "table 1", "from": when, "to": when}
    ]
    (finding,) = check(rig.spec, table).findings
    assert (finding.subject, finding.rows[0].time) == (sensor, when)


@pytest.mark.parametrize("value", [-9999, 4e6])
def test_a_code_that_lasts_for_days_teaches_nothing(rig, run, value):
    table = rig.table()
    table.loc[300:700, "flow"] = value
    spoiled = rig.train(table)
    assert_as_keen(spoiled, run)
    assert spoiled.state.scalers["flow"].spread == pytest.approx(run.state.scalers["flow"].spread, rel=0.05)


def test_a_reading_just_outside_its_range_teaches_nothing(rig):
    blank, high = rig.table(), rig.table()
    blank.loc[300, "head"], high.loc[300, "head"] = np.nan, 80.5
    blank, high = rig.train(blank), rig.train(high)
    assert (high.state.equations, high.state.scalers) == (blank.state.equations, blank.state.scalers)
    assert high.monitor.limits == blank.monitor.limits


def test_garbage_in_one_cell_of_a_hundred(rig, run):
    table, rng = rig.table(), np.random.default_rng(1)
    cells = table.iloc[:, 1:]
    table.iloc[:, 1:] = cells.mask(rng.random(cells.shape) < 0.01, rng.choice(GARBAGE, cells.shape))
    assert_as_keen(rig.train(table), run)


def test_wild_inputs_that_no_screen_could_catch_do_not_bend_a_fit(rig):
    table = rig.table()
    table.loc[::40, "flow"] = np.random.default_rng(0).uniform(6, 70, 75)
    fit = rig.train(table).state.equations["curve"]
    assert fit.coefficients == pytest.approx([60, -0.02e6], rel=0.005)
    assert fit.spread == pytest.approx(0.1, rel=0.15)


def test_a_zero_on_a_pump_that_also_stops_is_blamed_on_the_reading(rig):
    row = np.arange(3000)
    table = rig.table(flow=np.where(row % 100 < 60, 30 + 8 * np.sin(row / 15), 0))
    clean = rig.train(table)
    table.loc[row % 200 == 30, "flow"] = 0
    assert_as_keen(rig.train(table), clean)
    report = check(rig.spec, table)
    assert [(each.code, each.subject, each.count) for each in report.findings] == [
        ("gross-reading", "flow", 15)
    ]


def test_clean_data_has_nothing_set_aside(run):
    assert run.metrics["set_aside"] == []
    assert not {"set-aside", "outliers"} & {note["code"] for note in run.metrics["notes"]}


@pytest.mark.parametrize("tails", ["student", "mixture", "switching"])
def test_honest_heavy_tails_keep_within_the_false_alarm_budget(rig, tails):
    def table(seed):
        rng, rows = np.random.default_rng(seed), 10_000
        extra = {
            "student": 0.1 * rng.standard_t(3, rows),
            "mixture": rng.normal(0, 2, rows) * (rng.random(rows) < 0.03),
            "switching": 5.0 * (np.arange(rows) % 97 == 0),
        }[tails]
        rows = rig.table(rows, seed)
        return rows.assign(outlet=rows["outlet"] + extra)

    alarms = runs(predict(rig.train(table(0)), table(1))["alarm"].to_numpy() == 1)
    assert len(alarms) <= 10_000 / 96 / 30


def test_a_pump_that_seldom_runs_is_not_garbage():
    spec = parse_spec(
        "plant p\nstep 1 h\ncontext 4 h\nhorizon 2 h\nvar a, b : flow [L/s]\nlaw same: b = fit(a)\n"
    )
    rng = np.random.default_rng(0)
    flow = rng.normal(0, 0.01, 3000) + rng.normal(50, 2, 3000) * (np.arange(3000) % 80 == 0)
    run = train(spec, pd.DataFrame({"a": flow, "b": 2 * flow + rng.normal(0, 0.02, 3000)}))
    assert run.metrics["set_aside"] == []
    assert run.state.equations["same"].coefficients[1] == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize(("line", "field", "value"), [(205, 5, "0"), (205, 1, "-9999"), (85, 4, "-9999")])
def test_the_walkthrough_with_one_bad_cell(cli, tmp_path, line, field, value):
    spec, export = WALKTHROUGH / "tower.prior", WALKTHROUGH / "export.csv"
    lines = export.read_text(encoding="utf-8").splitlines()
    cells = lines[line - 1].split(";")
    cells[field] = value
    lines[line - 1] = ";".join(cells)
    (tmp_path / "export.csv").write_text("\n".join(lines), encoding="utf-8")
    outcome = cli("train", spec, "--data", tmp_path / "export.csv", "-o", tmp_path / "run")
    day, month, year, time = re.split(r"[. ]", cells[0])
    assert re.search(f"^warning: .*{year}-{month}-{day} {time}", outcome.err, re.MULTILINE)
    expected = predict(train(load_spec(spec), export), export)
    assert predict(tmp_path / "run", export)["cause"].equals(expected["cause"])
    assert json.loads((tmp_path / "run" / "metrics.json").read_bytes())["test"]["alarms"]["alarms"] == 3


def test_check_names_the_line_of_a_gross_reading(rig, tmp_path):
    table = rig.table()
    table.loc[300, "flow"] = 65535
    table.to_csv(tmp_path / "rig.csv", index=False)
    (finding,) = check(rig.spec, tmp_path / "rig.csv").findings
    assert f"'flow' has 1 impossible reading ({tmp_path / 'rig.csv'} line 302)" in finding.message
    assert finding.hint.endswith("add `missing 65535`")


def test_a_balance_that_closes_worse_at_each_start_stays_keen_in_between(rig):
    row, rng = np.arange(3000), np.random.default_rng(0)
    table = rig.table(flow=np.where(row % 40 < 20, rng.normal(30, 1, 3000), 0))
    table["outlet"] += (row % 20 == 0) * rng.uniform(-10, 10, 3000)
    run = rig.train(table)
    table.loc[2810, "outlet"] -= 1
    assert runs(predict(run, table)["alarm"].to_numpy() == 1)[:, 0].tolist() == [2810]
    assert run.metrics["smallest_faults"][1]["at_switching"] > 10
