import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kiteprior.data.clock import times, wall_clock
from kiteprior.data.loading import load_dataset
from kiteprior.errors import DataError

NAN = np.nan
BERLIN = 'time t zone "Europe/Berlin"'


def table(stamps, values=None):
    return "t\tx\n" + "".join(
        f"{t}\t{x}\n" for t, x in zip(stamps, values or range(len(stamps)), strict=True)
    )


def hours(*numbers):
    return [pd.Timestamp("2024-01-01") + pd.Timedelta(hours=number) for number in numbers]


def column(dataset):
    (series,) = dataset.series
    return series.values[:, 0]


def note(dataset, code):
    return next(note for note in dataset.notes if note.code == code)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%y %H",
        "%y-%m-%d %H:%M",
        "%d.%m.%Y, %H:%M",
        "%d-%b-%y %H:%M:%S",
        "%a, %B %d, %Y %H:%M UTC",
        "%d%b%Y:%H:%M:%S",
        "%Y%m%d%H%M",
        "%Y%m%dT%H%M%S",
        lambda stamp: int(stamp.timestamp()),
        lambda stamp: int(stamp.timestamp()) * 1000,
        lambda stamp: round(stamp.timestamp() / 86400 + 25569, 6),
        lambda stamp: f"{stamp.month}/{stamp.day}/{stamp.year}" + (f" {stamp.hour}:00" if stamp.hour else ""),
    ],
)
def test_date_spellings(plant, load, spelling):
    stamps = pd.date_range("2024-03-12 22:00", periods=16, freq="h")
    written = [spelling(stamp) if callable(spelling) else stamp.strftime(spelling) for stamp in stamps]
    dataset = load(plant(), table(written))
    assert list(times(dataset.series[0]).tz_localize(None)) == list(stamps)
    assert_array_equal(column(dataset), range(16))


def test_an_ambiguous_date_shows_both_readings_until_a_format_settles_it(plant, load):
    text = table(["04/07/16 00", "04/07/16 01"])
    with pytest.raises(DataError, match=r'(?s)4 July 2016.*7 April 2016.*format "%d/%m/%y %H"'):
        load(plant(), text)
    spec = plant(time='time t format "%m/%d/%y %H"')
    for saved in (text, table(["4/7/2016 0:00", "4/7/2016 1:00"]), table(["2016-04-07 00:00"])):
        assert times(load(spec, saved).series[0])[0] == pd.Timestamp("2016-04-07")


@pytest.mark.parametrize("time", ["time y, m, d, h", 'time y, m, d, h format "%Y %m %d %H"'])
def test_time_over_several_columns(plant, load, time):
    series = load(plant(time=time), "y,m,d,h,x\n2013,3,1,23,1\n2013,3,2,0,2\n").series[0]
    assert list(times(series).astype(str)) == ["2013-03-01 23:00:00", "2013-03-02 00:00:00"]


def test_elapsed_time_takes_the_unit_that_fits_the_step(plant, load):
    assert_array_equal(column(load(plant(), table([0, 60, 120, 240]))), [0, 1, 2, NAN, 3])
    with pytest.raises(DataError, match="'0' is not a date"):
        load(plant(), table([0, 7, 14]))


def test_the_clock_counts_from_monday_and_rows_without_time_from_one(plant, load):
    assert_array_equal(
        wall_clock(load(plant(), table(["1970-01-05 06:00"])).series[0], extra=1), [21600, 25200]
    )
    untimed = load(plant(time=""), "x\n5\n6\n").series[0]
    assert (list(times(untimed)), list(wall_clock(untimed))) == ([1, 2], [0, 3600])
    assert list(times(load(plant(step="step 1"), table([7, 8])).series[0])) == [7, 8]


@pytest.mark.parametrize(
    ("time", "suffixes"),
    [
        ("time t", ["+02:00", "+02:00", "+01:00", "+01:00"]),
        (BERLIN, ["+02:00", "+02:00", "+01:00", "+01:00"]),
        (BERLIN, [""] * 4),
    ],
)
def test_the_hour_that_occurs_twice_is_two_hours(plant, load, time, suffixes):
    stamps = [f"2016-10-30 0{hour}:00{suffix}" for hour, suffix in zip("1223", suffixes, strict=True)]
    for text in (table(stamps), table(stamps[::-1], [3, 2, 1, 0])):
        dataset = load(plant(time=time), text)
        assert_array_equal(column(dataset), [0, 1, 2, 3])
        assert_array_equal(wall_clock(dataset.series[0]) % 86400 / 3600, [1, 2, 2, 3])
        assert times(dataset.series[0])[0] == pd.Timestamp("2016-10-29 23:00Z")


@pytest.mark.parametrize("step", ["10 min", "1 h"])
def test_the_repeated_hour_in_data_as_fast_as_the_step_or_faster(plant, load, step):
    stamps = pd.date_range("2016-10-30 01:00", periods=24, freq="10min", tz="Europe/Berlin")
    dataset = load(plant(time=BERLIN, step=f"step {step}"), table(list(stamps.tz_localize(None))))
    assert_array_equal(column(dataset), range(24) if step == "10 min" else [0, 3, 9, 15, 21])


def test_without_a_zone_the_repeated_hour_is_a_warning_that_suggests_one(plant, load):
    dataset = load(plant(), table([f"2016-10-30 0{hour}:00" for hour in "1223"]))
    assert_array_equal(column(dataset), [0, 1, 3])
    repeated = note(dataset, "duplicate")
    assert repeated.warning and "line 4" in repeated.message and "`zone" in repeated.message


