"""A fleet of inverters under one irradiance sensor."""

import numpy as np
import pandas as pd
import pytest

from kiteprior import parse_spec, predict, train, watch

SPEC = """plant solar
time time
series inverter
step 10 min
context 2 h
horizon 1 h
var sun : irradiance [W/m2] shared
var power : power [kW]
law output: power = fit(sun) per series
"""
ROWS, FAULT = 800, range(740, 770)


def table(dead=(), ailing=()):
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    sun, times = 600 + 300 * np.sin(row / 20), pd.date_range("2025-06-01", periods=ROWS, freq="10min")
    columns = {"time": times, "sun": np.where(np.isin(row, dead), 0.6 * sun, sun)}
    parts = [
        pd.DataFrame(columns | {"inverter": name, "power": size * sun + rng.normal(0, 0.5, ROWS)})
        for name, size in zip("dcbae", (0.1, 0.11, 0.09, 0.1, 0.12), strict=True)
    ]
    parts[1].loc[list(ailing), "power"] *= 0.7
    return pd.concat(parts).sort_index(kind="stable")


@pytest.fixture(scope="module")
def run():
    return train(parse_spec(SPEC), table())


def test_a_failed_shared_sensor_is_one_alarm_and_leaves_the_others_unchecked(run):
    rows = predict(run, table(dead=FAULT))
    assert set(rows.loc[rows["alarm"] == 1, "series"]) == {"a"}
    assert not rows["drifting"].any()
    during = rows[(rows.index % ROWS).isin(FAULT)]
    assert set(during["suspects"].str[:3]) == {"sun"}
    others = during[during["series"] != "a"]
    assert set(others["health"]) == {"blind"}
    assert others["detail"].str.endswith("which share sun, so it is reported on a alone").all()


def test_the_others_clear_the_shared_sensor_when_one_inverter_fails(run):
    rows = predict(run, table(ailing=FAULT))
    alarmed = rows[rows["alarm"] == 1]
    assert (set(alarmed["series"]), set(alarmed["suspects"].str[:5])) == ({"c"}, {"power"})


def test_watch_agrees(run):
    part = table(dead=FAULT).loc[730:755]
    live = pd.DataFrame(watch(run, part.to_csv(index=False).splitlines()))
    live, expected = (
        each.sort_values(["series", "time"], ignore_index=True) for each in (live, predict(run, part))
    )
    pd.testing.assert_frame_equal(live, expected, check_dtype=False)
