"""Averaging, joining, sharing and leaving out. A live feed must give the same."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kiteprior.compiler.events import event_matrix
from kiteprior.data import limits
from kiteprior.data.clock import times
from kiteprior.data.loading import Selection, load_dataset
from kiteprior.data.splits.choice import choose_split
from kiteprior.drafting.draft import draft_spec
from kiteprior.errors import ConfigError, DataError
from kiteprior.language import parse_spec
from tests.live import streamed

NAN = np.nan
Y = "var y : flow [L/s]"
MAST = ("series site", "var wind : speed [m/s] shared")


def table(header, every, *rows, start="2025-01-01"):
    stamps = pd.date_range(start, periods=len(rows), freq=every)
    return "\n".join([header, *(f"{stamp},{row}" for stamp, row in zip(stamps, rows, strict=True))])


def columns(dataset):
    return {series.name: np.nan_to_num(series.values.T, nan=-1).tolist() for series in dataset.series}


def assert_streams_alike(spec, text, dataset, restart_every=3):
    blocks = streamed(spec, text.splitlines(), restart_every)
    assert {block.name for block in blocks} == {series.name for series in dataset.series}
    for series in dataset.series:
        own = [block for block in blocks if block.name == series.name]
        assert [time for block in own for time in times(block)] == list(times(series))
        for part in ("values", "labels", "observed"):
            assert_array_equal(np.concatenate([getattr(block, part) for block in own]), getattr(series, part))


@pytest.fixture
def both(load):
    def read(spec, text):
        dataset = load(spec, text)
        assert_streams_alike(spec, text, dataset)
        return dataset

    return read


def test_each_kind_of_column_is_combined_as_suits_it(plant, both):
    spec = plant(
        "var on : status", "var n : volume [m3] counter", "var wind : direction [deg]", "label y",
        step="step 1 h average", var="var x : level [m] range 0 .. 50",
    )  # fmt: skip
    rows = [
        "1,1,100,10,0",
        "2,1,101,350,1",
        "4,0,103,20,0",
        "-9999,0,104,340,0",
        "8,1,107,350,0",
        "5,1,108,0,0",
    ]
    (series,) = both(spec, table("t,x,on,n,wind,y", "30min", *rows)).series
    assert list(times(series).strftime("%H:%M")) == ["00:00", "01:00", "02:00", "03:00"]
    assert_allclose(series.values.T, [[1, 3, 8, 5], [1, 0, 1, 1], [NAN, 3, 4, 1], [10, 5, 345, 0]])
    assert series.labels[:, 0].tolist() == [0, 1, 0, 0]


def test_a_mean_uses_no_row_after_its_stamp(plant, load):
    spec, text = (
        plant(step="step 1 h average"),
        "t,x\n2025-01-01 00:20,1\n2025-01-01 01:00,3\n2025-01-01 01:00:01,{}\n",
    )
    assert [columns(load(spec, text.format(later)))["data"][0] for later in (5, 99)] == [[2, 5], [2, 99]]


def test_a_daily_mean_ends_at_local_midnight(plant, both):
    spec = parse_spec(
        'plant p\ntime t zone "Europe/Berlin"\nstep 1 d average\ncontext 2 d\nhorizon 1 d\nvar x : signal'
    )
    stamps = pd.date_range("2025-10-25 01:00", "2025-10-28", freq="h", tz="Europe/Berlin")
    text = "t,x\n" + "".join(f"{stamp:%F %R},{(stamp - pd.Timedelta('1h')).day}\n" for stamp in stamps)
    (series,) = both(spec, text).series
    assert (series.values[:, 0].tolist(), list(times(series).strftime("%d %H"))) == (
        [25, 26, 27],
        ["26 00", "27 00", "28 00"],
    )


def test_a_balance_of_means_still_closes(plant):
    from kiteprior.checking.agreement import check

    minutes = np.arange(3000)
    inflow, outflow = 2 + np.sin(minutes / 40), 2 + np.cos(minutes / 23)
    rows = {"t": pd.date_range("2025-01-01", periods=3000, freq="min"), "q": inflow, "n": outflow.cumsum()}
    lines = [
        "var q : flow [m3/min]",
        "var n : volume [m3] counter",
        "conserve w {\ninflow q\noutflow n\nstorage 1 m2 * x\n}",
    ]
    report = check(
        plant(*lines, step="step 10 min average"), pd.DataFrame(rows | {"x": (inflow - outflow).cumsum()})
    )
    assert report.constraints[0].rms < 0.05


def test_files_of_different_variables_are_joined_even_at_different_rates(plant, write):
    files = [
        write(table("t,x", "1h", 1, 2, 3), "slow.csv"),
        write(table("When,y", "30min", 1, 2, 4, 6, 8), "fast.csv"),
    ]
    assert columns(load_dataset(plant(Y, step="step 1 h average"), files)) == {"slow": [[1, 2, 3], [1, 3, 7]]}
    held = load_dataset(plant(Y, step="step 30 min hold 30 min"), files)
    assert columns(held) == {"slow": [[1, 1, 2, 2, 3], [1, 2, 4, 6, 8]]}
    assert "joined on time" in held.notes[0].message


def test_a_slower_file_is_a_warning_that_names_the_hold_and_init_adds_it(plant, write):
    files = [
        write(table("t,x", "10min", *range(1, 80)), "a.csv"),
        write(table("When,y", "1h", *range(13, 0, -1)), "b.csv"),
    ]
    assert any(
        "`hold 50 min`" in note.message for note in load_dataset(plant(Y, step="step 10 min"), files).notes
    )
    spec = draft_spec(files).spec
    assert ([one.name for one in spec.variables], spec.step, spec.hold) == (["x", "y"], 600, 5)


def test_each_asset_joins_its_own_files_month_by_month(plant, write, tmp_path):
    for asset, base in (("north", 0), ("south", 10)):
        write(table("t,x", "1h", base + 1, base + 2), f"{asset}/x1.csv")
        write(table("t,x", "1h", base + 3, start="2025-01-01 02:00"), f"{asset}/x2.csv")
        write(table("t,tag,value", "1h", *(f"y,{base + y}" for y in (5, 6, 7))), f"{asset}/y.csv")
    assert list(columns(load_dataset(plant(Y), tmp_path)).values()) == [
        [[1, 2, 3], [5, 6, 7]],
        [[11, 12, 13], [15, 16, 17]],
    ]


def test_labels_may_have_a_file_of_their_own(plant, write):
    files = [write(table("t,x", "1h", 1, 2), "a.csv"), write(table("t,y", "1h", 0, 1), "b.csv")]
    (series,) = load_dataset(plant("label y"), files).series
    assert series.labels[:, 0].tolist() == [0, 1]


def test_files_that_cannot_be_joined_say_why(plant, write):
    first = write(table("t,x", "1h", 1, 2), "a.csv")
    with pytest.raises(DataError, match=r"(?s)a.csv has no column 'y'.*times overlap"):
        load_dataset(plant(Y), [first, write(table("t,y", "1h", 1, start="2026-01-01"), "b.csv")])
    with pytest.raises(DataError, match="some give times with a UTC offset"):
        load_dataset(plant(Y), [first, write("t,y\n2025-01-01T00:00Z,1\n", "b.csv")])


def test_a_shared_file_reaches_every_series(plant, write):
    mast = write(table("t,wind", "30min", 7, 8, 10, 11, 13, 14, 15), "mast.csv")
    farm = write("t,site,x\n2025-01-01 00:00,a,1\n2025-01-01 01:00,a,2\n2025-01-01 01:00,b,3\n", "farm.csv")
    dataset = load_dataset(plant(*MAST, step="step 1 h average"), [mast, farm])
    assert columns(dataset) == {"a": [[1, 2], [7, 9]], "b": [[3], [9]]}
    files = [mast, *(write(table("t,x", "1h", x), f"{name}.csv") for name, x in (("a", 1), ("b", 2)))]
    assert columns(load_dataset(plant(MAST[1]), files)) == {"a": [[1], [7]], "b": [[2], [7]]}
    with pytest.raises(DataError, match=r"(?s)no column 'wind'.*`shared`"):
        load_dataset(plant("var wind : speed [m/s]"), files)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("t,site,x,wind", ["a,{x},{wind}", "b,5,"]),
        ("t,site,x,wind", ["b,5,", "a,{x},{wind}"]),
        ("t,site,x,wind", ["a,{x},", "b,5,", "mast,,{wind}"]),
        ("t,site,tag,value", [",wind,{wind}", "a,x,{x}", "b,x,5"]),
        ("t,site,tag,value", ["a,x,{x}", "b,x,5", "mast,wind,{wind}"]),
    ],
)
def test_shared_readings_within_one_table(plant, both, header, rows):
    lines = [f"2025-01-01 0{x}:00,{row}".format(x=x, wind=x + 7) for x in range(3) for row in rows]
    assert columns(both(plant(*MAST), "\n".join([header, *lines]))) == {
        "a": [[0, 1, 2], [7, 8, 9]],
        "b": [[5, 5, 5], [7, 8, 9]],
    }


def test_series_that_disagree_on_a_shared_reading_are_a_warning(plant, load):
    (note,) = load(plant(*MAST), "t,site,x,wind\n2025-01-01,a,1,7\n2025-01-01,b,1,8\n").notes
    assert (note.code, note.warning) == ("shared-differs", True)


def test_excluded_rows_are_missing_and_nothing_is_carried_out_of_them(plant, both):
    lines = [
        "var n : volume [m3] counter",
        "label y",
        "event e = y == 1",
        "exclude 2025-01-01 02:00 .. 2025-01-01 03:00",
    ]
    spec = plant(*lines, time='time t zone "Asia/Tokyo"', step="step 1 h hold 1 h")
    dataset = both(spec, table("t,x,n,y", "1h", "1,10,0", "2,11,0", "99,12,1", "99,13,1", ",14,0", "6,15,0"))
    assert columns(dataset) == {"data": [[1, 2, -1, -1, -1, 6], [-1, 1, -1, -1, -1, 1]]}
    assert_array_equal(event_matrix(spec, dataset.series[0])[:, 0], [0, 0, NAN, NAN, 0, 0])


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("2025-01-02", None, [2, 3, 4]),
        (None, "2025-01-01", [0, 1]),
        ("2025-01-01 12:00", "2025-01-02 00:00", [1, 2]),
        ("2025-01-01T15:00Z", pd.Timestamp("2025-01-02 12:00"), [2, 3]),
    ],
)
def test_a_period_is_in_local_time_and_includes_both_ends(write, start, end, expected):
    spec = parse_spec(
        'plant p\ntime t zone "Asia/Tokyo"\nstep 12 h\ncontext 1 d\nhorizon 1 d\nvar x : signal'
    )
    assert columns(load_dataset(spec, Selection(write(table("t,x", "12h", *range(5))), start, end))) == {
        "data": [expected]
    }


def test_a_period_of_rows_and_periods_that_are_wrong(plant, write):
    assert columns(load_dataset(plant(time=""), Selection(write("x\n5\n6\n7\n"), "2", 2))) == {"data": [[6]]}
    path = write(table("t,x", "1h", 1, 2))
    with pytest.raises(DataError, match=r"(?s)no row from 2026-01-01.*runs from 2025-01-01"):
        load_dataset(plant(), Selection(path, "2026-01-01"))
    for text in ("01/02/2025", "soon", "2025-02-30"):
        with pytest.raises(ConfigError, match=r"--to is .* no plain date"):
            load_dataset(plant(), Selection(path, None, text))


def test_a_context_far_longer_than_the_data_is_refused(load):
    spec = parse_spec(
        "plant p\ntime t\nstep 1 h\ncontext 10 yr\nhorizon 2 h\nvar x : signal\nevent e = x > 5"
    )
    dataset = load(spec, table("t,x", "1h", *(row % 9 for row in range(300))))
    with pytest.raises(DataError, match=r"`context` is 87,660 steps, but the longest series has only 300"):
        choose_split(spec, dataset, [event_matrix(spec, dataset.series[0])])


def untidy_export(random, long):
    """Two assets as summer time ends: a preamble, decimal commas, grades, quotes, a second header."""
    names = (
        ["t", "site", "tag", "value", "quality", "note"]
        if long
        else ["t", "site", "x", "n", "y", "x quality", "note"]
    )
    lines, total = ["Export;2024-10-28", "", ";".join(names)], 0
    for nth, stamp in enumerate(
        pd.date_range("2024-10-26 20:00", periods=200, freq="10min", tz="Europe/Berlin")
    ):
        if nth == 170:
            names = list(random.permutation(names))
            lines += ["# the next part", ";".join(names)]
        for site in (site for site in "ab" if stamp.hour == 2 or random.random() > 0.3):
            total += int(random.integers(9))
            cells = {
                "x": random.choice(["", "Bad", "1,5", "2,250", "-9", "7 cm"]),
                "n": str(total % 500),
                "y": random.choice(["0", "1", ""]),
            }
            row = {"t": f"{stamp:%d.%m.%Y %R}", "site": site, "note": random.choice(["", '"a;b"', '"', "ok"])}
            row |= dict.fromkeys(
                ("quality", "x quality"), random.choice(["192", "192", "0"]) if nth else "192"
            )
            rows = (
                [row | {"tag": tag, "value": cell} for tag, cell in cells.items()] if long else [row | cells]
            )
            lines += [";".join(one[name] for name in names) for one in rows]
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(8))
def test_any_cutting_of_a_file_into_blocks_gives_the_same_series(plant, load, monkeypatch, seed):
    random = np.random.default_rng(seed)
    step = ["step 10 min", "step 10 min hold 20 min", "step 30 min average", "step 30 min average hold 1 h"][
        seed // 2
    ]
    spec = plant(
        "series site", "var n : volume [m3] counter wraps 500", "label y",
        "exclude 2024-10-26 12:00 .. 2024-10-26 13:00",
        time='time t zone "Europe/Berlin"', step=step, var="var x : level [m] missing -9",
    )  # fmt: skip
    text = untidy_export(random, long=seed % 2)
    whole = load(spec, text)
    assert all(np.isfinite(series.values).mean() > 0.2 for series in whole.series)
    for cells in random.integers(5, 600, 2):
        monkeypatch.setattr(limits, "BLOCK_CELLS", int(cells))
        cut = load(spec, text)
        assert (columns(cut), set(cut.notes)) == (columns(whole), set(whole.notes))
    assert_streams_alike(spec, text, whole, restart_every=int(random.integers(20, 90)))


def test_every_command_that_takes_data_takes_a_period_and_an_encoding():
    import importlib
    import inspect
    import pkgutil

    from kiteprior.cli import commands

    for module in pkgutil.iter_modules(commands.__path__):
        options = inspect.signature(
            importlib.import_module(f"{commands.__name__}.{module.name}").command
        ).parameters
        assert "data" not in options or {"start", "end", "encoding"} <= options.keys(), module.name


def test_excluding_every_row_is_an_error(plant, load):
    with pytest.raises(DataError, match="every row is in a period"):
        load(plant("exclude 2025-01-01"), table("t,x", "1h", 1, 2))
