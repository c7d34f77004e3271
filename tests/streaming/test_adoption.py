"""A new run takes over the state of the one before it."""

import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kiteprior.errors import FolderError
from kiteprior.language import parse_spec
from kiteprior.runs.prediction import predict
from kiteprior.runs.training import train
from kiteprior.streaming.watcher import Watcher

SPEC = """plant line
time stamp
series site
step 1 h
context 16 h
horizon 4 h
label fault
event trouble = fault == 1
var inlet, outlet, side : flow [L/s]
var meter : volume [m3] counter
law pipe: inlet = outlet
law branch: side = fit(smooth(inlet, 300 h))
"""
QUICK = {"pretrain": {"steps": 2}, "finetune": {"steps": 4}}


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    inlet, fault = random.uniform(20, 40, rows), np.arange(rows) % 70 >= 62
    columns = {
        "stamp": pd.date_range("2025-01-01", periods=rows, freq="h"),
        "site": "a",
        "inlet": inlet,
        "outlet": inlet + random.normal(0, 0.1, rows) - 5 * fault,
        "side": random.normal(10, 0.1, rows),
        "meter": np.cumsum(3.6 * inlet),
        "spare": inlet + random.normal(0, 0.1, rows),
        "fault": fault.astype(int),
    }
    return pd.DataFrame(columns).round({name: 2 for name in columns if name != "stamp"})


def monitor(text=SPEC, seed=0):
    rows = table(700, seed)
    return train(parse_spec(text), rows.assign(outlet=rows["outlet"] + 5 * rows.pop("fault")))


@pytest.fixture(scope="module")
def first():
    return monitor()


def watched(run, rows, state, said=None, **options):
    warn = pytest.fail if said is None else said.append
    watcher = Watcher(run, state=state, schedule=None, warn=warn, details=True, **options)
    return watcher.records([rows.to_csv(index=False).splitlines()])


def assert_as_predicted(records, run, rows, start):
    expected = predict(run, rows, details=True)[start:].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.DataFrame(records), expected, check_dtype=False, atol=1e-5)


def test_a_forecaster_with_other_laws_and_a_longer_context_is_warm_at_once(first, state):
    text = SPEC.replace("context 16", "context 48") + "law metered: meter = fit(mean(inlet, 3 h))\n"
    second, rows = train(parse_spec(text), table(500), config=QUICK, baselines=False), table(360, 1)
    list(watched(first, rows[:345], state))
    records = list(watched(second, rows[345:], state, adopt=True))
    assert records[0]["law_broken"] == 1
    assert_as_predicted(records, second, rows, 345)


def test_variables_may_be_renamed_reordered_and_added_and_old_rows_may_come_again(first, state):
    text = SPEC.replace(
        "var inlet, outlet, side :", 'var out : flow [L/s] from "outlet"\nvar spare, side, inlet :'
    )
    second, rows, said = (
        monitor(text.replace("= outlet", "= out") + "law twin: spare = inlet\n"),
        table(60, 1),
        [],
    )
    list(watched(first, rows[:40], state))
    records = list(watched(second, rows, state, said, adopt=True))
    assert [text.split(":")[0] for text in said] == [
        "the earlier run did not read spare as the new one does",
        "passed over 40 row(s) from before the restart",
    ]
    assert_as_predicted(records, second, rows, 40)


def test_a_slow_drift_is_not_forgotten_where_its_law_is_unchanged(first, state):
    second, rows = monitor(SPEC + "law metered: meter = fit(inlet)\n"), table(420, 1)
    rows["outlet"] += 5 * rows.pop("fault") + 0.1
    rows.loc[130:, "outlet"] = np.nan
    list(watched(first, rows[:400], state))
    records = list(watched(second, rows[400:], state, adopt=True))
    assert all(record["detail"].startswith("pipe: drifting") for record in records)


def test_lines_that_the_first_run_had_not_answered_are_answered_by_the_second(first, state):
    second, rows = monitor(seed=2), table(50, 1)
    list(watched(first, rows[:30], state))
    assert len(list(islice(watched(first, rows[30:40], state), 3))) == 3
    assert_as_predicted(list(watched(second, rows[40:], state, adopt=True)), second, rows, 30)


def test_another_step_keeps_only_the_place_in_time(first, state):
    second, rows, said = monitor(SPEC.replace("step 1 h", "step 2 h")), table(61, 1), []
    list(watched(first, rows[:41], state))
    records = list(watched(second, rows[::2], state, said, adopt=True))
    assert [record["time"] for record in records] == rows["stamp"][42::2].tolist()
    assert "another step" in said[0]


def test_another_series_column_starts_afresh(first, state):
    second, rows, said = monitor(SPEC.replace("series site\n", "")), table(20, 1), []
    list(watched(first, rows[:10], state))
    assert_as_predicted(list(watched(second, rows, state, said, adopt=True)), second, rows, 0)
    assert "starts afresh" in said[0]


def test_a_state_that_names_no_variables_is_refused_and_kept(first, state):
    old = Path(__file__).parents[1] / "fixtures" / "watch-state-v1.npz"
    shutil.copy(old, state)
    with pytest.raises(FolderError, match="did not record its variables"):
        watched(first, table(1), state, adopt=True)
    assert state.read_bytes() == old.read_bytes()
