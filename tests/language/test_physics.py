"""What tables, curves, modes and clauses mean, down to their values on a few rows."""

from math import inf, nan

import numpy as np
import pytest

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.compiler.margins import margin_distances
from kiteprior.data.series import Series
from kiteprior.language.drawing.diagram import diagram_of
from kiteprior.language.expressions import Constant, Operation, Reading
from kiteprior.language.formatting import format_text

SIGNALS = """\
var q : flow [L/s]
var h, g : head [m]
var t, air : temperature [degC]
var k : ratio [%]
var s, v : status
"""
DUTY = "modes duty {\n  high when q > 5 L/s\n  low when s\n  %s\n}\n"


@pytest.fixture
def plant(spec_of):
    """The spec, and what an expression of it comes to on these columns."""

    def build(text, **columns):
        spec = spec_of(SIGNALS + text)
        rows = max(map(len, columns.values()), default=1)
        table = np.array([columns.get(one.name, [0] * rows) for one in spec.variables], dtype=float).T
        series = Series("a", 0.0, spec.step, table, np.empty((rows, 0)), np.ones(rows, dtype=bool))
        evaluator = Evaluator(spec, series)
        return spec, lambda expression: pytest.approx(list(evaluator.value(expression)), nan_ok=True)

    return build


def test_a_table_is_linear_and_missing_beyond_its_ends(plant):
    spec, value = plant(
        "table vendor [m3/h -> cm] = 0:50,36:40,\n  72: -1 m\nlaw x: vendor(q) = h",
        q=[-1, 0, 5, 15, 20, 21, nan],
    )
    assert value(spec.constraints[0].terms[0].value) == [nan, 0.5, 0.45, -0.3, -1, nan, nan]


def test_a_table_in_units_with_an_offset(plant):
    spec, value = plant(
        "table steam [degF -> barg] = -40: -0.5, 212: 0\nlaw x: steam(t) = h * 1 [Pa/m]", t=[-40, 30, 100]
    )
    assert value(spec.constraints[0].terms[0].value) == [51325, 76325, 101325]


def test_a_table_of_a_constant_is_a_constant(plant):
    spec, _ = plant("table vendor [L/s -> m] = 0: 52, 20: 48\nvar z : head [m] range 0 .. vendor(5 L/s)")
    assert spec.variables[-1].range == (0, 51)


@pytest.mark.parametrize(
    ("right", "regressors", "factors"),
    [
        ("fit()", {"1": (-1, "m")}, []),
        ("curve(q)", {"1": (-1, "m")}, [-1]),
        ("curve(q) - curve(t) + fit(g)", {"1": (-1, "m"), "g": (-4, "")}, [-1, 1]),
        ("fit(q, curve(t), -curve(k))", {"1": (-1, "m"), "q": (-0.002, "m/(L/s)")}, [-1, 1]),
        ("g * fit(k, curve(q))", {"g": (-4, ""), "g * k": (-2, "1/%")}, [-4]),
        ("-fit(g - 1 m) * k", {"k": (0.5, "m/%"), "k * (g - 1 m)": (1.5, "(m/%)/m")}, []),
        ("curve(q) / g", {"1 / g": (-0.25, "m2")}, [-0.25]),
        ("g * (curve(q) + curve(t))", {"g": (-4, "")}, [-4, -4]),
        ("curve(q) + g * curve(q)", {"1": (-1, "m"), "g": (-4, "")}, [-1, -4]),
        ("fit(g * curve(q))", {"1": (-1, "m"), "g": (-4, "")}, [-4]),
        ("fit(g, g * curve(q))", {"1": (-1, "m"), "g": (-4, "")}, [-4]),
        ("s * fit(g) + v * fit(g)", {"s": (-1, "m"), "s * g": (-4, ""), "v": (0, "m"), "v * g": (0, "")}, []),
    ],
)
def test_what_a_law_learns(plant, right, regressors, factors):
    spec, value = plant(f"law x: h = {right}", q=[2], g=[4], k=[50], s=[1])
    (law,) = spec.constraints
    found = [(one.text, value(one.value), one.unit.text) for one in law.regressors]
    assert found == [(text, [number], unit) for text, (number, unit) in regressors.items()]
    assert [value(one.factor) for one in law.curves] == [[factor] for factor in factors]
    assert [term.text for term in law.terms] == ["h"]


