import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kiteprior.data.loading import load_dataset
from kiteprior.drafting.headers import read_header
from kiteprior.errors import DataError

ROWS = 24 * 20
HOURS = pd.date_range("2024-03-01", periods=ROWS, freq="h")


def noise(seed=0, rows=ROWS):
    return np.random.default_rng(seed).normal(5, 1, rows).round(3)


def saved(folder, columns, name="export.csv", **options):
    pd.DataFrame(columns).to_csv(folder / name, index=False, **options)
    return folder / name


def variables(draft):
    return {variable.name: variable for variable in draft.spec.variables}


@pytest.mark.parametrize(
    ("column", "stated", "expected"),
    [
        ("Inflow [m3/h]", "", ("Inflow", "flow", "m3/h")),
        ("T (degC)", "", ("T", "temperature", "degC")),
        ("Oil temp (C)", "", ("Oil temp", "temperature", "degC")),
        ("cp (kJ/(kg*K))", "", ("cp", "signal", "kJ/(kg*K)")),
        ("Level, m", "", ("Level", "level", "m")),
        ("Valve opening %", "", ("Valve opening", "ratio", "%")),
        ("feed_m3h", "", ("feed_m3h", "flow", "m3/h")),
        ("Vibration (g)", "", ("Vibration", "vibration", "gn")),
        ("PT101", "[barg]", ("PT101", "pressure", "barg")),
        ("Flow (A)", "", ("Flow (A)", "flow", "")),
        ("Temp (min)", "", ("Temp (min)", "temperature", "")),
        ("Pump (2)", "", ("Pump (2)", "signal", "")),
        ("Cl_2", "", ("Cl_2", "signal", "")),
        ("phase_a", "", ("phase_a", "signal", "")),
    ],
)
def test_headers(column, stated, expected):
    header = read_header(column, stated)
    assert (header.stem, header.kind, header.unit) == expected


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ""])
def test_every_kind_of_table_gives_the_same_draft(drafted, tmp_path, suffix):
    table = pd.DataFrame({"When": HOURS, "Level (m)": noise(), "Pump": noise(1) > 5})
    path = tmp_path / f"plant{suffix}"
    if suffix == ".xlsx":
        table.to_excel(path, index=False)
    elif suffix == ".parquet":
        table.to_parquet(path)
    else:
        table.to_csv(path, index=False, sep="\t" if suffix == ".tsv" else ",")
    spec = drafted(path if suffix else table).spec
    assert (spec.time.columns, spec.step, spec.context, spec.horizon) == (("When",), 3600, 72, 24)
    assert [(one.name, one.kind, one.unit.text) for one in spec.variables] == [
        ("Level", "level", "m"),
        ("Pump", "status", ""),
    ]


@pytest.mark.parametrize(
    "clock",
    [
        {"stamp": HOURS.strftime("%d/%m/%y %H:%M")},
        {"stamp": HOURS.strftime("%m/%d/%Y %I:%M %p")},
        {"Date": HOURS.strftime("%d.%m.%Y"), "Time": HOURS.strftime("%H:%M:%S")},
        {"date": HOURS.strftime("%Y-%m-%d"), "hour": HOURS.hour},
        {"Year": HOURS.year, "Month": HOURS.month, "Day": HOURS.day, "Hour": HOURS.hour},
        {"timestamp": HOURS.as_unit("ms").asi8},
        {"": HOURS},
        {"t": HOURS + pd.to_timedelta(np.arange(ROWS) % 3, "s")},
    ],
)
def test_clocks(drafted, tmp_path, clock):
    path = saved(tmp_path, {**clock, "x": noise()})
    draft = drafted(path)
    (series,) = load_dataset(draft.spec, path).series
    assert (series.start, series.step) == (HOURS[0].timestamp(), 3600)
    assert series.values.tolist() == noise()[:, None].tolist()


def test_elapsed_time_takes_its_unit_from_the_header(drafted, tmp_path):
    assert drafted(saved(tmp_path, {"Time (min)": np.arange(ROWS) * 3, "x": noise()})).spec.step == 180


def test_an_odd_but_steady_step_is_kept(drafted, tmp_path):
    times = pd.date_range("2024-01-01", periods=ROWS, freq="7min")
    assert drafted(saved(tmp_path, {"time": times, "x": noise()})).spec.step == 420


