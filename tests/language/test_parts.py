import pytest

from kiteprior.language import lint_text, parse_spec
from kiteprior.language.formatting import format_text

HEAD = """plant p
step 1 h
context 8 h
horizon 2 h
var a, b : flow [L/s]
var level : level [m]
var pump : status
law same: a = b
law enough: a >= fit(level)
rule running: a > 0 when pump
"""
STATION = """component station(out, switch) {
  var inlet : flow [L/s]
  law passes: inlet = out
  control switch by level on below 1 m off above 5 m
  part seal breaks passes high, control_switch, same
}
"""


def parts(text):
    return {
        part.name: [(one.law, one.direction) for one in part.symptoms]
        for part in parse_spec(HEAD + text).parts
    }


def test_a_part_lists_its_laws_with_their_directions():
    text = 'part pipe "Main" breaks same high, enough low, running\n'
    assert parts(text) == {"pipe": [("same", 1), ("enough", -1), ("running", 0)]}
    assert parse_spec(HEAD + text).parts[0].description == "Main"


def test_each_use_is_a_part_and_so_are_the_parts_inside_it():
    assert parts(STATION + "use north = station(a, pump)\n") == {
        "north_seal": [("north_passes", 1), ("control_pump", 0), ("same", 0)],
        "north": [("north_passes", 0), ("control_pump", 0)],
    }


def test_a_part_with_the_name_of_a_use_replaces_it():
    found = parts(STATION + "use north = station(a, pump)\npart north breaks north_passes low\n")
    assert found["north"] == [("north_passes", -1)]


def test_its_words_are_still_names():
    text = "var part, breaks : flow [L/s]\nlaw high: part = breaks\npart low breaks high high\n"
    assert parts(text) == {"low": [("high", 1)]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("part x breaks sme", "`sme` is not a law"),
        ("part x breaks level", "`level` is not a law"),
        ("part x breaks running high", "has no direction"),
        ("part x breaks enough high", "never broken by `a` reading high"),
        ("part x breaks same high, same low", "listed twice"),
        ("part level breaks same", "a suspect already"),
        ("part x breaks same\npart x breaks enough", "declared twice"),
    ],
)
def test_mistakes_are_named(line, message):
    (error,) = (one for one in lint_text(f"{HEAD}{line}\n") if one.code.startswith("E"))
    assert message in error.message


def test_fmt_tidies_it():
    assert format_text(HEAD + "part  x   breaks same  high ,enough\n").endswith(
        "part x breaks same high, enough\n"
    )
