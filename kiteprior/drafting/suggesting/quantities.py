"""What a sensor's unit says about the part that it can play in a law."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, permutations

from kiteprior.drafting.headers import words_of
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.terms import Term, combined, difference, reading
from kiteprior.language.spec import DIMENSIONLESS, Dimension, Variable
from kiteprior.language.units import combine, parse_unit


def _dimensions(*units: str) -> set[Dimension]:
    return {parse_unit(unit).dimension for unit in units}


_FLOWS = _dimensions("m3/s", "kg/s", "mol/s", "W", "A")
_SPEEDS = _dimensions("m3/s", "kg/s", "mol/s", "A", "m/s", "Hz")  # A loss goes with the square of these.
_POTENTIALS = _dimensions("K", "Pa", "m", "V")  # A difference of these drives a flow.
_STORES = _dimensions("m", "m3", "kg", "mol", "J", "A*s")
# Properties of a fluid that no sensor reads: none, density, its weight, heat capacities, and heat content.
_PROPERTIES = _dimensions("1", "kg/m3", "N/m3", "J/(kg*K)", "J/(m3*K)", "J/(mol*K)", "m/s2")
# What a kind says of a sensor that has no unit.
_UNIT_OF_KIND = {
    "temperature": "K", "pressure": "Pa", "flow": "m3/s", "power": "W", "current": "A", "voltage": "V",
    "level": "m", "head": "m",
}  # fmt: skip
_WEATHER = re.compile(
    r"\b(amb|ambient|outdoor|outside|weather|rain|rainfall|precipitation|irradiance"
    r"|sun (azimuth|elevation)|wind (speed|dir|direction|gust))\b|^wind$"
)
_ALIKE = 0.6  # Of the two spans together, that both cover.


def is_external(variable: Variable) -> bool:
    """It is declared so, or its name says that it is weather."""
    is_weather = variable.kind != "status" and _WEATHER.search(" ".join(words_of(variable.name)))
    return variable.external or bool(is_weather)


def dimension_of(variable: Variable) -> Dimension | None:
    """None if neither its unit nor its kind says."""
    if not is_unitless(variable):
        return variable.unit.dimension
    return parse_unit(_UNIT_OF_KIND[variable.kind]).dimension if variable.kind in _UNIT_OF_KIND else None


def are_alike(readings: Readings, first: str, second: str) -> bool:
    """Whether they read one quantity. Where the spec does not say, their readings must look the same."""
    ours, theirs = (dimension_of(readings.variables[name]) for name in (first, second))
    if ours is not None and theirs is not None:
        return ours == theirs
    lows, highs = zip(readings.span(first), readings.span(second), strict=True)
    return min(highs) - max(lows) > _ALIKE * (max(highs) - min(lows))


def is_unitless(variable: Variable) -> bool:
    """A bare export gives no units, and then any part is possible."""
    return not variable.unit.text and variable.kind != "status"


def flow_dimension(variable: Variable) -> Dimension | None:
    """None unless it could be a flow in a balance."""
    dimension = variable.unit.dimension
    if variable.counter:
        return combine(dimension, parse_unit("s").dimension, -1)
    return dimension if dimension in _FLOWS or is_unitless(variable) else None


def is_store(variable: Variable) -> bool:
    if variable.counter or variable.kind in ("head", "status"):
        return False
    is_share = variable.unit.dimension == DIMENSIONLESS and variable.kind in ("level", "fill", "ratio")
    return variable.unit.dimension in _STORES or is_share or is_unitless(variable)


def is_squared(variable: Variable) -> bool:
    return dimension_of(variable) in (None, *_SPEEDS)


def products(readings: Readings, target: Variable, sensors: Sequence[str]) -> Iterator[Term]:
    """Products and ratios of the sensors, and of their differences, that come out in the target's unit."""
    variables = [readings.variables[name] for name in sensors if readings.variables[name].kind != "status"]
    factors = [(reading(each.name), each) for each in variables if _has_true_zero(each)]
    factors += [
        (difference(first.name, second.name), first)
        for first, second in combinations(variables, 2)
        if dimension_of(first) == dimension_of(second) and dimension_of(first) in (None, *_POTENTIALS)
    ]
    for (left, above), (right, other) in permutations(factors, 2):
        if set(left.sensors) & set(right.sensors) or len(left.sensors + right.sensors) > 3:
            continue
        in_order = (len(left.sensors), left.text) < (len(right.sensors), right.text)
        if in_order and _agrees(target, above, other, 1):
            yield combined(left, "*", right)
        if _agrees(target, above, other, -1) and _is_clear_of_zero(readings, right):
            yield combined(left, "/", right)


def _has_true_zero(variable: Variable) -> bool:
    return not (variable.unit.offset or (variable.kind == "temperature" and is_unitless(variable)))


def _agrees(target: Variable, left: Variable, right: Variable, power: int) -> bool:
    whole, first, second = map(dimension_of, (target, left, right))
    return whole is None or first is None or second is None or whole in _outcomes(first, second, power)


@cache
def _outcomes(left: Dimension, right: Dimension, power: int) -> set[Dimension]:
    return {combine(combine(left, right, power), each, sign) for each in _PROPERTIES for sign in (1, -1)}


def _is_clear_of_zero(readings: Readings, term: Term) -> bool:
    columns = readings.of(term)
    values = columns.values[0, columns.known] * columns.spread + columns.centre
    return bool(len(values)) and bool((values * columns.centre > 0.05 * columns.centre**2).all())