def test_the_inputs_of_a_curve(plant):
    spec, _ = plant("law x: h = curve(t falling, t - air rising) + curve(q)")
    inputs = [one for curve in spec.constraints[0].curves for one in curve.inputs]
    assert [(one.text, one.unit.text, one.unit.offset, one.direction) for one in inputs] == [
        ("t", "degC", 273.15, -1),
        ("t - air", "degC", 0, 1),
        ("q", "L/s", 0, 0),
    ]


@pytest.mark.parametrize(
    ("text", "relation", "margin", "constant"),
    [
        ("h >= 0.9 * fit(q)", ">=", 0.9, -1),
        ("h ≤ curve(q) * 110 %", "<=", 1.1, -1),
        ("fit(q) / 2 <= h", "<=", 0.5, 1),
        ("h >= -0.9 * g * curve(q)", ">=", 0.9, 4),
        ("h >= k * fit(q)", ">=", 1, -0.5),
        ("h = 0.9 * fit(q)", "=", 1, -0.9),
    ],
)
def test_a_margin_stays_out_of_the_fit(plant, text, relation, margin, constant):
    spec, value = plant(f"law x: {text}", g=[4], k=[50])
    (law,) = spec.constraints
    assert (law.relation, law.margin, value(law.regressors[0].value)) == (relation, margin, [constant])
    assert all(curve.factor == law.regressors[0].value for curve in law.curves)


def test_a_relative_tolerance_is_not_a_plain_one_in_per_cent(plant):
    spec, value = plant(
        "law a: k = fit(q) within 5 %\nlaw b: k = fit(h) within 5% of k\n"
        "law c: t = air within 10 % of (t - air)",
        k=[40, -20, nan],
        t=[20, 20, 20],
        air=[10, 50, 20],
    )
    plain, share, difference = spec.constraints
    assert (plain.within, plain.tolerance, share.within) == (5, None, 0)
    assert (value(share.tolerance), value(difference.tolerance)) == ([0.02, 0.01, nan], [1, 3, 0])


def test_clauses_come_in_any_order(plant):
    clauses = ["when s", "within 1 m", "for 3 h", "per duty, series", "priority low"]
    one, other = (
        plant(f"{DUTY % ''}law x: h = g {' '.join(order)}")[0] for order in (clauses, clauses[::-1])
    )
    (law,) = one.constraints
    assert (law.within, law.lasts, law.per_series, law.per_modes, law.priority) == (
        1,
        3,
        True,
        *one.modes,
        "low",
    )
    assert one == other


def test_a_balance_takes_them_as_lines(plant):
    spec, value = plant(
        DUTY % "" + "conserve w {\ninflow q\noutflow k * curve(h rising)\nstorage 2 * fit(g)\n"
        "for 2 h\nper series, duty\npriority high\nwithin 10 % of q\n}",
        q=[10, 0],
        h=[1, 3],
        g=[0, 3600],
        k=[20, 40],
    )
    (law,) = spec.constraints
    assert (law.lasts, law.per_series, law.per_modes.name, law.priority) == (2, True, "duty", "high")
    assert [value(one.value) for one in law.regressors] == [[nan, -0.3], [nan, -2]]
    assert (value(law.curves[0].inputs[0].value), value(law.curves[0].factor)) == ([nan, 2], [nan, -0.3])
    assert (value(law.tolerance), value(law.guard)) == ([0.001, 0], [1, 0])


def test_a_rule_must_fail_under_its_guard_for_so_long(plant):
    spec, value = plant(
        "rule cool: t < 80 degC for 2 h priority high when s",
        t=[90, 90, 70, 90, 90, 90, 90, nan],
        s=[1, 1, 1, 0, 1, 1, 1, 1],
    )
    (rule,) = spec.constraints
    assert (value(rule.holds), rule.priority) == ([1, 0, 1, 1, 1, 0, 0, nan], "high")