def test_ambiguous_dates_ask_for_the_format(drafted, tmp_path):
    path = saved(tmp_path, {"time": HOURS[:48].strftime("%d/%m/%Y %H:%M"), "x": noise(rows=48)})
    with pytest.raises(DataError, match='--time-format "%d/%m/%Y %H:%M" or'):
        drafted(path)
    assert load_dataset(drafted(path, time_format="%d/%m/%Y %H:%M").spec, path).series[0].start == 1709251200


@pytest.mark.parametrize(
    ("zone", "start"), [("Europe/Berlin", "2024-10-20"), ("America/New_York", "2024-03-01")]
)
def test_summer_time_suggests_a_zone(drafted, tmp_path, zone, start):
    local = pd.date_range(start, periods=ROWS, freq="h", tz=zone).tz_localize(None)
    draft = drafted(saved(tmp_path, {"time": local, "x": noise()}))
    assert f'add zone "{zone}"' in draft.text
    assert [note.code for note in draft.notes] == ["zone"]


def test_a_headerless_table_of_runs(drafted, tmp_path):
    runs = {0: np.repeat(np.arange(8), 60), 1: np.tile(np.arange(1, 61), 8), 2: noise(), 3: noise(1)}
    draft = drafted(saved(tmp_path, runs, header=False, sep=" "))
    spec = draft.spec
    assert (spec.series_column, spec.time.columns, spec.counted) == ("column_1", ("column_2",), True)
    assert list(variables(draft)) == ["column_3", "column_4"]
    assert "event failure = last" in draft.text


def test_assets_side_by_side(drafted, tmp_path):
    table = {"time": HOURS.repeat(2), "where": ["north", "south"] * ROWS, "flow": noise(rows=2 * ROWS)}
    spec = drafted(saved(tmp_path, table)).spec
    assert (spec.series_column, spec.step, len(spec.variables)) == ("where", 3600, 1)


def test_a_long_table_with_a_slower_tag(drafted, tmp_path):
    level = pd.DataFrame({"Time": HOURS, "Tag": "LT-1", "Value": noise(), "Unit": "m"})
    pump = pd.DataFrame({"Time": HOURS[::4], "Tag": "P-1", "Value": ["RUN", "STOP"] * 60, "Unit": ""})
    path = saved(tmp_path, pd.concat([level, pump]).sort_values("Time").assign(Quality="Good"))
    draft = drafted(path)
    assert [(one.column, one.kind, one.unit.text) for one in draft.spec.variables] == [
        ("LT-1", "level", "m"),
        ("P-1", "status", ""),
    ]
    assert (draft.spec.step, draft.spec.hold) == (3600, 3)
    assert load_dataset(draft.spec, path).series[0].values[:8, 1].tolist() == [1] * 4 + [0] * 4


def test_what_cells_reveal(drafted, tmp_path):
    spoiled = noise().astype(object)
    spoiled[[3, 9, 20]] = ["Bad", -9999, "I/O Timeout"]
    total = np.cumsum(noise(2))
    total[300:] -= total[300]
    table = {
        "No": np.arange(ROWS),
        "time": HOURS,
        "spoiled": spoiled,
        "dust": np.linspace(999, 0, ROWS).round(),
        "valve": ["Open", "Closed", "Bad", "OPEN"] * 120,
        "mode": ["auto", "hand", "service"] * 160,
        "opening": [f"{value} %" for value in noise(3)],
        "total": total,
        "remark": [f"note {row}" for row in range(ROWS)],
        "nothing": np.nan,
    }
    path = saved(tmp_path, table)
    draft = drafted(path)
    found = variables(draft)
    assert list(found) == ["spoiled", "dust", "valve", "mode", "opening", "total"]
    assert set(found["spoiled"].missing) == {-9999, "Bad", "I/O Timeout"}
    assert found["dust"].missing == ()
    assert (found["valve"].kind, found["mode"].kind, found["opening"].unit.text) == (
        "status",
        "category",
        "%",
    )
    assert [name for name, variable in found.items() if variable.counter] == ["total"]
    values = load_dataset(draft.spec, path).series[0].values
    np.testing.assert_array_equal(values[:4, 2:4], [[1, 0], [0, 1], [np.nan, 2], [1, 0]])
    assert draft.notes == ()


@pytest.mark.parametrize(
    ("name", "cells"),
    [("Normal/Attack", ["Normal", "Attack"]), ("is_anomaly", [0, 1]), ("faultNumber", [0, 7])],
)
def test_a_label_never_becomes_a_variable(drafted, tmp_path, name, cells):
    from kiteprior.compiler.events import event_matrix

    path = saved(tmp_path, {"time": HOURS, "x": noise(), name: cells * 240, "RUL": np.arange(ROWS)[::-1]})
    spec = drafted(path).spec
    assert [variable.name for variable in spec.variables] == ["x"]
    assert event_matrix(spec, load_dataset(spec, path).series[0])[:2, 0].tolist() == [0, 1]


