"""`limit`, `priority none`, `external` and a rule's `for`: what the engineer states stands."""

import numpy as np
import pandas as pd
import pytest

import kiteprior
from kiteprior.monitoring.sensitivity import sensitivities

HEAD = "plant p\ntime time\nstep 10 min\ncontext 2 h\nhorizon 30 min\n"
FLOWS = "var pumped, delivered, other : flow [L/s]\n"


def table(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"time": pd.date_range("2025-01-01", periods=rows, freq="10min"), **columns})


def flows(rows, seed=0, noise=0.02):
    rng = np.random.default_rng(seed)
    pumped = 10 + 4 * np.sin(np.arange(rows) / 20) + rng.normal(0, 0.2, rows)
    delivered, other = pumped + rng.normal(0, noise, (2, rows))
    return table(pumped=pumped, delivered=delivered, other=other)


def off(data, column, size, rows=slice(100, 199)):
    data = data.copy()
    data.loc[rows, column] += size
    return data


@pytest.fixture
def spec(tmp_path):
    def write(text):
        (path := tmp_path / "plant.prior").write_text(HEAD + text)
        return kiteprior.load_spec(path)

    return write


def cells(run):
    return {each.law: each.cells()[2:] for each in sensitivities(run.spec, run.state, run.monitor)}


def test_a_law_is_broken_past_its_limit_and_never_inside_it(spec):
    laws = "law leak: delivered = fit(pumped) limit 0.5 L/s\nlaw twin: other = pumped\n"
    run = kiteprior.train(spec(FLOWS + laws), flows(3000))
    inside = kiteprior.predict(run, off(flows(300, 1), "delivered", -0.4), details=True)
    assert not inside[["alarm", "drifting"]].any(axis=None)
    assert inside.leak_limit.tolist() == pytest.approx([0.5] * 300)
    past = kiteprior.predict(run, off(flows(300, 1), "delivered", -0.6))
    assert past.alarm[100:200].all()
    assert not past.alarm.drop(range(100, 203)).any()
    assert cells(run)["leak"] == ("0.5 L/s (stated)",) * 2
    assert any("leak would have raised no alarm" in each for each in run.monitor.description)


def test_extrapolation_does_not_widen_a_stated_limit(spec):
    run = kiteprior.train(spec(FLOWS + "law leak: delivered = fit(pumped) limit 0.5 L/s"), flows(3000))
    assert kiteprior.predict(run, off(off(flows(300, 1), "pumped", 20), "delivered", 19)).alarm[100:200].all()


def test_a_limit_that_history_passes_is_kept_and_its_alarms_are_counted(spec):
    history = flows(3000)
    for start in (500, 1500, 2500):
        history = off(history, "delivered", 1, slice(start, start + 9))
    run = kiteprior.train(spec(FLOWS + "law leak: delivered = pumped limit 0.5 L/s for 30 min"), history)
    assert any("raised 3 alarms" in each and "0.80%" in each for each in run.monitor.description)
    assert kiteprior.predict(run, history).alarm[500:504].tolist() == [0, 0, 1, 1]
    assert cells(run)["leak"][0] == "0.5 L/s (stated) for 30 min"


def test_a_limit_can_be_a_share_and_outlives_a_refit(spec):
    run = kiteprior.train(spec(FLOWS + "law leak: delivered = fit(pumped) limit 5 % of other"), flows(3000))
    refit = kiteprior.refit(run, off(flows(1000, 2, noise=0.05), "delivered", 2, slice(500, 504)))
    assert "leak would have raised 1 alarm" in refit.summary
    assert "0.50% of the rows" in refit.summary
    run, data = refit.run, off(flows(300, 1), "delivered", 0.5)
    data.loc[250, "other"] = np.nan
    rows = kiteprior.predict(run, data, details=True)
    np.testing.assert_allclose(rows.leak_limit, 0.05 * data.other)
    assert rows.alarm[rows.leak_residual.abs() > rows.leak_limit].all()
    assert rows.alarm[data.other < 8].any()
    assert not rows.alarm[data.other > 13].any()
    assert rows.unchecked[250] == 1


def test_a_temperature_limit_is_a_difference_and_is_never_deaf(spec):
    data = flows(1000).rename(columns={"pumped": "a", "delivered": "b"})
    run = kiteprior.train(spec("var a, b : temperature [degC]\nlaw same: a = b limit 900 degF"), data)
    rows = kiteprior.predict(run, data, details=True)
    assert rows.same_limit[0] == pytest.approx(500)
    assert set(rows.health) == {"ok"}


