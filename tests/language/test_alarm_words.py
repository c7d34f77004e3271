"""`limit`, `external` and `priority none` as words of the language."""

import pytest

from kiteprior.language import lint_text, parse_spec
from kiteprior.language.expressions import Constant
from kiteprior.language.formatting import format_text

HEAD = "plant p\nstep 1 h\ncontext 4 h\nhorizon 2 h\nvar a, b : flow [L/s]\n"


def codes(text):
    return [each.code for each in lint_text(HEAD + text) if not each.code.startswith("A")]


@pytest.mark.parametrize(
    ("clause", "code"),
    [
        ("limit 0 L/s", "E104"),
        ("limit 0 % of a", "E104"),
        ("limit -1 L/s", "E104"),
        ("limit -5 % of a", "E104"),
        ("limit 1 m", "E302"),
        ("limit 1", "E303"),
        ("limit 1 L/s within 4 m3/h", "W209"),
        ("limit 1 % of a within 2 % of a", "W209"),
    ],
)
def test_a_senseless_limit_is_found(clause, code):
    assert codes(f"law x: a = b {clause}") == [code]


def test_a_limit_may_equal_its_within_and_cannot_repeat():
    assert not codes("law x: a = b limit 1 L/s within 3.6 m3/h")
    with pytest.raises(Exception, match="twice"):
        parse_spec(HEAD + "law x: a = b limit 1 L/s limit 2 L/s")


def test_each_word_can_still_be_a_name():
    text = (
        "let external = 9 L/s\nvar limit : flow [L/s] range 0 .. external external\nvar none : status\n"
        "law limit: limit = a when none limit external priority none\n"
        "conserve none {\n  inflow limit\n  outflow b\n  limit 5 % of limit\n  priority none\n}\n"
    )
    spec = parse_spec(HEAD + text)
    assert (spec.variables[2].range, spec.variables[2].external) == ((0, 9), True)
    assert spec.constraints[0].limit.value == pytest.approx(0.009)
    assert [law.priority for law in spec.constraints] == ["none", "none"]
    assert parse_spec(format_text(HEAD + text)) == spec


def test_external_may_follow_a_range_with_no_upper_end():
    rain = parse_spec(HEAD + "var rain : rain [mm] range 0 .. external").variables[2]
    assert (rain.range, rain.external) == ((0, float("inf")), True)


def test_a_component_passes_on_a_limit_or_none():
    text = (
        "component same(x, y, most = ()) {\n  law equal: x = y limit most\n}\n"
        "use one = same(a, b, 2 m3/s)\nuse two = same(a, 2 * b)\n"
    )
    assert [law.limit for law in parse_spec(HEAD + text).constraints] == [Constant(2.0), None]


@pytest.mark.parametrize(
    ("law", "warned"),
    [("rain = fit()", True), ("rain = fit() priority none", False), ("rain <= 0 mm limit 9 mm", False)],
)
def test_the_usual_level_of_the_weather_is_no_law(law, warned):
    assert ("W210" in codes(f"var rain : rain [mm] external\nlaw x: {law}")) == warned