def test_a_control_that_lasts_within_a_share(plant):
    spec, value = plant(
        "control s by h on below 1 m off above 5 m for 2 h within 10 % of g priority low",
        h=[0.95, 0.95, 0.8, 0.8, 0.8],
        g=[1, 1, 1, 1, 3],
    )
    assert (value(spec.constraints[0].holds), spec.constraints[0].priority) == ([1, 1, 1, 0, 1], "low")


def test_an_event_that_lasts_keeps_its_thresholds(plant):
    spec, value = plant("event hot = t > 80 degC for 2 h priority high", t=[90, 70, 90, 85])
    ((margin, distance),) = margin_distances(spec)
    assert (value(spec.events[0].condition), spec.events[0].priority) == ([0, 0, 0, 1], "high")
    assert (margin.name, value(distance)) == ("hot:1", [10, -10, 10, 5])


@pytest.mark.parametrize(
    ("last", "index", "guard"),
    [
        ("", [0, 0, 1, nan, nan, nan], [1, 1, 1, 0, nan, nan]),
        ("rest otherwise", [0, 0, 1, 2, nan, nan], [1, 1, 1, 1, nan, nan]),
    ],
)
def test_the_first_line_that_holds_gives_the_mode(plant, last, index, guard):
    spec, value = plant(
        DUTY % last + "law x: h = fit() per duty\nevent e = low",
        q=[9, 9, 1, 1, nan, 1],
        s=[1, nan, 1, 0, 1, nan],
    )
    assert (value(spec.modes[0].index), value(spec.constraints[0].guard)) == (index, guard)
    assert value(spec.events[0].condition) == [0, 0, 1, 0, nan, nan]


def test_a_law_waits_for_its_mode_to_settle(plant):
    spec, value = plant(
        DUTY % "settle 90 min" + "law x: h = fit() per duty when not v",
        q=[9, 9, 9, 9, 1, 1, 1, 1, nan, 1, 1, 1],
        s=[1] * 12,
        v=[0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0],
    )
    assert spec.modes[0].settle == 2
    assert value(spec.constraints[0].guard) == [0, 0, 1, 1, 0, 0, 1, 0, nan, nan, nan, 1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("scale 0.1 offset -4", (0.1, -4, inf)),
        ("offset 9 degF scale 1 / 4 range 0 .. 5", (0.25, 5, 5)),
        ("range 0 .. scale 2", (2, 0, inf)),
        ("range 0 .. scale", (1, 0, 7)),
        ("range 0 .. scale known", (1, 0, 7)),
        ("range 0 .. offset -4", (1, 0, 4)),
        ("range 0 .. scale scale offset offset scale", (8, 7, 7)),
    ],
)
def test_scale_and_offset_are_names_wherever_they_were(plant, options, expected):
    spec, _ = plant(f"let scale = 7\nlet offset = 8\nvar z : temperature [degC] {options}")
    assert (spec.variables[-1].scale, spec.variables[-1].offset, spec.variables[-1].range[1]) == expected


@pytest.mark.parametrize(
    "word",
    [
        "table",
        "modes",
        "curve",
        "per",
        "of",
        "for",
        "rising",
        "falling",
        "scale",
        "offset",
        "settle",
        "otherwise",
        "priority",
        "low",
        "series",
    ],
)
def test_each_new_word_can_still_be_a_name(plant, word):
    spec, _ = plant(
        f"var {word} : {word}\nlaw {word}: {word} = curve({word} * k rising) within 5 % of {word}"
    )
    assert spec.constraints[0].terms[0].value == Reading(word)
    spec, _ = plant(f"modes duty {{\n{word} when s\nsettle 1 h\n}}\nrule r: {word} for 2 h")
    assert (spec.modes[0].names, spec.modes[0].settle) == ((word,), 1)


