from pathlib import Path

import pytest

from kiteprior.language import lint_text
from kiteprior.language.rules.catalogue import RULES
from kiteprior.language.rules.reference import markdown

ROOT = Path(__file__).parents[2]
SIGNALS = "var a, b, c, d : flow [L/s] range 0 .. 50\nvar h : level [m] range 0 .. 6\nvar s, v : status\n"


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_the_examples_of_each_rule(whole, rule):
    summary, reason, bad, good = rule.explanation()
    assert summary.endswith(".") and reason.endswith(".")

    def found(text):
        return [one for one in lint_text(text) if not one.is_advice or one.code == rule.code]

    diagnostics = found(bad if rule.code == "E102" else whole(bad))
    assert {one.code for one in diagnostics} == {rule.code}
    assert any(one.fix for one in diagnostics) == rule.fixable
    assert found(whole(good)) == []


def test_the_reference_is_current():
    assert (ROOT / "docs" / "lint-rules.md").read_text(encoding="utf-8") == markdown() + "\n"


def test_explain(cli):
    assert cli("explain", "e303").out == cli("explain", "bare-number").out
    assert "event stuffy = CO2 > 1500 ppm" in cli("explain", "E303").out
    assert all(code in cli("explain").out for code in ("E101", "W401", "A102"))
    unknown = cli("explain", "bare-numbr")
    assert (unknown.status, "`bare-number`" in unknown.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let all = a + b\nconserve x {\ninflow all\noutflow b, c\n}", "W201"),
        ("conserve x {\ninflow a\noutflow 0.1 * a, b\n}", ""),
        ("conserve x {\ninflow a, a\noutflow b\n}", "W202"),
        ("conserve x {\ninflow a\noutflow 0.3 * c\n}\nconserve y {\ninflow b\noutflow 0.7 * c\n}", ""),
        ("conserve x {\ninflow a\noutflow b\n}\nlaw y: 2 * b = a * 2", "W203"),
        ("law x: h = fit(a, b)\nlaw y: h + 1 m = fit(b, a)", "W203"),
        ("rule x: s and v\nrule y: v and s", "W203"),
        ("law x: a = b when s\nlaw y: a = b when v", ""),
        ("law x: a = b\nlaw y: a = lag(b, 1 h)", ""),
        ("law x: h = fit(a)\nlaw y: h = fit(b)", ""),
        ("law x: a = b + c\nlaw y: c = 3 * d\nlaw z: a - b = 3 * d", "W204"),
        ("law x: a = b + c\nlaw y: c = 3 * d\nlaw z: a - b = 3.001 * d", ""),
        ("law x: a = b\nlaw y: a = b + 1 L/s", "W204"),
        ("law x: a + b = b + a", "W205"),
        ("rule x: s or not s", "W301"),
        ("rule x: abs(a - b) >= 0", "W301"),
        ("rule x: a + b <= 360 m3/h", "W301"),
        ("rule x: a + b < 360 m3/h", ""),
        ("rule x: h > 1 m when h > 2 m", "W301"),
        ("rule x: h > 1 m or h < 5 m", "W301"),
        ("rule x: h < 1 m and lag(h, 1 h) > 5 m", ""),
        ("rule x: s == 2", "W302"),
        ("rule x: a > b and b > a", "W302"),
        ("rule x: mean(h, 3 h) > 7 m", "W302"),
        ("rule x: a > 0 when s and not s", "W303"),
        ("event x = h >= 0", "W304"),
        ("let _kept = 1", ""),
        ("let k = 1\nrule x: k >", "E101"),
    ],
)
def test_modelling_mistakes(codes, text, expected):
    assert codes(SIGNALS + text) == expected


@pytest.mark.parametrize(
    ("comment", "expected"),
    [("# noqa", ""), ("# noqa: W401", ""), ("# spare # NOQA:w401 for now", ""), ("# noqa: W101", "W401 W404"),
     ("# noqa: W401, W101", "W404"), ("# noqa: unused", "W401 W404"), ('"# noqa"', "W401")],
)  # fmt: skip
def test_suppression(codes, comment, expected):
    assert codes(f"let k = 1 {comment}") == expected


def test_an_error_cannot_be_suppressed(codes):
    assert codes("rule r: nothing > 0  # noqa: E201") == "E201"


def test_the_shipped_specs_pass_strictly(cli):
    outcome = cli("lint", ROOT / "specs", ROOT / "examples", "--strict")
    assert (outcome.status, "no errors, no warnings" in outcome.out) == (0, True), outcome.out