def test_periods_are_only_suggested_and_the_calendar_comes_first(drafted, tmp_path):
    hours = np.arange(ROWS)
    waves = {"a": np.sin(2 * np.pi * hours / 24) + noise() / 5, "b": 3 * np.sin(2 * np.pi * hours / 17)}
    draft = drafted(saved(tmp_path, {"time": HOURS, **waves}))
    suggested = [line.split("  #")[0] for line in draft.text.splitlines() if line.startswith("# period")]
    assert suggested == ["# period daily = 24 h harmonics 3", "# period cycle = 17 h"]
    assert draft.spec.periods == ()
    assert "# period" not in drafted(saved(tmp_path, {"time": HOURS, "a": np.cumsum(noise() - 5)})).text


def test_hostile_headers_stay_text(drafted, tmp_path):
    names = [
        'a" : x\nevent e = 1 > 0',
        "<script>",
        "=cmd()",
        "[red]",
        "not",
        "9",
        "b (m]\n#)",
        "T",
        "t",
        "\x1b[2J",
        "é\\",
    ]
    table = pd.DataFrame({"time": HOURS, **{name: noise(seed) for seed, name in enumerate(names)}})
    table.to_parquet(path := tmp_path / 'x"\nplant y.parquet')
    draft = drafted(path)
    assert draft.spec.events == ()
    assert "\x1b" not in draft.text
    np.testing.assert_array_equal(load_dataset(draft.spec, path).series[0].values, table[names])


def test_a_folder_keeps_what_its_runs_share(drafted, tmp_path):
    saved(tmp_path, {"time": HOURS, "x": noise(), "y": noise(), "z": noise(), "fault": 0}, "a.csv")
    saved(tmp_path, {"time": HOURS + pd.Timedelta(days=90), "X": noise(), "y": noise()}, "b.csv")
    saved(tmp_path, {"part": ["seal"], "price": [3]}, "parts.csv")
    draft = drafted(tmp_path)
    assert (list(variables(draft)), draft.spec.labels[0].name) == (["x", "y"], "fault")
    assert "parts.csv" in draft.notes[0].message


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "empty"),
        ("time,x\n", "no rows"),
        ("time,x\n2024-01-01 00:00,1\n", "only one time"),
        ("start,end\n2024-01-01,2024-01-02\n", "log of events"),
        ("time,x\n2024-01-01,\n2024-01-02,\n", "no column of readings"),
    ],
)
def test_tables_with_nothing_to_draft(drafted, tmp_path, text, complaint):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(DataError, match=complaint):
        drafted(tmp_path / "a.csv")


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("pattern", "step", "count", "label"),
    [
        ("batadal/*04.csv*", 3600, 43, "ATT_FLAG"),
        ("occupancy/datatest.txt*", 60, 5, "Occupancy"),
        ("cmapss/test_*", 1, 24, None),
        ("skab/valve2", 1, 8, "anomaly"),
        ("gecco/*.csv*", 60, 9, "EVENT"),
        ("ettm1/*.csv*", 900, 7, None),
        ("beijing/*Changping*", 3600, 12, None),
        ("weather/*.csv*", 600, 21, None),
        ("tep/d01.dat*", 1, 52, None),
    ],
)
def test_published_files(drafted, pattern, step, count, label):
    spec = drafted(next(Path(os.environ["KITEPRIOR_DATA"]).glob(pattern))).spec
    assert (spec.step, len(spec.variables)) == (step, count)
    assert [one.name for one in spec.labels] == ([label] if label else [])


def test_check_bears_out_every_suggested_period(drafted, tmp_path):
    from kiteprior.checking.agreement import check
    from kiteprior.language import parse_spec

    hours = np.arange(ROWS)
    # The last has a tall peak in its spectrum, but slips against any whole number of steps.
    lengths = {"a": 24, "b": 17, "c": 10.5}
    waves = {name: np.sin(2 * np.pi * hours / length) for name, length in lengths.items()}
    path = saved(tmp_path, {"time": HOURS, **waves, "b": waves["b"] + noise() / 2})
    report = check(parse_spec(drafted(path).text.replace("# period", "period")), path)
    assert [(each.name, each.verdict) for each in report.supports] == [
        ("daily", "agrees"),
        ("cycle", "agrees"),
    ]