def test_check_holds_rows_to_the_stated_limit(spec):
    plant = spec(FLOWS + "conserve water {\ninflow pumped\noutflow delivered\nlimit 0.5 L/s\n}")
    data = off(off(flows(1000), "delivered", 0.4), "delivered", 0.6, slice(500, 504))
    (law,) = kiteprior.check(plant, data).constraints
    assert (law.tolerance, law.broken) == (pytest.approx(0.5), 5)


def test_priority_none_is_shown_and_raises_nothing(spec):
    heard = FLOWS + "law twin: other = pumped\n"
    silent = "law leak: delivered = pumped priority none\nrule low: delivered < 16 L/s priority none\n"
    run = kiteprior.train(spec(heard + silent), flows(3000))
    assert run.monitor.limits["twin"] == kiteprior.train(spec(heard), flows(3000)).monitor.limits["twin"]
    data = off(off(flows(900, 1), "delivered", 20), "delivered", 0.03, slice(300, None))
    rows = kiteprior.predict(run, data, details=True)
    assert not rows[["alarm", "law_broken", "drifting"]].any(axis=None)
    assert rows.leak_residual[150] == pytest.approx(20, abs=0.1)
    assert rows.low_residual[150] == 1
    assert cells(run)["leak"][0] == "none: it raises no alarm"
    assert set(kiteprior.predict(run, data.assign(other=np.nan)).health) == {"blind"}
    assert not kiteprior.predict(run, data.assign(delivered=np.nan)).unchecked.any()


def weather(rows, seed, colder=0.0):
    rng = np.random.default_rng(seed)
    outdoor = 10 + 3 * np.sin(np.arange(rows) / 20) + rng.normal(0, 0.2, rows) - colder
    inside = 20 + rng.normal(0, 0.2, rows)
    heat = inside - outdoor + 0.5 * np.minimum(outdoor, 0) ** 2 + rng.normal(0, 0.05, rows)
    return table(outdoor=outdoor, inside=inside, heat=heat)


@pytest.mark.parametrize("inputs", ["outdoor, inside", "inside - outdoor"])
def test_weather_that_training_never_saw_is_no_fault(spec, inputs):
    text = (
        "var outdoor : temperature [degC] external\nvar inside : temperature [degC]\nvar heat : power [kW]\n"
        f"law heating: heat = fit({inputs})\nlaw usual: outdoor = fit()\n"
    )
    run = kiteprior.train(spec(text), weather(3000, 0))
    cold = kiteprior.predict(run, weather(300, 1, colder=25), details=True)
    assert not cold[["alarm", "drifting"]].any(axis=None)
    assert "ok" not in set(cold.health)
    assert cold.heating_limit.isna().all()
    assert kiteprior.predict(run, off(weather(300, 1), "heat", 2)).alarm[100:200].all()
    assert kiteprior.predict(run, off(weather(300, 1), "inside", 30)).alarm[100:200].all()


def test_a_storm_is_no_sensor_fault_but_a_code_is(spec):
    history = flows(3000).assign(rain=np.random.default_rng(0).uniform(0, 0.1, 3000))
    text = FLOWS + "var rain : rain [mm] range 0 .. 500 external\nlaw twin: other = pumped\n"
    run = kiteprior.train(spec(text), history)
    data = history[:300].copy()
    data.loc[[50, 100, 150], "rain"] = 40, -9999, 600
    faults = kiteprior.predict(run, data).sensor_faults
    assert faults[[50, 100, 150]].tolist() == ["", "rain impossible", "rain impossible"]
    history.loc[700, "rain"] = 40
    assert kiteprior.train(spec(text), history).monitor.sensors["rain"].extent.high == 40


def test_the_for_of_a_rule_stands(spec):
    history = flows(3000)
    for start in range(200, 2800, 200):
        history = off(history, "delivered", 20, slice(start, start + 8))
    run = kiteprior.train(spec(FLOWS + "rule low: delivered < 16 L/s for 1 h"), history)
    assert kiteprior.predict(run, off(flows(300, 1), "delivered", 20)).alarm.idxmax() == 105
    assert cells(run)["low"][0] == "1 h (6 rows)"


def test_a_law_that_raises_no_alarm_covers_no_sensor(spec):
    plant = spec(FLOWS + "law twin: other = pumped\nlaw leak: delivered = pumped priority none")
    watched = {each.name: each.laws for each in kiteprior.coverage(plant).watches}
    assert watched == {"pumped": ("twin",), "other": ("twin",), "delivered": ()}


def test_an_event_with_priority_none_is_likely_and_never_an_alarm(spec):
    plant = spec(FLOWS + "event high = pumped > 13.5 L/s priority none\nperiod swing = 21 h")
    run = kiteprior.train(plant, flows(3000), false_alarms_per_day=10)
    rows = kiteprior.predict(run, flows(600, 1))
    assert rows.event_likely.any()
    assert not rows.alarm.any()
