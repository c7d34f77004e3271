import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kiteprior.data.grid.counters import Counter
from tests.live import streamed

NAN = np.nan


def added(totals, wraps=None):
    counter = Counter(wraps)
    return np.array(
        [NAN if np.isnan(total) else counter.add(step, total)[0] for step, total in enumerate(totals)]
    )


def table(totals):
    stamps = pd.date_range("2025-07-01", periods=len(totals), freq="h")
    rows = [f"{stamp},{total}" for stamp, total in zip(stamps, totals, strict=True) if total is not None]
    return "\n".join(["t,x", *rows])


@pytest.mark.parametrize("wraps", [None, 65536])
@pytest.mark.parametrize("start", [2, 20])
@pytest.mark.parametrize(
    "wrong",
    [
        [0],
        [0] * 30,
        [-999],
        [-999, -999, 0, 0],
        [39_990],
        [12_000, 12_000],
        [0, 12_000, 300, 25_000, 31_000],
        [12_000, 12_010, 12_040],
        [NAN, 0, NAN, 0, 0, NAN],
        [65_535],
        [65_535] * 5,
        [1e20, 0, 3.4e38],
    ],
)
def test_wrong_readings_cost_their_own_steps_and_the_next(wrong, start, wraps):
    totals = 40_000 + 30.0 * np.arange(60)
    totals[start : start + len(wrong)] = wrong
    expected = np.full(60, 30.0)
    expected[0] = expected[start : start + len(wrong) + 1] = NAN
    assert_array_equal(added(totals, wraps), expected)


@pytest.mark.parametrize(
    ("totals", "wraps", "expected"),
    [
        ([500, 500, 0, 0, 500, 520], None, [0, NAN, NAN, NAN, 20]),
        ([40_000, 0, 40_060, 40_090], 65536, [NAN, NAN, 30]),
        ([940, 970, 0, 30, 60], 1000, [30, 30, 30, 30]),
        ([950, 980, 10, 40], 1000, [30, 30, 30]),
        ([870, 900, 0, 0, 0, 0, 50, 80], 1000, [30, NAN, NAN, NAN, NAN, NAN, 30]),
        ([10, 20, 30, 0, 10, 20, 30, 40], None, [10, 10, NAN, 10, 10, 10, 10]),
        ([9000, 9010, 700, 710, 720, 730, 740], None, [10, NAN, NAN, NAN, 10, 10]),
        ([0, 1, 2, 3, 503, 1003, 1503], None, [1, 1, 1, NAN, 500, 500]),
        ([0, 0, 22, 44, 44], None, [0, 22, 22, 0]),
    ],
    ids=["idle", "early", "wrap-to-0", "wrap", "wrap-unseen", "reset", "new-meter", "burst", "from-0"],
)
def test_resets_wraps_and_changes_of_pace(totals, wraps, expected):
    assert_array_equal(added(totals, wraps)[1:], expected)


def test_a_daily_total_is_known_to_rest_at_zero():
    day = np.cumsum([0] * 6 + [5] * 12 + [0] * 6)
    assert_array_equal(added(np.tile(day, 5))[-24:], [NAN, *np.diff(day)])


@pytest.mark.parametrize("seed", range(5))
def test_an_honest_counter_loses_nothing(seed):
    random = np.random.default_rng(seed)
    rises = random.uniform(5, 40, 2000) * (random.random(2000) < 0.6)
    for wraps in (None, 1000):
        assert_allclose(added((300 + rises.cumsum()) % (wraps or np.inf), wraps)[1:], rises[1:], atol=1e-9)


def test_a_dip_is_a_warning_and_a_reset_a_note_and_both_name_their_time(plant, load):
    spec = plant(var="var x : volume [m3] counter")
    notes = {note.code: note for note in load(spec, table([400, 430, 0, 490, 520, 5, 35])).notes}
    dip, reset = notes["counter-glitch"], notes["counter-reset"]
    assert (dip.warning, dip.count, dip.column, reset.warning, reset.count) == (True, 1, "x", False, 1)
    assert "2025-07-01 02:00" in dip.message
    assert "2025-07-01 05:00" in reset.message


def test_a_dip_that_is_held_invents_nothing(plant, load):
    spec = plant(var="var x : volume [m3] counter", step="step 1 h hold 2 h")
    values = load(spec, table([400, 430, 0, None, "", 550, 580])).series[0].values
    assert_array_equal(values[:, 0], [NAN, 30, NAN, NAN, NAN, NAN, 30])


@pytest.mark.parametrize("seed", range(8))
def test_files_prefixes_and_restarted_streams_agree(plant, load, seed):
    random = np.random.default_rng(seed)
    wraps, hold = ["", "wraps 1000"][seed % 2], ["", "hold 2 h"][seed // 2 % 2]
    spec = plant(var=f"var x : volume [m3] counter {wraps}", step=f"step 1 h {hold}".strip())
    totals = (random.integers(0, 40, 80).cumsum() % 1000).tolist()
    for at in random.integers(1, 39, 14) * 2:
        totals[at : at + 2] = random.choice([0, 0, -999, 65535, 17, "", None], 2)
    text = table(totals)
    whole = load(spec, text).series[0].values
    blocks = streamed(spec, text.splitlines(), restart_every=1)
    assert_array_equal(np.concatenate([block.values for block in blocks]), whole)
    prefix = load(spec, table(totals[:40])).series[0].values
    assert_array_equal(prefix, whole[: len(prefix)])
