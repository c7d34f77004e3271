import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kiteprior.data import limits
from kiteprior.data.clock import times
from kiteprior.data.loading import load_dataset
from kiteprior.data.tables.opening import read_table
from kiteprior.errors import DataError

NAN = np.nan
TANK = [
    [2.0, 10, 18, 1],
    [2.5, 10, 18, 1],
    [3.5, 20, 18, 1],
    [4.5, 20, 18, 1],
    [5.4, 20, NAN, 1],
    [5.4, 0, 36, 0],
    [4.4, 0, 36, 0],
]


def assert_is_tank(dataset):
    (series,) = dataset.series
    assert_array_equal(series.values, TANK)
    assert_array_equal(series.labels[:, 0], [0, 0, 0, 1, 1, 0, 0])
    assert list(times(series)) == list(pd.date_range("2024-03-04 04:00", periods=7, freq="h"))


def under_header(text, extra):
    return text.replace("\n", f"\n{extra}\n", 1)


def body_lines(text, change):
    header, *rows = text.splitlines()
    return "\n".join([header, *change(rows)])


SAVED_AS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "bare cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", " | "),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "aligned with spaces": lambda text: text.replace(",", "   ").replace("Draw (m3/h)", '"Draw (m3/h)"'),
    "semicolons, decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r'"\1,\2"', text),
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "titles": lambda text: 'Pump house "B, level report\nExported,2024-03-05,,,,\n\n' + text,
    "wrapped header": lambda text: text.replace("Draw (m3/h)", '"Draw\n(m3/h)"'),
    "units row": lambda text: under_header(text, ",m,L/s,m3/h,-,-"),
    "blank rows": lambda text: "\n" + under_header(text, "\n,,,,,\n  ") + "\n\n",
    "comments": lambda text: "# from the historian\n" + text + "# end\n",
    "totals": lambda text: text + "Total,27.7,80,144,5,2\n7 rows exported\n",
    "repeated header": lambda text: text.replace(
        "\n2024-03-04 08", f"\n{text.splitlines()[0]}\n2024-03-04 08"
    ),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "row names": lambda text: body_lines(text, lambda rows: [f'"{n}",{row}' for n, row in enumerate(rows)]),
    "unnamed index": lambda text: text.removeprefix("stamp"),
    "letter case and padding": lambda text: text.replace("level", '" LEVEL "').replace("pump", "Pump"),
    "newest first": lambda text: body_lines(text, reversed),
    "words": lambda text: text.replace(",1,0", ",On,FALSE").replace(",1,1", ",on,True"),
    "typography": lambda text: (
        text.replace("-9999", "−9999").replace(",2.5,", ",２.５,").replace("3.5", "3.5 m")
    ),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(tank, tank_text, load, way):
    assert_is_tank(load(tank, SAVED_AS[way](tank_text)))


@pytest.fixture
def frame(tank_text):
    return pd.read_csv(io.StringIO(tank_text), parse_dates=["stamp"])


def test_gzip_parquet_and_frames(tank, tank_text, frame, write, tmp_path):
    frame.set_index("stamp").to_parquet(tmp_path / "tank.parquet")
    zipped = write(gzip.compress(tank_text.encode()), "tank.csv.gz")
    reordered = frame.iloc[:, ::-1].assign(operator="Ann")
    indexed = frame.set_index("stamp").rename_axis(None)
    for data in (zipped, tmp_path / "tank.parquet", reordered, indexed, frame.convert_dtypes()):
        assert_is_tank(load_dataset(tank, data))


def test_the_sheet_with_the_data_is_found_under_its_title(tank, frame, tmp_path):
    with pd.ExcelWriter(tmp_path / "tank.xlsx") as book:
        pd.DataFrame({"about": range(20)}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="March", index=False, startrow=3, startcol=1)
        book.sheets["March"]["A1"] = "Tank report"
        frame.head(2).to_excel(book, sheet_name="April", index=False)
    dataset = load_dataset(tank, tmp_path / "tank.xlsx")
    assert_is_tank(dataset)
    assert "only the sheet 'March' is read; save 'April'" in dataset.notes[0].message
    assert "tank.xlsx row 9" in dataset.notes[1].message