def test_the_hour_that_the_clocks_skip(plant, load):
    assert_array_equal(
        column(load(plant(time=BERLIN), table(["2024-03-31 01:00", "2024-03-31 03:00"]))), [0, 1]
    )
    with pytest.raises(DataError, match=r"line 3.*does not exist in Europe/Berlin"):
        load(plant(time=BERLIN), table(["2024-03-31 01:00", "2024-03-31 02:00"]))


@pytest.mark.parametrize("phase", [0, 30])
def test_jitter_makes_no_duplicates_or_holes(plant, load, phase):
    exact = pd.date_range("2015-02-02 14:19", periods=5, freq="min") + pd.Timedelta(seconds=phase)
    dataset = load(plant(step="step 1 min"), table(list(exact + pd.to_timedelta([-1, 1, -1, 0, 1], "s"))))
    assert list(times(dataset.series[0])) == list(exact)
    assert [(note.code, note.count) for note in dataset.notes] == [("snapped", 4)]


def test_a_gap_stays_a_gap(plant, load):
    dataset = load(plant(), table(hours(*range(100), *range(500, 600))))
    assert np.isnan(column(dataset)[100:500]).all()
    assert list(np.flatnonzero(~dataset.series[0].observed)) == list(range(100, 500))
    assert note(dataset, "holes").count == 400


def test_hold_carries_a_reading_only_so_far(plant, load):
    spec = plant("label y", step="step 1 hold 2")
    series = load(spec, "t,x,y\n0,1,1\n4,2,0\n5,,\n7,3,0\n").series[0]
    assert_array_equal(series.values[:, 0], [1, 1, 1, NAN, 2, 2, 2, 3])
    assert_array_equal(series.labels[:, 0], [1, 1, 1, NAN, 0, NAN, NAN, 0])
    assert_array_equal(series.observed, [1, 1, 1, 0, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("option", "expected"),
    [("", [NAN, 5, NAN, 28, NAN, NAN, NAN, 3]), ("wraps 100", [NAN, 5, 7, 28, NAN, NAN, NAN, 3])],
)
def test_a_counter_gives_increments(plant, load, option, expected):
    spec = plant(var=f"var x : volume [m3] counter {option}")
    assert_array_equal(
        column(load(spec, table(hours(0, 1, 2, 3, 4, 6, 7), [90, 95, 2, 30, 0, 4, 7]))), expected
    )


@pytest.mark.parametrize("stray", ["1970-01-01 00:00:00", "2199-01-01 00:00:00"])
@pytest.mark.parametrize("step", ["1 s", "1 h"])
def test_a_stray_stamp_is_left_out_and_named(plant, load, stray, step):
    stamps = list(pd.date_range("2024-01-01", periods=3, freq=step.replace(" ", "")))
    dataset = load(plant(step=f"step {step}"), table([stamps[0], stray, *stamps[1:]]))
    assert_array_equal(column(dataset), [0, 2, 3])
    assert "line 3" in note(dataset, "stray-time").message


def test_a_step_far_shorter_than_the_data_is_refused(plant, load):
    with pytest.raises(DataError, match="much shorter than the time between rows"):
        load(plant(step="step 1 s"), table(hours(*range(0, 6000, 20))))
    assert note(load(plant(step="step 10 min"), table(hours(0, 1, 2))), "sparse").warning


@settings(max_examples=25, phases=[Phase.generate])
@given(st.lists(st.integers(1, 9000), min_size=2, max_size=12), st.data())
def test_a_prefix_shares_its_grid_and_values_with_the_whole(plant, waits, data):
    spec = plant("var n : volume [m3] counter", time=BERLIN, step="step 1 h hold 1 h")
    stamps = pd.Timestamp("2016-10-29 20:00Z") + pd.to_timedelta(np.cumsum(waits), "s")
    frame = pd.DataFrame(
        {"t": stamps.tz_convert("Europe/Berlin").tz_localize(None), "x": waits, "n": np.cumsum(waits)}
    )
    whole = load_dataset(spec, frame).series[0]
    prefix = load_dataset(spec, frame.head(data.draw(st.integers(1, len(waits))))).series[0]
    assert prefix.start == whole.start
    assert_array_equal(prefix.values, whole.values[: len(prefix)])


def table_of(header):
    """Each column holds its place in the header, but `ts` the time."""
    names = header.split(",")
    rows = [
        ",".join(f"2025-01-06 0{hour}:00" if name == "ts" else f"{at}.5" for at, name in enumerate(names))
        for hour in range(3)
    ]
    return "\n".join([header, *rows]) + "\n"


@pytest.mark.parametrize(
    "header", ["ts,flow,Ts,Tr", "ts,Ts,flow,Tr", "Ts,flow,ts,Tr", "flow,ts,Tr,Ts", "ts,flow,TS,Tr,Ts"]
)
@pytest.mark.parametrize("read", [("flow", "Ts", "Tr"), ("flow", "Tr")])
def test_a_column_that_resembles_the_time_by_name_is_no_clock(plant, load, header, read):
    spec = plant(time="time ts", var=f"var {', '.join(read)} : signal")
    (series,) = load(spec, table_of(header)).series
    assert series.values.tolist() == [[header.split(",").index(name) + 0.5 for name in read]] * 3
    assert str(times(series)[0]) == "2025-01-06 00:00:00"


def test_a_series_column_that_resembles_the_time_by_name_is_no_clock(plant, load):
    spec = plant("series TS", time="time ts", var="var x, y : signal")
    text = "ts,x,TS,y\n2025-01-06 00:00,1,2024-01-01,2\n2025-01-06 01:00,3,2024-01-01,4\n"
    assert load(spec, text).series[0].values.tolist() == [[1, 2], [3, 4]]
