import pytest

from kiteprior.language import parse_spec

HEAD = """plant p
step 1 h
context 4 h
horizon 2 h
var supply, mixed : temperature [degF]
var a, b : flow [L/s]
var level : level [m]
"""


@pytest.mark.parametrize(
    ("statement", "text", "unit", "absolute", "sign"),
    [
        ("law l: supply = fit(a)", "supply", "degF", True, 1),
        ("law l: supply - mixed = fit(a)", "supply - mixed", "degF", False, 1),
        ("law l: b + fit(level) = a", "a", "L/s", False, -1),
        ("law l: a - fit(level) = 0", "a", "L/s", False, 1),
        ("law l: 5 L/s = a + b", "a + b", "L/s", False, -1),
        ("conserve c {\n inflow a\n outflow b\n}", "inflow", "L/s", False, 1),
        ("conserve c {\n outflow b\n storage 2 m2 * level\n}", "outflow", "L/s", False, -1),
    ],
)
def test_the_side_that_is_shown_as_measured(statement, text, unit, absolute, sign):
    measured = parse_spec(f"{HEAD}{statement}\n").constraints[0].measured
    assert (measured.text, measured.unit.text, measured.sign) == (text, unit, sign)
    assert bool(measured.unit.offset) == absolute
