from pathlib import Path

import pytest

from kiteprior.language import lint_text
from kiteprior.language.rules.base import LintRule
from kiteprior.language.rules.catalogue import RULES
from kiteprior.language.rules.plant import PlantRule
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


def test_no_two_rules_share_a_code():
    defined = [
        one for one in (*LintRule.__subclasses__(), *PlantRule.__subclasses__()) if one is not PlantRule
    ]
    assert sorted(one.code for one in defined) == sorted(RULES)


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
        ("law x: h = curve(a)\nlaw y: h = fit(curve(a))", "W203"),
        ("law x: h = curve(a)\nlaw y: h = curve(b)", ""),
        ("law x: h = curve(a)\nlaw y: h = fit()", ""),
        ("series n\nlaw x: h = fit(a)\nlaw y: h = fit(a) per series", ""),
        ("law x: a = b within 9 L/s\nlaw y: a = b for 3 h", ""),
        ("law x: a = b within 5 % of a\nlaw y: b = a within 5 % of a", "W203"),
        ("law x: a >= b\nlaw y: 2 * b <= 2 * a", "W203"),
        ("law x: a >= b\nlaw y: a <= b + 1 L/s", ""),
        ("law x: a >= b\nlaw y: a <= b - 1 L/s", "W204"),
        ("law x: a >= b\nlaw y: a >= b + 1 L/s", "W204"),
        ("law x: a = b\nlaw y: a >= b", "W204"),
        ("law x: a >= b\nlaw y: b >= c\nlaw z: c = a", ""),
        ("law x: h >= 0.9 * fit(a)\nlaw y: h <= 1.1 * fit(a)", ""),
        ("law x: h >= 0.9 * fit(a)\nlaw y: h >= 0.9 * fit(a)", "W203"),
        ("law x: h = curve(a, 2 * h)", "W205"),
        ("law x: h = curve(a, lag(h, 1 h))", ""),
        ("law x: a - b = curve(b)", ""),
        ("law x: h = 0.9 * fit(a)", "W206"),
        ("law x: h = 2 m * curve(a)", ""),
        ("law x: 0.9 * fit(a) >= h", "W207"),
        ("law x: 1.1 * fit(a) >= h", ""),
        ("law x: -h >= 1.1 * fit(a)", ""),
        ("law x: h = fit(a) per series", "W208"),
        ("event x = h > peers(h)", "W208"),
        ("component k(y) {\nlaw x: y = fit() per series\n}\nuse u = k(h)", ""),
        ("law x: h <= 7 m", "W301"),
        ("law x: h >= 7 m", "W302"),
        ("rule x: h < 7 m for 2 h", "W301"),
        ("rule x: h > 7 m when s for 2 h", "W302"),
        ("event x = h > 7 m for 2 h", "W304"),
        ("event x = h < 7 m for 2 h", "W304"),
        ("event x = h < 3 m for 2 h", ""),
        ("event x = h < 3 m for 1 h", "W502"),
        ("conserve x {\ninflow a\noutflow b\nfor 1 h\n}", "W502"),
        ("table t [L/s -> m] = 0: 1, 50: 2\nrule x: t(a) < 3 m", "W301"),
        ("table t [m3/h -> m] = 0: 1, 180: 2\nlaw x: h = t(a)", ""),
        ("table t [L/s -> m] = 5: 1, 40: 2\nlaw x: h = t(a)", "W103 W103"),
        ("table t [L/s -> m] = 0: 1, 40: 2\nlaw x: h = t(a) when a <= 40 L/s", ""),
        ("table t [L/s -> m] = 0: 1, 40: 2\nlaw x: h = t(min(a, 40 L/s))", ""),
        ("table t [L/s -> m] = 0: 1, 40: 2\nlaw x: h = if(a < 40 L/s, t(a), 2 m)", ""),
        ("modes m {\nup when s\ndown otherwise\n}\nrule x: a > 0 when up", ""),
        ("modes m {\nup when s\ndown otherwise\n}\nrule x: a > 0 when up and down", "W303"),
        ("modes m {\nup when s\ndown when not s\nrest otherwise\n}\nlaw x: a = b per m", "W306"),
        ("modes m {\nup when h > 7 m\nsettle 2 h\n}\nlaw x: a = b per m", "W306 W303"),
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