@pytest.mark.parametrize("names", [("Tag Name", "Value"), ("what", "how much")])
def test_a_long_table_gives_the_wide_result(tank, frame, load, names):
    long = frame.assign(unused=7).melt("stamp", var_name=names[0], value_name=names[1])
    long["stamp"] += pd.to_timedelta(np.arange(len(long)) % 5, "s")
    assert_is_tank(load(tank, long.to_csv(index=False)))
    with pytest.raises(DataError, match=r"no tag 'supply' \(nearest: 'suply'"):
        load(tank, long.replace("supply", "suply").to_csv(index=False))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "2.000", "3"], [1234.5, 2000, 3]),
        (["1,234.5", "2,000", "3"], [1234.5, 2000, 3]),
        (["1 234,5", "1\xa0000", "-,5"], [1234.5, 1000, -0.5]),
        (["1'234.5", "1e3", "+2"], [1234.5, 1000, 2]),
        (["1,234", "2,500", "3"], [1.234, 2.5, 3]),
    ],
)
def test_digit_groups_follow_the_decimal_mark(plant, load, cells, expected):
    text = "t;x\n" + "".join(f"{number};{cell}\n" for number, cell in enumerate(cells))
    assert_array_equal(load(plant(step="step 1"), text).series[0].values[:, 0], expected)


def test_one_column_of_decimal_commas_is_not_two_columns(plant, load):
    assert_array_equal(load(plant(time=""), "x\n1,5\n2,25\n").series[0].values[:, 0], [1.5, 2.25])


def test_text_in_a_number_column_is_missing_and_reported(plant, load, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_CELLS", 10)
    cells = ["1,5"] * 150 + ["Bad", "I/O Timeout", "#N/A", "?", "inf", "2,5"]
    dataset = load(plant(step="step 1"), "t;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))
    assert_array_equal(dataset.series[0].values[:, 0], [1.5] * 150 + [NAN] * 5 + [2.5])
    (note,) = dataset.notes
    assert (note.code, note.count, note.column, note.warning) == ("not-a-number", 5, "x", True)
    assert "'Bad', 'I/O Timeout'" in note.message and "lines 152-156" in note.message


def test_a_blank_and_a_reading_out_of_range_are_both_reported_with_their_lines(plant, load):
    dataset = load(plant(step="step 1", var="var x : level [m] range 0 .. 7"), "t,x\n1,1\n\n2,\n3,99\n")
    assert_array_equal(dataset.series[0].values[:, 0], [1, NAN, 99])
    notes = {note.code: note.message for note in dataset.notes}
    assert "line 4" in notes["blank"]
    assert "'99'" in notes["out-of-range"] and "line 5" in notes["out-of-range"]


def test_markers_maps_and_unknown_labels(plant, load):
    spec = plant(
        "label y missing -999", step="step 1", var='var x : heading map "NA" = 1, "E" = 90 missing "calm", -1'
    )
    dataset = load(spec, "t,x,y\n1,NA,1\n2, e,-999\n3,CALM,0\n4,-1.0,\n")
    assert_array_equal(dataset.series[0].values[:, 0], [1, 90, NAN, NAN])
    assert_array_equal(dataset.series[0].labels[:, 0], [1, NAN, 0, NAN])
    assert not any(note.warning for note in dataset.notes)
    assert np.isnan(load(spec, "t,x\n1,E\n").series[0].labels).all()


def test_a_units_row_that_disagrees_is_a_warning(tank, tank_text, load):
    notes = load(tank, under_header(tank_text, ",m,gpm,m³/h,,")).notes
    assert [note.column for note in notes if note.code == "other-unit"] == ["supply"]


def test_names_that_differ_only_in_case_can_both_be_declared(plant, load):
    spec = plant(step="step 1", var="var T : temperature [K]")
    assert load(spec, "T,t\n300,1\n").series[0].values.item() == 300


def test_an_absent_variable_can_be_allowed(tank, frame):
    dataset = load_dataset(tank, frame.drop(columns="supply"), allow_absent=True)
    assert np.isnan(dataset.series[0].values[:, 1]).all()
    assert ("absent-column", "supply") in [(note.code, note.column) for note in dataset.notes]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("level", "levle"), r"no column 'level' \(nearest: 'levle'"),
        (lambda text: text.replace("stamp", "time"), "no column 'stamp'"),
        (lambda text: text.replace("level", "Level").replace("leak", "LEVEL"), "2 columns match 'level'"),
        (lambda text: text.replace("leak", "level"), "2 columns match 'level'"),
        (lambda text: text.split("\n", 1)[1], "has no header"),
        (lambda text: text.replace("3.5", "3,5"), "line 4 has more than the 6 fields"),
        (lambda text: text.replace("04 06:00", "44 06:00"), "line 4: '2024-03-44 06:00' is not a date"),
        (lambda text: text.splitlines()[0], "no rows"),
        (lambda text: "\n", "is empty"),
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: text.encode() + b"\xb0", "not UTF-8"),
        (lambda text: "x" * 1_000_001, "longer than the limit"),
        (lambda text: "x," * 20_001, "the limit is 20,000"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tank, tank_text, load, change, cause):
    with pytest.raises(DataError, match=cause):
        load(tank, change(tank_text))


