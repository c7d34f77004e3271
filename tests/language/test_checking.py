import math
import operator
from datetime import date

import pytest

from kiteprior.language.expressions import Constant, LastRow, Reading, Wave, Window
from kiteprior.language.spec import Edge, TimeColumns

SIGNALS = """\
var q, u : flow [L/s]
var w : flow [m3/h]
var level : level [m]
var T, T2 : temperature [degC]
var P : pressure [barg]
var CO2, CO2_out : concentration [ppm]
var acid : acidity [pH]
var haze : turbidity [NTU]
var n : count
var s : status
label y
event e = y
period daily = 24 h harmonics 2
"""
OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": pow,
    "neg": operator.neg,
    "<": operator.lt,
    ">": operator.gt,
    "!=": operator.ne,
    "not": operator.not_,
    "and": lambda a, b: a and b,
    "or": lambda a, b: a or b,
}


def at(expression, rows, row=-1):
    """The value at a row; `rows` is in SI."""
    if isinstance(expression, Constant):
        return expression.value
    if isinstance(expression, Reading):
        return rows[expression.name][row]
    if isinstance(expression, Window):
        return at(expression.operand, rows, row - expression.steps)
    return OPERATIONS[expression.operator](*(at(one, rows, row) for one in expression.operands))


def residual(equation, **rows):
    return sum(at(term.value, rows) for term in equation.terms) / equation.unit.scale


def test_settings_and_options(spec_of):
    spec = spec_of(
        'plant works "Water works"\ntime day, "Hour of day" format "%d %H" zone "Europe/Berlin"\n'
        'series unit\ncolumns unit, "a b"\nstep 10 min hold 0.5 h\ncontext 1 d\nhorizon 2 * 1 h\n'
        'var a : flow [L/s] from "A" missing -999, "n/a" range -1 .. 36 m3/h warn .. 8'
        ' known averaged "Inlet"\n'
        'var b : mode map "N" = 0, "S" = -1.5\nvar c : volume [m3] counter wraps 1e5\n'
        "var t : temperature [degF] range 0 degC .. 212\nevent end = last\n"
        "calendar night days fri .. mon, Wednesday hours 22:00 .. 6:30 except 2024-12-26, 2024-12-25"
    )
    assert (spec.name, spec.description, spec.series_column) == ("works", "Water works", "unit")
    assert spec.time == TimeColumns(("day", "Hour of day"), "%d %H", "Europe/Berlin")
    assert (spec.columns, spec.step, spec.hold, spec.context, spec.horizon) == (
        ("unit", "a b"),
        600,
        3,
        144,
        12,
    )
    a, b, c, t = spec.variables
    assert (a.column, a.missing, a.range, a.warn) == ("A", (-999, "n/a"), (-1, 10), (-math.inf, 8))
    assert (a.known, a.averaged, a.description, b.known) == (True, True, "Inlet", False)
    assert (b.text_values, c.counter, c.wraps, t.range) == ((("N", 0), ("S", -1.5)), True, 1e5, (32, 212))
    assert spec.events[0].condition == LastRow()
    (night,) = spec.calendars
    assert (night.weekdays, night.hours) == ((0, 2, 4, 5, 6), (79200, 23400))
    assert night.holidays == (date(2024, 12, 25), date(2024, 12, 26))


def test_counted_steps(spec_of, codes):
    text = "step 2\ncontext 30\nhorizon 10\nvar a, b : x\nlaw l: rate(a) = lag(b, 4)"
    spec = spec_of(text)
    assert (spec.counted, spec.context) == (True, 15)
    assert residual(spec.constraints[0], a=[0, 1, 7], b=[1, 0, 0]) == 2
    assert codes(text.replace("30", "30 h")) == "E305"


@pytest.mark.parametrize(
    ("text", "si"),
    [
        ("20 degC - 15 degC", 5),
        ("-5 degC", 268.15),
        ("0 barg", 101325),
        ("1 L/s + 3.6 m3/h", 0.002),
        ("-2^2", -4),
        ("2^3^2", 512),
        ("8 / 4 / 2", 1),
        ("sqrt(4 m2) + (8 m3)^(1/3)", 4),
        ("max(1 m, 2 ft, 0)", 1),
        ("1_500 ppm", 0.0015),
        ("1" + " - 1" * 20 + " + 3", -16),
    ],
)
def test_constants_are_in_absolute_si(spec_of, text, si):
    (event,) = spec_of(f"let k = {text}\nevent e = k == k").events
    assert event.condition.operands[0].value == pytest.approx(si)


