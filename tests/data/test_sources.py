import numpy as np
import pandas as pd
import pytest

from kiteprior.data.loading import load_dataset
from kiteprior.errors import DataError


def rows(first, values):
    return "t,x\n" + "".join(f"2024-03-14 {hour:02}:00,{x}\n" for hour, x in enumerate(values, first))


def contents(dataset):
    return {series.name: series.values[:, 0].tolist() for series in dataset.series}


def test_a_folder_or_pattern_gives_a_series_a_file_in_natural_order(plant, write, tmp_path):
    for name, x in (
        ("runs/run10.csv", 10),
        ("runs/run2.csv", 2),
        ("runs/old/run1.CSV", 1),
        ("runs/.hidden.csv", 0),
    ):
        write(rows(0, [x]), name)
    write("Ask Ann, or Bob", "runs/README.txt")
    write("part,price\nseal,4\n", "runs/spares.csv")
    dataset = load_dataset(plant(), tmp_path / "runs")
    assert list(contents(dataset).items()) == [("old/run1", [1]), ("run2", [2]), ("run10", [10])]
    assert "spares.csv" in dataset.notes[0].message
    twice = [f"{tmp_path}/runs/run*.csv", tmp_path / "runs/run2.csv"]
    assert contents(load_dataset(plant(), twice)) == {"run2": [2], "run10": [10]}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (rows(2, [3, 4]), {"b": [1, 2, 3, 4]}),
        (rows(1, [2, 3]), {"b": [1, 2, 3]}),
        (rows(1, [7, 8]), {"a": [7, 8], "b": [1, 2]}),
        (rows(9, [3, 4]), {"a": [3, 4], "b": [1, 2]}),
    ],
    ids=["continues", "overlaps and agrees", "overlaps and differs", "after a gap"],
)
def test_a_file_joins_the_one_that_it_continues(plant, write, later, expected):
    assert (
        contents(load_dataset(plant(), [write(later, "a.csv"), write(rows(0, [1, 2]), "b.csv")])) == expected
    )


def test_each_asset_continues_its_own_file(plant, write):
    files = {
        "north_1": rows(0, [1]),
        "south_1": rows(0, [5]),
        "south_2": rows(1, [6]),
        "north_2": rows(1, [2]),
    }
    paths = [write(text, f"{name}.csv") for name, text in files.items()]
    assert contents(load_dataset(plant(), paths)) == {"north_1": [1, 2], "south_1": [5, 6]}


def test_a_series_column_parts_the_rows_and_keeps_its_spelling(plant, write):
    spec = plant("series unit", step="step 1")
    text = "unit,t,x\n007,1,1\n7,1,5\n007,2,2\n"
    assert contents(load_dataset(spec, write(text))) == {"007": [1, 2], "7": [5]}
    names = contents(load_dataset(spec, [write(text, "a.csv"), write(text, "b.csv")]))
    assert list(names) == ["a:007", "a:7", "b:007", "b:7"]


def test_marks_apply_to_the_data_and_add_to_it(plant, write):
    a, b, c = (write(rows(0, [1]), f"{name}.csv") for name in "abc")
    dataset = load_dataset(plant(), [a, b], unfailed=[b], normal=c)
    marks = [(series.name, series.normal, series.ran_to_failure) for series in dataset.series]
    assert marks == [("a", False, True), ("b", False, False), ("c", True, False)]
    assert load_dataset(plant(), dataset) is dataset


def test_a_wrong_name_suggests_the_right_one(plant, write, tmp_path):
    write("", "march.csv")
    for name, cause in (("marhc.csv", "'march.csv'"), ("batadall", "'batadal'"), ("*.tsv", "no file")):
        with pytest.raises(DataError, match=cause):
            load_dataset(plant(), str(tmp_path / name))


@pytest.fixture
def logged(plant, write):
    def marks(log, *lines, data=None, **settings):
        spec = plant("label y", "event leak = y == 1", *lines, **settings)
        log = log if isinstance(log, pd.DataFrame) else write(log, "log.csv")
        dataset = load_dataset(spec, data or write(rows(0, range(6))), events=log)
        return [[np.flatnonzero(own).tolist() for own in series.logged_events.T] for series in dataset.series]

    return marks


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("start,end\n2024-03-14 01:00,2024-03-14 02:10\n2024-03-14 05:00,2024-03-20 00:00\n", [1, 2, 5]),
        ("Repairs\n\nEvent;From;To\nseal;14.03.2024 01:00;14.03.2024 02:00\n", [1, 2]),
        ("Start date,Start time,End date,End time\n3/14/2024,1:00 AM,3/14/2024,2:00 AM\n", [1, 2]),
        ("1,2024-03-14 01:00,2024-03-14 02:00\n", [1, 2]),
        ("start_row,end_row\n2,3\n", [1, 2]),
        ("start,end\n2,3\n6,99\n", [1, 2, 5]),
        ("time,what\n2024-03-14 04:00,trip\n", [4]),
        ("start,end\n2024-03-14 04:00,\n", [4]),
        ("start,end\n2024-03-13,2024-03-14\n", [0, 1, 2, 3, 4, 5]),
        ("start,end\n", []),
        (pd.DataFrame({"start": [pd.Timestamp("2024-03-14 01:00")], "end": ["2024-03-14 02:00"]}), [1, 2]),
    ],
)
def test_a_log_marks_both_ends_and_what_is_between(logged, log, expected):
    assert logged(log) == [[expected]]


