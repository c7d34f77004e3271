import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteprior.language import SpecError, limits, load_spec, parse_spec
from kiteprior.language.formatting import format_text
from kiteprior.language.syntax.parser import parse

ROOT = Path(__file__).parents[2]
SHIPPED = sorted([*(ROOT / "specs").rglob("*.prior"), *(ROOT / "examples").glob("*.prior")])
TANK = (ROOT / "examples" / "tank.prior").read_text(encoding="utf-8")
EVERY_STATEMENT = """\
import tank
plant works "Water # works"
time day, "Hour" format "%d/%m/%Y %H" zone "Europe/Berlin"
series site
step 1 h hold 2 h
context 48 h
horizon 6 h
label leak from "Leak" missing -999, "n/a"
event leaking = leak == 1 or not (level >= 1 m and pump)
var level, step : level [m] range -1 .. 6.5 warn .. 5
var supply : flow [L/s] range 0 .. known
var meter : volume [m3] counter wraps 65536
var pump : status map "run" = 1, "stop" = 0
let area = pi / 4 * (3 m)^2 - -2 m ^ 2 + 1 [m*m] * 2^-1
period daily = 24 h harmonics 2
calendar office days mon .. fri hours 08:00 .. 18:00 except 2024-12-25
law curve: level = fit(supply, supply^2, daily) when pump within 0.1 m
rule alike: abs(level - lag(step, 1 h)) <= 2 m "two gauges"
control pump by level on below 1 m off above 5 m
cause pump -> supply -> level, step after 1 h
component basin(feed, size = 2 m2) {
  var depth : level [m] from "{self} depth"
  conserve self {
    inflow feed
    storage size * depth
  }
}
use north = basin(supply, size = area)
use south = tank((supply, 1 L/s), fit(daily), level, area)
"""
SAMPLES = [EVERY_STATEMENT, TANK, (ROOT / "examples" / "ctown.prior").read_text(encoding="utf-8")]


@pytest.mark.parametrize(
    ("typed", "formatted"),
    [
        ("", ""),
        ("\n\n  step   1h\n\n\n\ncontext\t2  h  ", "step 1 h\n\ncontext 2 h\n"),
        ("var a ,b:flow[ m3/h ]range -1..+5", "var a, b : flow [m3/h] range -1 .. +5\n"),
        ("law x :a=fit ( b ^ 2,- c )when(d>5%)", "law x: a = fit(b^2, -c) when (d > 5 %)\n"),
        ("let a = 2 m ^2 + 2 m^2 + 2 [m] ^ 2", "let a = 2 m ^ 2 + 2 m^2 + 2 [m]^2\n"),
        ("rule r: a≤b×c “it”", 'rule r: a <= b * c "it"\n'),
        ("conserve w{inflow a}", "conserve w {\n  inflow a\n}\n"),
        ("conserve w{inflow a}# noqa: W401", "conserve w { inflow a }  # noqa: W401\n"),
        ("conserve w {\n\n# in\ninflow a,\n\nb\n\n  }", "conserve w {\n  # in\n  inflow a,\n    b\n}\n"),
        ("let a = max(#one \nb,\nmin(c,\nd)\n    )", "let a = max(  #one\n  b,\n  min(c,\n    d)\n)\n"),
        ("let a = 1 [m # metres\n/s]", "let a = 1 [m # metres\n/s]\n"),
        ("\ufeffstep  1\r\ncontext 2\nhorizon 1", "\ufeffstep 1\r\ncontext 2\r\nhorizon 1\r\n"),
    ],
)
def test_style(typed, formatted):
    assert format_text(typed) == formatted
    assert format_text(formatted) == formatted


def test_the_shipped_specs_are_in_the_style():
    for text in [EVERY_STATEMENT, *(file.read_text(encoding="utf-8") for file in SHIPPED)]:
        assert format_text(text) == text