def test_a_balance_means_its_flows_and_differences_its_store(spec_of):
    text = "var q : flow [L/s]\nvar w : flow [m3/h] {}\nvar h : level [m]\n"
    text += "conserve c {{\ninflow q\noutflow w\n{}\n}}"
    rows = {"q": [0.010, 0.030], "w": [0.002, 0.004], "h": [1, 1.5]}
    for option, store, litres in (
        ("", "storage 36 m2 * h", 12),
        ("averaged", "storage 36 m2 * h", 11),
        ("", "", 26),
    ):
        (balance,) = spec_of(text.format(option, store)).constraints
        assert (balance.unit.text, residual(balance, **rows)) == ("L/s", pytest.approx(litres))


def test_a_let_that_mixes_averaged_and_instant_flows(spec_of):
    text = "var a : flow [m3/s]\nvar b : flow [m3/s] averaged\nvar v : volume [m3]\nlet both = a + b\n"
    (balance,) = spec_of(text + "conserve c {\ninflow both\nstorage v\n}").constraints
    assert residual(balance, a=[2, 4], b=[100, 10], v=[0, 0]) == 13


def test_a_counter_enters_a_balance_as_its_increment(spec_of):
    text = "var meter : flow [m3] counter\nvar v : volume [m3]\nconserve c {\ninflow meter\nstorage v\n}"
    (balance,) = spec_of(text).constraints
    assert (balance.unit.text, residual(balance, meter=[99, 5], v=[1, 4])) == ("m3/h", pytest.approx(2))


@pytest.mark.parametrize(
    ("law", "unit", "within"),
    [
        ("w = q within 1 L/s", "m3/h", 3.6),
        ("36 m2 * rate(level) = q within 1 L/s", "m3/s", 0.001),
        ("T = T2 within 0.5 degC", "K", 0.5),
        ("T = T2 + 1 K within 9 degF", "K", 5),
        ("P = fit(q)", "bar", 0),
    ],
)
def test_the_unit_of_a_law(spec_of, law, unit, within):
    (equation,) = spec_of(f"{SIGNALS}law l: {law}").constraints
    assert (equation.unit.text, equation.within) == (unit, pytest.approx(within))


def test_regressors_carry_their_sign_and_unit(spec_of):
    law, balance = spec_of(
        SIGNALS
        + "law l: level = 1 m - (2 m - fit(q^2, daily))\nconserve c {\ninflow q\nstorage fit(level)\n}"
    ).constraints
    assert [one.text for one in law.regressors][:4] == ["1", "q^2", "sin(daily, 1)", "cos(daily, 1)"]
    assert law.regressors[-1].value.operands == (Wave("cos", 86400, 2),)
    assert [at(one.value, {"q": [3]}) for one in law.regressors[:2]] == [-1, -9]
    assert residual(law, level=[5]) == 6
    assert law.regressors[1].unit.scale == pytest.approx(1e6)
    (capacity,) = balance.regressors
    assert (capacity.unit.text, at(capacity.value, {"level": [0, 36]})) == ("m2", -0.01)


@pytest.mark.parametrize(
    ("running", "level", "holds"),
    [(0, 0.97, False), (0, 0.98, True), (1, 0.5, True), (1, 6.32, True), (1, 6.33, False)],
)
def test_control(spec_of, running, level, holds):
    spec = spec_of(SIGNALS + "control s by level on below 1 m off above 6.3 m within 0.02 m")
    assert spec.constraints[0].name == "control_s"
    assert at(spec.constraints[0].holds, {"s": [running], "level": [level]}) == holds
    assert spec.edges == (Edge("level", "s", 1),)


def test_edges(spec_of):
    edges = spec_of(SIGNALS + "cause level -> q after 90 min\ncause q, u -> w -> level").edges
    assert edges == (Edge("q", "w"), Edge("u", "w"), Edge("w", "level"), Edge("level", "q", 2))


