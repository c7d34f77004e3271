import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteprior.language import SpecError, analyse, lint_text, parse_spec
from kiteprior.language.rendering import render
from kiteprior.language.statements.catalogue import STATEMENT_WORDS
from kiteprior.language.syntax.parser import parse
from kiteprior.language.syntax.table import TABLE_PATH, build_table
from kiteprior.language.syntax.tree import Node
from kiteprior.language.writing import identifier, quote
from kiteprior.resources import SPECS_DIR

BATADAL = (SPECS_DIR / "batadal.prior").read_text(encoding="utf-8")


def test_the_stored_table_is_what_lark_builds_without_conflicts():
    assert TABLE_PATH.read_text(encoding="utf-8") == build_table()


def shape(node):
    if not isinstance(node, Node) or node.kind in ("name", "quantity"):
        return node.text
    return f"<{' '.join(map(shape, node.children))}>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + b * c", "<a + <b * c>>"),
        ("a - b - c", "<a - b - c>"),
        ("-a^2", "<- <a ^ 2>>"),
        ("a^b^-c", "<a ^ <b ^ <- c>>>"),
        ("not a < b and c or d", "<<<not <a < b>> and c> or d>"),
        ("36 m2*level", "<36 m2 * level>"),
        ("9.81 m/s^2 / g", "<9.81 m/s^2 / g>"),
        ("min(1 min, b)", "<min ( 1 min , b )>"),
        ("4.18 [kJ/(kg*K)] * m", "<4.18 [kJ/(kg*K)] * m>"),
    ],
)
def test_precedence(text, expected):
    tree, errors = parse(f"let x = {text}")
    assert not errors
    assert shape(tree.root.nodes[0].nodes[1]) == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \t\n\n").rstrip(),
        lambda text: text.replace(" : ", "\t:\xa0"),
        lambda text: text.replace('"suction side"', "“suction side”"),
        lambda text: text.replace(", F", ",  # more\n    F").replace("fit(", "fit(\n"),
        lambda text: text.replace(" -> ", " → ").replace(" - ", " − ").replace(" .. ", ".."),
    ],
)
def test_ways_of_typing_give_the_same_spec(change):
    assert parse_spec(change(BATADAL)) == parse_spec(BATADAL)


@pytest.mark.parametrize(
    "name", [*STATEMENT_WORDS, "rate", "on", "when", "within", "inflow", "range", "Füllstand", "水位", "स्तर"]
)
def test_only_five_words_are_reserved(spec_of, name):
    spec = spec_of(
        f"var {name} : {name} [m] range 0 .. 5\nvar s : status\n"
        f"law {name}: {name} = 2 m when {name} > 0 within 1 m\n"
        f"conserve c {{\n  storage {name}\n}}\n"
        f"control s by {name} on below 1 m off above 2 m\ncause s,\n  s -> {name}"
    )
    assert spec.variables[0].name == spec.constraints[0].name == name


@pytest.mark.parametrize(
    ("line", "message", "hint"),
    [
        ("vra a : flow", "does not start a statement", "`var`"),
        ("var a flow", "expected `,` or `:`", "for example"),
        ("var a : flow rnage 0 .. 5", "found `rnage`", "`range`"),
        ("var a : flow [L/s", "found `[`", "`]`"),
        ('var a : flow "open', "no closing quote", '"'),
        ("var a : flow from 'A'", "found `'`", "double quotes"),
        ("var a, last : flow", "found `last`", "reserved"),
        ("var a : flow range 0 .. 6,5", "found `,`", "point"),
        ("let a = (1 + 2", "never closed", ")"),
        ("let a = 1 +", "expected a value", "continues only"),
        ("let a = 2 ** 3", "found `*`", "^"),
        ("var a : flow missing 1,", "nothing follows", "remove"),
        ("let a = 1 < 2 < 3", "found `<`", "chain"),
        ("let a = 1 = 2", "found `=`", "=="),
    ],
)
def test_one_slip_gives_one_error(findings, line, message, hint):
    (error,) = findings(f"{line}\nvar b : flow\nrule r: a > b")
    assert (error.code, error.location.line) == ("E101", 1)
    assert message in error.message
    assert hint in error.hint


@pytest.mark.parametrize(
    ("block", "line"),
    [
        ("conserve c {\n inflow a\n", 2),
        ("conserve c\n{\n inflow a\n}", 2),
        ("conserve 1c {\n inflow a\n}", 2),
        ("conserve c {\n inflw a\n outflow a\n}", 3),
        ("conserve c {\n inflow a,\n outflow a\n}", 3),
        ("conserve c { inflow (a }", 2),
        ("}", 2),
    ],
)
def test_checking_goes_on_after_a_broken_block(findings, block, line):
    first, second = findings(f"var a : flow\n{block}\nrule r: nothing > 0")
    assert (first.code, first.location.line, second.code) == ("E101", line, "E201")


def test_every_error_is_raised_at_once_with_both_sides(whole):
    text = "var level : level [m]\nvar supply : flow [L/s]\nlaw fill: rate(level) = supply\nrule r: lvel > 0"
    with pytest.raises(SpecError) as raised:
        parse_spec(whole(text))
    assert str(raised.value) == (
        "error[E302]: cannot equate a value in m/s and a value in L/s\n"
        " --> plant.prior:3:25\n"
        "3 | law fill: rate(level) = supply\n"
        "  |                         ^^^^^^\n"
        "  |           ----------- this is in m/s\n"
        "1 | var level : level [m]\n"
        "  |     ----- `level` is declared in m\n"
        "2 | var supply : flow [L/s]\n"
        "  |     ------ `supply` is declared in L/s\n"
        "  = hint: multiply `rate(level)` by an area (m2)\n\n"
        "error[E201]: `lvel` is not declared\n"
        " --> plant.prior:4:9\n"
        "4 | rule r: lvel > 0\n"
        "  |         ^^^^\n"
        "  = hint: did you mean `level`?"
    )


def test_the_underline_follows_tabs_and_wide_letters(whole):
    analysis = analyse(whole("var 水位 : x\nrule\tr: 水位 > oops"))
    assert f"  | {' ' * 18}^^^^\n" in render(analysis.diagnostics, analysis.sources)


def test_an_empty_file_says_what_it_lacks():
    (error,) = lint_text("# nothing yet\n")
    assert error.message == "the spec has no `plant`, `step`, `context`, `horizon`, `var`"


def test_comments_and_symbols_keep_their_places(whole):
    analysis = analyse(whole("var q : flow [L/s]  # meter\nlet twice = 2 * q\nrule r: twice > q"))
    assert [(one.text, one.location.column) for one in analysis.trees["plant.prior"].comments] == [
        ("# meter", 21)
    ]
    meter, twice = analysis.symbols[:2]
    assert [(use.line, use.column) for use in meter.uses] == [(2, 17), (3, 17)]
    assert (twice.kind, twice.unit.text) == ("let", "L/s")


@given(st.text(min_size=1).filter(str.strip))
def test_any_text_survives_being_written_into_a_spec(text):
    source = (
        f"plant p\nstep 1\ncontext 1\nhorizon 1\nvar {identifier(text)} : x from {quote(text)} {quote(text)}"
    )
    (variable,) = parse_spec(source).variables
    assert (variable.name, variable.column, variable.description) == (identifier(text), text, text)
