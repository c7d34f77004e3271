"""Rows are read and judged many at a time, and each gets what it would get alone."""

import numpy as np
import pandas as pd
import pytest

from kiteprior.language import parse_spec
from kiteprior.runs.prediction import predict
from kiteprior.runs.training import train
from kiteprior.streaming.watcher import Watcher

SPEC = """plant line
time stamp
series site
step 1 h
context 8 h
horizon 2 h
period daily = 24 h
var inlet, outlet, side, drawn : flow [L/s] range 0 .. 100
var pump : flow [L/s]
var heat : power [kW]
law pipe: inlet = outlet for 2 h
law branch: side = fit(mean(inlet, 5 h), daily) per series
law slow: drawn = fit(smooth(inlet, 9 h)) when pump > 1 L/s
law warm: heat = fit(pump)
rule shown: lag(missing(inlet), 2 h) == 0 or side > 0 for 3 h
"""


def site(number, rows, start=0):
    random = np.random.default_rng([number, rows])
    inlet = pd.Series(random.uniform(20, 40, rows))
    pump = random.uniform(5, 9, rows) * (np.arange(rows) % 16 < 12)
    switched = np.append(True, np.diff(pump == 0))
    columns = {
        "inlet": inlet,
        "outlet": inlet,
        "side": (1 + number / 10) * inlet.rolling(5, min_periods=1).mean(),
        "drawn": inlet.ewm(alpha=1 - np.exp(-1 / 9), adjust=False).mean(),
        "heat": 2 * pump + switched * random.normal(0, 1, rows),
    }
    noisy = {name: values + random.normal(0, 0.1, rows) for name, values in columns.items()}
    stamps = pd.date_range("2025-01-01", periods=start + rows, freq="h")[start:]
    return pd.DataFrame(noisy | {"pump": pump}).round(2).assign(stamp=stamps, site=f"s{number}")


@pytest.fixture(scope="module")
def run():
    return train(parse_spec(SPEC), pd.concat(site(number, 500) for number in range(3)))


def troubled(number):
    """Each starts at another time, and has its faults at other rows."""
    rows, at = site(number, 170 - 7 * number, start=7 * number), 11 * number
    rows.loc[at : at + 6, "outlet"] -= 4
    rows.loc[at + 20 : at + 90, "heat"] += 0.25
    rows.loc[at + 30, "inlet"] = np.nan
    rows.loc[at + 40, "side"] = 140
    rows.loc[at + 50 : at + 54, ["pump", "heat"]] = 20, 42
    rows.loc[at + 70 : at + 100, "drawn"] = 30
    return rows.drop(range(at + 60, at + 63))


def watched(run, batches):
    said = []
    watcher = Watcher(run, state=None, schedule=None, warn=said.append, details=True)
    return list(watcher.records(batches)), said


@pytest.mark.parametrize("size", [7, 60, 1000])
def test_series_that_are_judged_together_get_the_rows_of_predict(run, size):
    table = pd.concat(map(troubled, range(5))).sort_values("stamp", kind="stable")
    lines = table.to_csv(index=False).splitlines()
    records, said = watched(run, (lines[at : at + size] for at in range(0, len(lines), size)))
    expected = predict(run, table, details=True)
    texts = " ".join(expected["detail"] + expected["sensor_faults"])
    for words in ("rows ago", "drifting", "extrapolating", "not seen in training", "stuck", "should read"):
        assert words in texts
    assert run.monitor.usual["warm"].switching > 1 and not said
    found = pd.DataFrame(records).sort_values("series", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-9)


def test_records_come_in_the_order_of_their_lines(run):
    table = pd.concat(site(number, 20) for number in range(3)).sample(frac=1, random_state=0)
    table = table.sort_values("stamp", kind="stable")
    records, _ = watched(run, [table.to_csv(index=False).splitlines()])
    assert [record["series"] for record in records] == table["site"].tolist()