def test_a_log_is_in_the_local_time_of_the_data(logged, write):
    log = "start,end\n2024-03-14 01:00,2024-03-14 02:00\n"
    assert logged(log, time='time t zone "Asia/Tokyo"') == [[[1, 2]]]
    assert logged(log, data=write(rows(0, range(6)).replace(":00,", ":00-05:00,"))) == [[[1, 2]]]
    assert logged("start,end\n2024-03-13T16:00Z,2024-03-13T17:00Z\n", time='time t zone "Asia/Tokyo"') == [
        [[1, 2]]
    ]


def test_a_log_can_name_the_event_and_the_series(logged, write):
    data = [write("t,x\n11,0\n12,0\n13,0\n", name) for name in ("a.csv", "b.csv")]
    log = "series,event,start,end\na,Leak,12,13\nb.csv,burst,11,11\n"
    assert logged(log, "event burst = y == 2", data=data, step="step 1") == [[[1, 2], []], [[], [0]]]
    with pytest.raises(DataError, match="which series"):
        logged("start,end\n12,13\n", data=data, step="step 1")
    with pytest.raises(DataError, match=r"line 3: the spec has no event 'burst'"):
        logged(log, data=data, step="step 1")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("start,end\n2024-03-14 02:00,2024-03-14 01:00\n", "line 2: the event ends before it starts"),
        ("start,end\n2024-03-14 02:00,later\n", "line 2: 'later' is not a date"),
        ("start,end\n2023-03-14 02:00,2023-03-14 03:00\n", "no entry .* falls within the data"),
        ("start,end\n03/04/2024 02:00,03/04/2024 03:00\n", "could be 3 April 2024"),
        ("who,cost\nAnn,4\n", "no `start` column"),
    ],
)
def test_a_faulty_log_says_why(logged, log, cause):
    with pytest.raises(DataError, match=cause):
        logged(log)


ONE, TWO = "2024-03-14 01:00", "2024-03-14 02:00"


@pytest.mark.parametrize(
    ("log", "line"),
    [
        (f"Opened,Closed by,Resolved\n{ONE},Ann,{TWO}\n", ""),
        (f"Start (local),End (local)\n{ONE},{TWO}\n", ""),
        (f"Stopped,Restarted\n{ONE},{TWO}\n", ""),
        (f"Planned start,Start,Back in service\n2024-03-01 00:00,{ONE},{TWO}\n", ""),
        (f"Start,Duration\n{ONE},1:00\n", ""),
        (f"Start,Duration\n{ONE},0 days 0 h 60 min\n", ""),
        (f"Start,Downtime (min)\n{ONE},60\n", ""),
        (f"Start,End,Hours\n{ONE},-,1\n", ""),
        (f"When,Lost\n{ONE},1\n", "log duration Lost [h]"),
        ("Date,From,To\n2024-03-14,01:00,02:00\n", ""),
        ("Datum;Von;Bis\n14.03.2024;1:00;2:00\nSumme;;\n", ""),
        ("start,end\n45365.0416667,45365.0833333\n", ""),
        ("start,end\n03/14/24 01:00,03/14/24 02:00\n", 'log format "%m/%d/%y %H:%M"'),
        (f"A,B,C\n2024-03-14 00:00,{ONE},{TWO}\n", "log start B end C"),
        (f"start,end,Type\n{ONE},{TWO},Trip\n2024-03-14 04:00,,Planned\n", 'log except Type = "planned"'),
        (f"start,end,Area\n{ONE},{TWO},A\n2024-03-14 04:00,,B\n", 'log only Area = "A"'),
        (f"start,end,note\n{ONE},{TWO},Rücklauf\n".encode("utf-16"), 'log encoding "utf-16"'),
    ],
)
def test_logs_as_people_keep_them(logged, log, line):
    assert logged(log, line) == [[[1, 2]]]


def test_a_whole_day_number_is_a_date_and_a_night_shift_ends_the_next_day(logged):
    assert logged("start,end\n45365,45365\n") == [[[0, 1, 2, 3, 4, 5]]]
    assert logged("Date,From,To\n2024-03-13,22:00,01:00\n") == [[[0, 1]]]
    with pytest.raises(DataError, match=r'(?s)has no unit.*log duration "Duration" \[h\]'):
        logged(f"Start,Duration\n{ONE},1\n")


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (f"start,end,Type\n{ONE},{TWO},Planned service\n", 'log except "Type" = "Planned service"'),
        (f"start,end,Machine\n{ONE},{TWO},P1\n{ONE},{TWO},P2\n", "name no series"),
        (f"start,Seen,Signed\n{ONE},{TWO},{TWO}\n", "the times in 'Seen', 'Signed' are not used"),
        (f"start,Seen\n{ONE},{TWO}\n", "'Seen' is taken as the end"),
    ],
)
def test_a_column_of_a_log_that_may_matter_is_a_warning(plant, write, log, words):
    dataset = load_dataset(
        plant("label y", "event e = y == 1"), write(rows(0, range(6))), events=write(log, "log.csv")
    )
    assert any(note.warning and words in note.message for note in dataset.notes)