@pytest.mark.parametrize("line", [102, 202, 250])
@pytest.mark.parametrize("extra", [",7", ",7,8,9"])
def test_a_long_row_is_caught_wherever_it_falls(plant, load, monkeypatch, line, extra):
    monkeypatch.setattr(limits, "BLOCK_CELLS", 10)
    text = "t,x\n" + "".join(f"{n},1{extra * (n == line)}\n" for n in range(2, 300))
    with pytest.raises(DataError, match=f"line {line} has more"):
        load(plant(step="step 1"), text)


def test_a_comma_that_could_be_either_is_an_error(plant, load):
    with pytest.raises(DataError, match=r"'1,234' could be 1\.234 or 1234"):
        load(plant(step="step 1"), 't,x\n1,"1,234"\n2,5\n')


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx"])
def test_a_damaged_file_is_named(write, name):
    with pytest.raises(DataError, match=f"cannot read .*{name}"):
        read_table(write(gzip.compress(b"t,x\n1,2\n")[:-9], name))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,x\n2024-01-01 00:00,1,5\n2024-01-01 01:00,3,5\n", "line 2 has more than the 2 fields"),
        ("t,x\n13/01/2024 00:00,1\n01/14/2024 00:00,2\n", "line 3: '01/14/2024 00:00' is not a date"),
        ("t,x\n2024-01-01 00:00,RUN\n", "'RUN'.*`map`"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(plant, load, text, cause):
    with pytest.raises(DataError, match=cause):
        load(plant(), text)


def test_a_short_row_is_a_warning_and_a_blank_last_cell_is_not(tank, tank_text, load):
    text = tank_text.replace("2.5,10,18,1,0", "2.5,10,18,1,").replace("3.5,20,18,1,0", "3.5,20")
    (note,) = [note for note in load(tank, text).notes if note.warning]
    assert note.code == "short-row" and "line 4)" in note.message


def test_without_a_time_column_no_row_is_lost_in_silence(plant, load):
    dataset = load(plant(time=""), "x\n[m]\nBad\n1\n\n2\n")
    assert_array_equal(dataset.series[0].values[:, 0], [NAN, 1, 2])
    assert {note.code: note.count for note in dataset.notes} == {"blank-line": 1, "not-a-number": 1}


def test_too_many_rows(tank, tank_text, load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    with pytest.raises(DataError, match="7 rows; the limit is 5"):
        load(tank, tank_text)


def test_layout_without_a_spec(write):
    table = read_table(
        write("Site 4;;\n\nZeit;101;102\n;[m];[°C]\n01.02.2024 00:00;1,5;20\n01.02.2024 01:00;2;21\n")
    )
    assert (table.names, table.units) == (["Zeit", "101", "102"], {"101": "[m]", "102": "[°C]"})
    assert table.frame["101"].to_dict() == {5: 1.5, 6: 2}
    bare = read_table(write("  1 2.5e+00 \n  2 3.5e+00 \n"))
    assert (bare.has_header, bare.names, bare.frame.shape) == (False, ["column_1", "column_2"], (2, 2))


def test_columns_name_a_headerless_table_even_a_transposed_one(plant, load):
    spec = plant("columns t, x", step="step 1")
    for text in ("1 5\n2 6\n3 7\n4 8\n5 9\n", "1,5\n2,6\n3,7\n4,8\n5,9\n", "1 2 3 4 5\n5 6 7 8 9\n"):
        assert_array_equal(load(spec, text).series[0].values[:, 0], [5, 6, 7, 8, 9])
    with pytest.raises(DataError, match="3 fields a row, but `columns` names 2"):
        load(spec, "1 2 3\n4 5 6\n")


def test_a_log_that_lists_tags_in_a_cell_is_not_taken_for_data(tank, tank_text, tmp_path):
    (tmp_path / "tank.csv").write_text(tank_text)
    (tmp_path / "notes.csv").write_text(
        "id,began,tags,note\n1,2024-03-01 05:00,pump;level;supply;draw,stuck\n"
    )
    dataset = load_dataset(tank, tmp_path)
    assert_is_tank(dataset)
    assert "skipped-file" in [note.code for note in dataset.notes]