def scattered(text, random, breaks):
    """The same tokens, with other spaces and, with `breaks`, more lines and comments."""
    pieces, depth = [], 0
    for token in parse(text)[0].tokens:
        depth += (token.text == "(") - (token.text == ")")
        gap = random.choice([" ", "   ", "\t", "\xa0"] if token.spaced else ["", "", " "])
        pieces.append(gap + token.text if token.text else "")
        if (
            breaks
            and (depth or token.text in (",", "\n"))
            and token.kind != "NUMBER"
            and random.random() < 0.2
        ):
            pieces.append(random.choice(["\n", "\n\n\n", f' # note {len(pieces)} "(}}\n']))
    return "".join(pieces)


def comments(text):
    return [token.text.rstrip() for token in parse(text)[0].comments]


@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=True))
def test_spacing_has_one_result(text, random):
    assert format_text(scattered(text, random, breaks=False)) == text


@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=True))
def test_formatting_keeps_the_spec_and_its_comments(text, random):
    messy = scattered(text, random, breaks=True)
    formatted = format_text(messy)
    assert parse_spec(formatted) == parse_spec(text)
    assert comments(formatted) == comments(messy)
    assert format_text(formatted) == formatted


def shape(text):
    tokens = parse(text)[0].tokens
    return [token.kind for token in tokens if token.kind != "NEWLINE"]


@given(st.randoms(use_true_random=True), st.text(max_size=4))
def test_any_damage_gives_diagnostics_or_the_same_tokens(random, stray):
    for line in EVERY_STATEMENT.replace("{\n", "{").split("\n"):
        cut = random.randrange(len(line) + 1)
        inserted = random.choice([stray, *'(){}[]^-.,#"\n\r 2e·', ""])
        damaged = line[:cut] + inserted + line[cut + random.randrange(3) :]
        try:
            formatted = format_text(damaged)
        except SpecError as error:
            assert error.diagnostics
        else:
            assert shape(formatted) == shape(damaged)
            assert format_text(formatted) == formatted


def test_check_reports_and_fmt_rewrites(cli, tmp_path):
    (tmp_path / "parts").mkdir()
    part, main = tmp_path / "parts" / "extra.prior", tmp_path / "main.prior"
    part.write_bytes(b"var  spare:level[m]\r\n")
    part.chmod(0o640)
    main.write_text(TANK + 'import "parts/extra.prior"\n')
    before = load_spec(main)

    checked = cli("fmt", "--check", tmp_path)
    assert (checked.status, checked.out) == (
        1,
        f"Would reformat {part}\n1 file to reformat, 1 file already formatted\n",
    )
    assert part.read_bytes() == b"var  spare:level[m]\r\n"

    assert cli("fmt", tmp_path / "**" / "*.prior").status == 0
    assert part.read_bytes() == b"var spare : level [m]\r\n"
    assert stat.S_IMODE(part.stat().st_mode) == 0o640
    assert load_spec(main) == before
    assert cli("fmt", "--check", tmp_path).status == 0


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (b"step  1 h\nlet a = (1 +\n", 1, "bad.prior:2"),
        (b"step  1 \xb0C\n", 2, "not UTF-8"),
        (b"let a=" + b"(" * 500 + b"1" + b")" * 500, 1, "nests more than"),
    ],
    ids=["syntax", "encoding", "nesting"],
)
def test_a_bad_file_is_untouched_and_the_others_are_formatted(cli, tmp_path, content, status, message):
    (tmp_path / "bad.prior").write_bytes(content)
    (tmp_path / "good.prior").write_text("step  1")
    outcome = cli("fmt", tmp_path)
    assert outcome.status == status
    assert message in outcome.err
    assert (tmp_path / "bad.prior").read_bytes() == content
    assert (tmp_path / "good.prior").read_text() == "step 1\n"


def test_a_file_is_not_grown_past_the_size_limit(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_CHARACTERS", 12)
    (tmp_path / "full.prior").write_text("let a=1+2+3")
    assert cli("fmt", tmp_path).status == 2
    assert (tmp_path / "full.prior").read_text() == "let a=1+2+3"


def test_excluded_files_are_left_alone(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.kiteprior.lint]\nexclude = ["old.prior"]\n')
    (tmp_path / "old.prior").write_text("step  1")
    assert cli("fmt", "--check", tmp_path).status == 0