def test_each_loop_is_printed(findings):
    found = findings(SIGNALS + "cause q -> u -> w\ncause w -> q\ncause T -> T")
    assert [one.message.split(": ")[1] for one in found] == ["q -> u -> w -> q", "T -> T"]


@pytest.mark.parametrize(
    ("expected", "conditions"),
    [
        (
            "",
            [
                "q + w > 0",
                "T - T2 > 0",
                "(T + T2) / 2 > 5 degC",
                "T - 2 degC > 3 K",
                "rate(T) > 2 degC/h",
                "n > 5",
                "CO2 / CO2_out > 1.5",
                "mean(s, 2 h) > 0.5",
                "lag(s, 1 h)",
                "acid < 7 pH",
                "T - T2 + 20 degC > T2",
            ],
        ),
        ("E302", ["q > 1 m/h", "n > 1 m", "exp(q) > 1", "acid > haze", "q^n > 0", "q > n"]),
        (
            "E303",
            [
                "CO2 > 1500",
                "1500 < CO2",
                "2 * CO2 > 1500",
                "CO2 - CO2_out > 500",
                "mean(CO2, 2 h) > 1500",
                "max(CO2, 400) > 1 ppm",
                "CO2 * s > 1500",
                "CO2 / 2 > 700",
                "T > 0",
                "P > 0",
                "q > 1",
                "CO2 + 5 > 0",
                "s * CO2 > 1500",
                "abs(CO2) > 1500",
                "-CO2 < -1500",
            ],
        ),
        (
            "E304",
            [
                "T + 2 degC > T2",
                "T - T2 > 2 degC",
                "std(T, 2 h) > 2 degC",
                "abs(T - T2) < 2 degF",
                "P + 1 barg > P",
                "T - mean(T, 3 h) > 0 degC",
                "2 degC + T > T2",
            ],
        ),
        (
            "E305",
            ["lag(q, 0) > 0", "lag(q, -1 h) > 0", "lag(q, 3) > 0", "mean(q, 90 min) > 0", "std(q, 1 h) > 0"],
        ),
        ("E205", ["y == 0", "last", "lag(y, 1 h)", "q * y > 0"]),
        ("E204", ["daily > 0", "e", "(q, u) > 0"]),
        ("E104", ["q / 0 > 0", "n > 1e999", "n > sqrt(-1)", "n > exp(1000)"]),
    ],
)
def test_conditions(codes, expected, conditions):
    assert {one: codes(f"{SIGNALS}rule r: {one}") for one in conditions} == dict.fromkeys(
        conditions, expected
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let k = y * 2\nlet j = k\nlaw l: q = fit(j)", "E205"),
        ("let k = y > 0\nevent second = k", ""),
        ("let k = last\nevent second = k", "E205"),
        ("cause y -> q", "E205"),
        ("control s by y on below 1 off above 2", "E205"),
        ('var copy : x from " Y "', "E209"),
        ("series y", "E209"),
        ("law l: q = fit(u) + fit(w)", "E401"),
        ("conserve c {\n}", "E402"),
        ("conserve c {\ninflow q\nstorage level\n}", "E302"),
        ("law l: q = u within 1", "E303"),
        ("law l: q = u within -1 L/s", "E104"),
        ("law l: T = 5", "E303"),
        ("control q by level on below 1 m off above 2 m", "E403"),
        ("control s by level on above 1 m off below 2 m", "E403"),
        ("control s by level on below 1 m off below 2 m", "E403"),
        ("var z : status [m]", "E306"),
        ("var z : flow [ppm]", "E306"),
        ("var z : vibration [g]", "E306"),
        ('var a, b : x from "A"', "E104"),
        ('time t zone "Europe/Berln"', "E104"),
        ("step 0 h", "E305"),
        ("step 1 h\nstep 2 h", "E103"),
        ("step k\nlet k = lag(1 h, 1 h)", "E208"),
        ("var z : x [furlong]\nlet k = z * 2\nrule r: k > 1\nlaw l: k = q", "E301"),
        ("law l: q = level when CO2 > 1", "E302 E303"),
    ],
)
def test_statements(codes, text, expected):
    assert codes(SIGNALS + text) == expected
