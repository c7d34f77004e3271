from datetime import datetime

import pytest

from kiteprior.compiler.manifest import describe_spec
from kiteprior.language import lint_text, parse_spec
from kiteprior.language.formatting import format_text
from kiteprior.language.spec import FileLayout

HEAD = "plant p\ntime t\nstep 1 h average hold 2 h\ncontext 8 h\nhorizon 2 h\n"
X = "var x : level [m]\n"
STATED = """encoding "cp1252"
layout separator "tab" decimal "," header 24 sheet "May" tags Point values "V 1" quality Q good -1, "OK"
log start Day, From duration Down [h] except Type = "Planned", "Test" only Area = "B" encoding "utf-8"
exclude 2025-03-01 .. 2025-03-09 "overhaul"
exclude 2025-04-01 06:30 .. 2025-04-01 24:00
exclude 2025-05-01
var x : level [m] time "X date", "X time" quality "X status" shared
"""


def test_what_the_statements_set():
    spec = parse_spec(HEAD + STATED)
    assert (spec.average, spec.hold, spec.encoding) == (True, 2, "cp1252")
    assert spec.layout == FileLayout(
        separator="\t",
        decimal=",",
        header=24,
        sheet="May",
        tags="Point",
        values="V 1",
        quality="Q",
        good=(-1, "OK"),
    )
    assert dict(spec.log.roles) == {"start": ("Day", "From"), "duration": ("Down",)}
    assert spec.log.filters == (("Type", ("Planned", "Test"), False), ("Area", ("B",), True))
    assert (spec.log.duration_unit.scale, spec.log.encoding) == (3600, "utf-8")
    assert [(one.start, one.end) for one in spec.exclusions] == [
        (datetime(2025, 3, 1), datetime(2025, 3, 9, 23, 59, 59, 999999)),
        (datetime(2025, 4, 1, 6, 30), datetime(2025, 4, 2)),
        (datetime(2025, 5, 1), datetime(2025, 5, 1, 23, 59, 59, 999999)),
    ]
    assert (spec.variables[0].time_columns, spec.variables[0].quality_column) == (
        ("X date", "X time"),
        "X status",
    )


def test_the_manifest_has_them_only_where_they_are_stated():
    stated, plain = (
        describe_spec(parse_spec(text)) for text in (HEAD + STATED, HEAD.replace(" average", "") + X)
    )
    assert stated.keys() - plain.keys() == {"average", "encoding", "layout", "log", "exclusions"}
    assert (stated["exclusions"][0]["description"], stated["variables"][0]["shared"]) == ("overhaul", True)


def test_the_formatter_spaces_them():
    assert format_text(HEAD + STATED.replace(" .. ", "..").replace(", ", " ,  ")) == HEAD + STATED


@pytest.mark.parametrize(
    "word",
    [
        "average",
        "encoding",
        "exclude",
        "layout",
        "log",
        "time",
        "quality",
        "good",
        "header",
        "tags",
        "start",
        "only",
    ],
)
def test_each_word_is_still_a_name(word):
    text = f"let {word} = 3\nvar x : level [m] range 0 .. {word}\nmodes m {{\n  a when x > {word} * 1 m\n}}\n"
    assert parse_spec(HEAD + text).variables[0].range == (0, 3)
    assert parse_spec(HEAD + X + f"modes m {{\n  {word} when x > 1 m\n}}\n").modes[0].names == (word,)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('encoding "klingon"', "unknown encoding"),
        ('encoding "base64"', "unknown encoding"),
        ("exclude 2025-03-09 .. 2025-03-01", "ends before it starts"),
        ("exclude 2025-02-30", "not a date"),
        ('layout decimal ";"', "not a decimal mark"),
        ('layout separator "ab"', "cannot part fields"),
        ("layout header 1.5", "line from 1"),
        ("layout ungraded good 0", "no column grades"),
        ("log start a start b", "`start` is given twice"),
        ("log duration a [m]", "one of time"),
        ("var y : level [m] time a time b", "`time` is given twice"),
    ],
)
def test_a_mistake_gives_one_error(line, words):
    (error,) = [one for one in lint_text(f"{HEAD}{X}{line}\n", "p.prior") if one.code.startswith("E")]
    assert words in error.message


def test_a_period_needs_dates():
    found = lint_text(HEAD.replace("time t\n", "") + X + "exclude 2025-03-01\n", "p.prior")
    assert any("rows that have dates" in one.message for one in found)