def test_tables_and_modes_in_and_through_components(plant):
    common = "table maker [L/s -> m] = 0: 5, 9: 1\n" + DUTY % ""
    made, _ = plant(
        common + "component inner(heads, groups, on = (), lasting = ()) {\n"
        "  table own [m -> m] = 0: 0, 1: heads(0)\n"
        "  modes stage {\n    first when s\n    second otherwise\n  }\n"
        "  law a: h = own(heads(q)) per series, groups when on for lasting priority high\n"
        "  law b: g = curve(q falling) per stage when first within 1 % of own(h)\n}\n"
        "component outer(curves, groups = ()) {\n  use self = inner(curves, groups)\n}\n"
        "use x = outer(maker, duty)"
    )
    by_hand, _ = plant(
        common + "table own [m -> m] = 0: 0, 1: 5\n"
        "modes x_stage {\n  x_first when s\n  x_second otherwise\n}\n"
        "law x_a: h = own(maker(q)) per series, duty priority high\n"
        "law x_b: g = curve(q falling) per x_stage when x_first within 1 % of own(h)"
    )
    assert made == by_hand


def test_a_parameter_does_not_hide_a_function(plant):
    spec, _ = plant("component c(abs) {\n  rule self: abs(abs) < 1 m\n}\nuse x = c(h)")
    assert spec.constraints[0].holds == Operation("<", (Operation("abs", (Reading("h"),)), Constant(1.0)))


def test_the_graph_joins_a_law_to_all_that_it_reads(plant):
    spec, _ = plant(DUTY % "" + "law x: h = k * curve(t) per duty within 5 % of g")
    ((_, names),) = diagram_of(spec, laws=True).laws
    assert set(names) == {"h", "k", "t", "q", "s", "g"}


def test_the_formatter_knows_the_new_spellings():
    typed = (
        "table t[ L/s→m ]=-5:52,20:49, # low\n40 :-1\n"
        "modes m{a when s#first\nsettle otherwise\n\n\nsettle 2h}\n"
        "law x:h≥0.9*curve( q rising,t )within 5% of h per series ,m for 2h priority  high\n"
        "var z:x range 0..scale 0.1 offset - 4\n"
    )
    formatted = (
        "table t [L/s -> m] = -5: 52, 20: 49,  # low\n  40: -1\n"
        "modes m { a when s  #first\n  settle otherwise\n\n  settle 2 h\n}\n"
        "law x: h >= 0.9 * curve(q rising, t) within 5 % of h per series, m for 2 h priority high\n"
        "var z : x range 0 .. scale 0.1 offset -4\n"
    )
    assert format_text(typed) == format_text(formatted) == formatted


