"""The limits keep their budget on new rows, and faults that nobody logged do not blunt them."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from kiteprior import parse_spec, predict, train
from kiteprior.compiler.stretches import runs

DAY = 144
PIPE = "var a, b : flow [L/s]\nlaw pipe: b = fit(a)"
TURBINE = """var wind : speed [m/s]
var power : power [kW]
law output: power >= curve(wind rising) within 100 kW for 30 min"""


def spec(text):
    return parse_spec(f"plant p\ntime time\nstep 10 min\ncontext 2 h\nhorizon 30 min\n{text}\n")


def table(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(time=pd.date_range("2025-01-01", periods=len(frame), freq="10min"))


def alarms(run, rows):
    return runs(predict(run, rows)["alarm"].to_numpy() == 1)[:, 0].tolist()


def pipe(days, seed):
    rng = np.random.default_rng(seed)
    flow = 30 + 5 * np.sin(np.arange(days * DAY) / 23) + rng.normal(0, 1, days * DAY)
    return table(a=flow, b=flow + rng.normal(0, 0.1, len(flow)))


def turbine(days, seed):
    rng = np.random.default_rng(seed)
    wind = np.abs(8 + lfilter([1], [1, -0.99], rng.normal(0, 0.5, days * DAY)))
    return table(wind=wind, power=3600 * np.minimum(wind / 12, 1) ** 3 + rng.normal(0, 30, len(wind)))


@pytest.mark.parametrize(("laws", "freedom", "memory"), [(1, 3, 0), (100, 3, 0), (100, 5, 0), (20, 4, 0.9)])
def test_the_budget_holds_however_many_laws_and_whatever_their_tails(laws, freedom, memory):
    def rows(days, seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(50, 5, days * DAY)
        noise = lfilter([0.1], [1, -memory], rng.standard_t(freedom, (laws, len(x))))
        return table(x=x, **{f"y{number}": x + own for number, own in enumerate(noise)})

    lines = [f"var y{number} : signal\nlaw l{number}: y{number} = x" for number in range(laws)]
    run = train(spec("\n".join(["var x : signal", *lines])), rows(60, 0))
    later = rows(120, 1)
    assert len(alarms(run, later)) <= 2 * 120 / 30
    later.loc[1000:1100, "y0"] += 3
    assert predict(run, later[900:1200])["alarm"][150:200].all()


def test_a_machine_that_settles_after_each_start_is_quiet_and_keen_in_between():
    def rows(days, seed):
        rng = np.random.default_rng(seed)
        on = np.cumsum(rng.random(days * DAY) < 1 / 60) % 2
        flow, transient = on * rng.normal(30, 2, len(on)), lfilter([-25, 25], [1, -0.55], on)
        return table(
            a=flow, b=flow + transient * rng.uniform(0.7, 1.3, len(on)) + rng.normal(0, 0.1, len(on))
        )

    run, later = train(spec(PIPE), rows(90, 0)), rows(90, 1)
    assert len(alarms(run, later)) <= 2 * 90 / 30
    steady = int(np.flatnonzero((later["a"] > 0).rolling(30).min() == 1)[0])
    later.loc[steady, "b"] -= 2
    assert steady in alarms(run, later)


@pytest.mark.parametrize(("starts", "length"), [((2000, 6000, 9000, 12000), 4), ((4000,), 3000)])
def test_leaks_that_nobody_logged_blunt_nothing_and_are_listed(starts, length):
    past, later = pipe(120, 0), pipe(10, 1)
    clean = train(spec(PIPE), past)
    for start in starts:
        past.loc[start : start + length - 1, "b"] -= 5
    run = train(spec(PIPE), past)
    assert run.metrics["smallest_faults"][0]["sudden"] == pytest.approx(
        clean.metrics["smallest_faults"][0]["sudden"], rel=0.1
    )
    (listed,) = (line for line in run.monitor.description if "looked faulty" in line)
    assert all(f"{past['time'][start]:%Y-%m-%d}" in listed for start in starts)
    leaks = list(range(100, 1100, 100))
    later.loc[leaks, "b"] -= 1
    assert alarms(run, later) == leaks


def test_a_leak_that_grows_and_keeps_coming_back_blunts_nothing():
    past, later = pipe(40, 0), pipe(2, 1)
    for start in range(200, len(past) - 100, 300):
        past.loc[start : start + 29, "b"] -= np.linspace(0.3, 1.4, 30)
    later.loc[100:110, "b"] -= 0.9
    assert alarms(train(spec(PIPE), past), later) == [100]


def test_a_turbine_that_often_stood_still_alarms_when_it_stands_still():
    past, later, rng = turbine(120, 0), turbine(20, 1), np.random.default_rng(2)
    for start in range(300, len(past), 600):
        past.loc[start : start + rng.integers(6, 72), "power"] = 0
    run = train(spec(TURBINE), past)
    assert run.metrics["smallest_faults"][0]["sudden"] < 300
    stop = int(np.flatnonzero(later["power"].rolling(12).min() > 1000)[0]) - 11
    later.loc[stop : stop + 11, "power"] = 0
    assert alarms(run, later) == [stop + 2]


def test_a_law_that_cannot_trip_is_named_and_does_not_count_as_checked():
    run = train(spec(f"{PIPE} within 100 L/s"), pipe(40, 0))
    assert any("unable to alarm: pipe" in line for line in run.monitor.description)
    assert set(predict(run, pipe(1, 1))["health"]) == {"blind"}


@pytest.mark.parametrize(
    ("days", "promise"), [(10, "no better than one false alarm in 10 d"), (40, "in 30 d.")]
)
def test_train_says_what_the_history_can_promise(days, promise):
    assert promise in train(spec(PIPE), pipe(days, 0)).monitor.description[0]


def test_with_no_forecast_the_newest_rows_teach_only_after_they_were_scored():
    past = pipe(50, 0)
    past.loc[42 * DAY :, "b"] += np.random.default_rng(1).normal(0, 0.3, 8 * DAY)
    run, held_back = train(spec(PIPE), past), train(spec(PIPE), past, split="60/20/20")
    assert run.metrics["test"] == held_back.metrics["test"]
    assert run.metrics["test"]["alarms"]["false_alarms_per_30_days"] > 30
    assert len(alarms(run, past)) <= 2 < len(alarms(held_back, past))


def test_the_scorecard_comes_first_and_the_tables_on_request(cli, tmp_path):
    (tmp_path / "p.prior").write_text(next(iter(spec(f"var c : signal\n{PIPE}").sources.values())))
    pipe(40, 0).assign(c=1.5).to_csv(tmp_path / "rows.csv", index=False)
    command = (
        "train",
        tmp_path / "p.prior",
        "--data",
        tmp_path / "rows.csv",
        "-o",
        tmp_path / "run",
        "--force",
    )
    lines = cli(*command).out.splitlines()
    assert lines[0].startswith("Alarms: 0 raised on the test part") and "0.0% of the healthy time" in lines[0]
    assert lines[1:3] == ["False alarms to expect: one in 30 d.", "Not watched: c, which no law checks."]
    assert "smallest sudden fault" not in "".join(lines)
    assert "smallest sudden fault" in cli(*command, "--tables").out
    assert (
        cli("evaluate", tmp_path / "run", "--data", tmp_path / "rows.csv").out.splitlines()[1:3] == lines[1:3]
    )