TABLE = "table tab [L/s -> m] = 0: 5, 9: 1\n"


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (TABLE + "law x: h = tab(t)", "E302", "in L/s and a value in degC"),
        (TABLE + "law x: q = tab(q)", "E302", "cannot equate"),
        (TABLE + "law x: h = tab(3)", "E303", "`3 L/s`"),
        (TABLE + "law x: h = tab(10 L/s)", "E407", "beyond the ends"),
        (TABLE + "law x: h = tab(q, q)", "E206", "write `tab(x)`"),
        (TABLE + "law x: h = tab", "E204", "call it"),
        (TABLE + "law x: h = tabb(q)", "E206", "did you mean `tab`"),
        ("table tab [L/s] = 0: 5, 9: 1", "E407", "[L/s -> m]"),
        ("table tab [L/s -> mm2x] = 0: 5, 9: 1", "E301", "unknown unit"),
        ("table tab [L/s -> m] = 0: 5", "E407", "two points"),
        ("table tab [L/s -> m] = 0: 5, 0: 4", "E407", "must rise"),
        ("table tab [L/s -> m] = 0: 5, 1 m: 4", "E302", "in L/s and a value in m"),
        ("table tab [L/s -> m] = 0: 5, 1: tab(0)", "E203", "depends on itself"),
        ("table tab [L/s -> m] = 0 5\nlaw x: h = tab(q)", "E101", "`:`"),
        ("table curve [L/s -> m] = 0: 5, 9: 1", "E202", "already a function"),
        ("table tab [degC -> m] = 0: 5, 9: 1\nlaw x: h = tab(t - air)", "E304", "input in K"),
        ("component c(f) {\nlaw self: h = f(q)\n}\nuse x = c(2 m)", "E106", "name of a table"),
        ("law x: h = curve()", "E206", "`curve(x)`"),
        ("law x: h = curve(q, t, k)", "E206", "add curves up"),
        ("law x: h = curve(q, q)", "E401", "same input twice"),
        ("law x: h = curve(2)", "E401", "constant"),
        ("law x: h = curve(q) + curve(q rising)", "E401", "told apart"),
        ("law x: h = fit(q) + 2 * fit(t)", "E401", "told apart"),
        ("law x: h = curve(q) * curve(t)", "E401", "`curve(x, y)`"),
        ("law x: h = g / curve(q)", "E401", "divided"),
        ("law x: h = k * (g + fit(q))", "E401", "term of its own"),
        ("law x: h = 0 * fit(q)", "E401", "zero"),
        ("law x: h = curve(curve(q))", "E401", "cannot stand here"),
        ("law x: h = fit(fit(q))", "E401", "outer `fit`"),
        ("law x: h = fit(q rising)", "E206", "only an input of `curve`"),
        ("law x: h = abs(g falling)", "E206", "only an input of `curve`"),
        ("label y\nlaw x: h = curve(y)", "E205", "label"),
        ("conserve w {\ninflow q\nstorage curve(h)\n}", "E401", "`table`"),
        ("law x: h > g", "E101", "takes `>=`"),
        ("law x: h >= 0.9 * curve(q) + 0.8 * curve(t)", "E401", "one margin"),
        ("law x: t <= 1.1 * fit(q)", "E304", "where its zero lies"),
        ("law x: t = air within 5 % of air", "E304", "(air - 0 degC)"),
        ("law x: h = g within 5 of g", "E303", "`5 % of`"),
        ("law x: h = g within 5 m of g", "E104", "needs a share"),
        ("law x: h = g within -5 % of g", "E104", "negative"),
        ("law x: h = g within k of g", "E208", "constant"),
        ("law x: h = g within 5 % of q", "E302", "in m and a value in L/s"),
        ("law x: h = g for 90 min", "E305", "whole number"),
        ("law x: h = g for 2 h for 3 h", "E103", "twice"),
        ("law x: h = g\n  for 2 h", "E101", "law's own line"),
        ("rule x: s priority urgent", "E101", "`high`, `low`, `medium` or `none`"),
        ("law x: h = g per s", "E204", "not a set of modes"),
        (DUTY % "" + "law x: h = g per low", "E204", "`when low`"),
        (DUTY % "" + "law x: h = g per duty, duty", "E104", "one set of modes"),
        (DUTY % "" + "rule x: duty", "E204", "`per duty`"),
        (DUTY % "third when third", "E203", "depends on itself"),
        (DUTY % "third when q", "E207", "not a condition"),
        (DUTY % "third if v" + "law x: h = g when third per duty", "E101", "`NAME when CONDITION`"),
        (DUTY % "s otherwise", "E202", "declared twice"),
        ("label y\n" + DUTY % "third when y", "E205", "label"),
        ("modes duty {\n}", "E408", "no mode"),
        ("modes duty {\nup when s\nlaw x: h = g per duty", "E101", "never closed"),
        ("var z : x scale 0", "E104", "erase"),
        ("var z : x [m] scale 2 m", "E302", "no unit"),
        ("var z : x [m] offset 2 K", "E302", "in m and a value in K"),
        ("var z : x range 0 .. offset -4", "E201", "before `range`"),
    ],
)
def test_one_mistake_gives_one_clear_error(findings, text, code, words):
    (error,) = [one for one in findings(SIGNALS + text) if one.severity == "error"]
    assert (error.code, words in f"{error.message} {error.hint}") == (code, True), error


def test_shared_is_an_option_and_still_a_name(plant):
    spec, _ = plant("let shared = 7\nvar z : speed [m/s] shared range 0 .. shared\nvar w : speed [m/s]")
    assert [(one.shared, one.range[1]) for one in spec.variables[-2:]] == [(True, 7), (False, inf)]
