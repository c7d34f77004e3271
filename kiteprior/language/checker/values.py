"""A checked expression with what is known about its unit, and the rules for putting two together."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kiteprior.language import limits
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.diagnostics import Fix
from kiteprior.language.expressions import Constant, Expression, Operation, Operator, Reading, Window
from kiteprior.language.faults import Fault, Place
from kiteprior.language.rules.dimensions import BareNumber, DimensionMismatch, OffsetMisuse
from kiteprior.language.rules.names import NotACondition, NotAConstant
from kiteprior.language.rules.structure import InvalidValue, LimitExceeded
from kiteprior.language.spec import DIMENSIONLESS, Dimension, Unit
from kiteprior.language.syntax.formulas import Quantity
from kiteprior.language.syntax.tree import Node
from kiteprior.language.units import NO_UNIT, combine, difference_unit, family_of, parse_unit, si_unit
from kiteprior.language.written_units import enclosed, written_as

_Fold = Callable[..., float]
_ARITHMETIC: dict[str, _Fold] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": math.pow,
    "neg": operator.neg,
}  # fmt: skip
_SHORT_CHAIN = 8
SHORT_WAY = "short_way"
_HELPERS = {
    "m2": "an area",
    "m3": "a volume",
    "kg/m3": "a density",
    "s": "a duration",
    "m": "a length",
    "Pa/m": "a density and gravity",
    "m3/mol": "a molar volume",
}


class Value(NamedTuple):
    expression: Expression
    node: Node
    unit: Unit = NO_UNIT  # The one it was written or declared in where that survives, else SI.
    bare: bool = False  # A constant written without any unit.
    truth: bool = False  # May stand as a condition.
    points: float | None = None  # Absolute temperatures or pressures in it: 1 for T, 0 for T1 - T2.
    increment: bool = False  # An amount per step, read from a counter.
    variable: Symbol | None = None  # The first that it reads.
    label: tuple[Symbol, Node] | None = None  # The first label that it reads, and where.
    depth: int = 1
    size: int = 1
    bearings: int | None = None  # Directions in it: 1 for a vane, 0 for the difference of two.

    @property
    def dimension(self) -> Dimension:
        return self.unit.dimension

    @property
    def constant(self) -> float | None:
        return self.expression.value if isinstance(self.expression, Constant) else None

    @property
    def zero(self) -> float:
        """In SI, where it reads 0 on a scale such as degC or barg."""
        return self.unit.offset * (self.points or 0)

    @property
    def in_words(self) -> str:
        return (
            f"in {self.unit.text}" if self.unit.text else "a bare number" if self.bare else "without a unit"
        )


def derive(expression: Expression, node: Node, parts: Sequence[Value], **traits: Any) -> Value:
    depth, size = 1 + max(part.depth for part in parts), 1 + sum(part.size for part in parts)
    if isinstance(expression, Constant):
        depth = size = 1
    if depth > limits.EXPRESSION_DEPTH or size > limits.EXPRESSION_SIZE:
        bounds = f"{limits.EXPRESSION_DEPTH} levels or {limits.EXPRESSION_SIZE:,} operations"
        raise Fault(LimitExceeded, node, f"with its `let`s written out, this passes {bounds}", "simplify it")
    traits.setdefault("bare", all(part.bare for part in parts))
    variable = next((part.variable for part in parts if part.variable), None)
    label = next((part.label for part in parts if part.label), None)
    return Value(expression, node, variable=variable, label=label, depth=depth, size=size, **traits)


def apply(
    name: Operator, node: Node, parts: Sequence[Value], fold: _Fold | None = None, **traits: Any
) -> Value:
    """An operation, worked out at once on constants if it is arithmetic or has a `fold`."""
    constants, fold = [part.constant for part in parts], fold or _ARITHMETIC.get(name)
    if name == "/" and constants[1] == 0:
        raise Fault(InvalidValue, parts[1].node, "this divides by zero", "check the divisor")
    if fold is None or None in constants:
        return derive(Operation(name, tuple(part.expression for part in parts)), node, parts, **traits)
    try:
        result = fold(*constants)
    except (ArithmeticError, ValueError):
        result = math.nan
    return derive(finite(result, node), node, parts, **traits)


def constant_of(value: Value) -> float:
    if value.constant is None:
        raise Fault(NotAConstant, value.node, "this must be a constant", "use numbers, or a `let` of numbers")
    return value.constant


def as_condition(value: Value) -> Value:
    node = value.node
    if not value.truth:
        example = f"{node.text[:60]} > 0 {value.unit.text}".strip()
        raise Fault(NotACondition, node, "this is a number, not a condition", f"compare it: `{example}`")
    if isinstance(value.expression, Reading | Window):
        return apply("!=", node, [value, Value(Constant(0.0), node)], truth=True)
    return value


def require_plain(value: Value, what: str) -> None:
    if value.dimension != DIMENSIONLESS:
        hint = f"divide it by a reference, such as `1 [{value.unit.text}]`"
        raise Fault(
            DimensionMismatch, value.node, f"{what} can have no dimension, and this is {value.in_words}", hint
        )


def finite(number: float, node: Node) -> Constant:
    if not math.isfinite(number):
        raise Fault(InvalidValue, node, "this is not a finite number", "check its size and its sign")
    return Constant(number + 0.0)


def tidy(number: float) -> float:
    """Without the last digits that a conversion or a sum leaves behind."""
    return float(f"{number:.12g}")


def chain(name: Operator, node: Node, parts: Sequence[Value], fold: _Fold | None = None) -> Value:
    """Joins many operands; a long list is halved, so that 500 flows make a shallow tree."""
    if len(parts) == 1:
        return parts[0]
    cut = len(parts) - 1 if len(parts) <= _SHORT_CHAIN else len(parts) // 2
    return apply(
        name, node, [chain(name, node, parts[:cut], fold), chain(name, node, parts[cut:], fold)], fold
    )


def add_up(node: Node, terms: Sequence[tuple[int, Value]]) -> Value:
    """The sum of terms, each with its sign."""
    values = [value for _, value in terms]
    unit, points = common_unit(values, "add or subtract"), None
    for position, (sign, value) in enumerate(terms):
        if sign > 0 and points and points > 0 and value.unit.offset and value.constant is not None:
            raise _two_points(node, value)
        if value.points is not None and (points is not None or sign > 0 or position == 0):
            points = (points or 0) + sign * value.points
    lead = values[0]
    if points and points > 1 and lead.unit.offset and lead.constant is not None:
        raise _two_points(node, lead)
    if points == 0:
        unit = difference_unit(unit)
    elif points is not None:
        unit = next((value.unit for value in values if value.unit.offset), unit)
    total = _sum_of_directions(node, terms)
    return total._replace(
        node=node, unit=unit, points=points, truth=False, increment=all(one.increment for one in values)
    )


def _two_points(total: Node, value: Value) -> Fault:
    # In parentheses it may be a mean, `(T + 20 degC) / 2`, which a change of unit would spoil.
    grouped = total.last.source.text[total.last.end : total.last.end + 20].lstrip().startswith(")")
    return not_a_difference(value, "this adds two absolute values", fixable=not grouped)


def short_way(angle: Value) -> Value:
    """Between minus and plus half a turn."""
    return apply(SHORT_WAY, angle.node, [angle], unit=angle.unit, bearings=0)


def opposed(terms: Sequence[tuple[int, Value]]) -> bool:
    """Whether one direction is taken from another."""
    return len({sign * value.bearings > 0 for sign, value in terms if value.bearings}) > 1


def _sum_of_directions(node: Node, terms: Sequence[tuple[int, Value]]) -> Value:
    """As `_signed_sum`, with a difference of directions taken the short way before the rest is added."""
    if opposed(terms):
        difference = short_way(_signed_sum(node, [term for term in terms if term[1].bearings]))
        terms = [(1, difference), *(term for term in terms if not term[1].bearings)]
    counts = [sign * value.bearings for sign, value in terms if value.bearings is not None]
    return _signed_sum(node, terms)._replace(bearings=sum(counts) if counts else None)


def _signed_sum(node: Node, terms: Sequence[tuple[int, Value]]) -> Value:
    if len(terms) == 1:
        sign, value = terms[0]
        return value if sign > 0 else apply("neg", node, [value])
    cut = len(terms) - 1 if len(terms) <= _SHORT_CHAIN else len(terms) // 2
    lead = terms[cut][0]
    rest = _signed_sum(node, [(sign * lead, value) for sign, value in terms[cut:]])
    return apply("+" if lead > 0 else "-", node, [_signed_sum(node, terms[:cut]), rest])


def multiply(node: Node, left: Value, right: Value, dividing: bool) -> Value:
    dimension = combine(left.dimension, right.dimension, -1 if dividing else 1)
    unit = written_as(si_unit(dimension), (left.unit, 1), (right.unit, -1 if dividing else 1))
    points = None
    # A plain factor leaves the unit as it is, so `2 * CO2` is still in ppm.
    for kept, factor in ((left, right), (right, left))[: 1 if dividing else 2]:
        if factor.dimension == DIMENSIONLESS and (kept.dimension != DIMENSIONLESS or not factor.unit.text):
            unit = kept.unit
            if kept.points == 0 or (kept.points and factor.constant):
                points = kept.points and kept.points * (factor.constant or 1) ** (-1 if dividing else 1)
            break
    if dimension == DIMENSIONLESS and not dividing and not unit.text:
        unit = next((one.unit for one in (left, right) if one.dimension == DIMENSIONLESS), unit)
    timeless = [one.constant is not None and one.dimension[2] == 0 for one in (left, right)]
    increment = (left.increment and timeless[1]) or (right.increment and timeless[0] and not dividing)
    return apply("/" if dividing else "*", node, [left, right], unit=unit, points=points, increment=increment)


def raised_unit(unit: Unit, power: float, node: Node) -> Unit:
    dimension = combine(DIMENSIONLESS, unit.dimension, power)
    if any(abs(exponent) > limits.EXPONENT for exponent in (power, *dimension)):
        raise Fault(LimitExceeded, node, f"an exponent is beyond ±{limits.EXPONENT}", "use a smaller one")
    magnitude = abs(math.log10(unit.scale) * power)
    if unit.scale == 1 or unit.offset or dimension == DIMENSIONLESS or "^" in unit.text or magnitude > 50:
        return written_as(si_unit(dimension), (unit, power))
    raised = Unit(f"{enclosed(unit.text)}^{power:g}", unit.scale**power, dimension=dimension)
    return written_as(raised, (unit, power)) if unit.written else raised


def common_unit(values: Sequence[Value], verb: str) -> Unit:
    """The unit of values that must be alike."""
    lead = next((one for one in values if one.unit.text), None) or values[0]
    for value in values:
        if value is not lead:
            _agree(lead, value, verb)
    return lead.unit


def comparable(values: Sequence[Value], verb: str) -> Unit:
    """As `common_unit`, for values that are set against each other: zero then has to be the same zero."""
    unit = common_unit(values, verb)
    if absolute := next((one for one in values if one.unit.offset and one.points), None):
        for value in values:
            if value.bare:
                raise _bare(value, absolute, verb)
            if value.points == 0:
                raise not_a_difference(absolute, "this sets a difference against an absolute value", value)
    return unit


def not_a_difference(
    value: Value, message: str, other: Value | None = None, *, fixable: bool = True
) -> Fault:
    difference = difference_unit(value.unit).text
    hint = f"declare a variable that is a difference in {difference}, not {value.unit.text}"
    fix = None
    if value.constant is not None:
        amount = (value.constant - value.unit.offset) / value.unit.scale
        hint = f"for a difference, write `{amount:.10g} {difference}`"
        fix = Fix(value.node.last.location, difference) if fixable and _is_literal(value.node) else None
    related = [(other.node, "this is a difference")] if other else []
    return Fault(OffsetMisuse, value.node, message, hint, related, fix)


def _is_literal(node: Node) -> bool:
    return isinstance(node, Quantity) and node.last.kind == "UNIT"


def _agree(lead: Value, value: Value, verb: str) -> None:
    if value.bare and value.constant == 0:
        return
    if value.bare and lead.unit.text:
        if lead.dimension == DIMENSIONLESS and lead.unit.scale == 1 and verb.startswith("add"):
            return
        raise _bare(value, lead, verb)
    families = {family_of(lead.unit.text), family_of(value.unit.text)} - {None}
    if lead.dimension != value.dimension or len(families) > 1:
        message = f"cannot {verb} a value {lead.in_words} and a value {value.in_words}"
        related = [(lead.node, f"this is {lead.in_words}"), *_declarations(lead, value)]
        raise Fault(DimensionMismatch, value.node, message, _bridge(lead, value), related)


def _bare(number: Value, other: Value, verb: str) -> Fault:
    text = other.unit.text
    example = (
        f"{number.constant:.10g} {f'[{text}]' if set(text) & set(' *()') or text[0].isdigit() else text}"
    )
    related = [(other.node, f"this is {other.in_words}"), *_declarations(other)]
    message = f"cannot {verb} a bare number and a value {other.in_words}"
    return Fault(BareNumber, number.node, message, f"give the number its unit, such as `{example}`", related)


def _declarations(*values: Value) -> list[tuple[Place, str]]:
    symbols = dict.fromkeys(value.variable for value in values)
    return [
        (
            one.token,
            f"`{one.name}` is declared {f'in {one.unit.text}' if one.unit.text else 'without a unit'}",
        )
        for one in symbols
        if one and one.unit
    ]


def _bridge(one: Value, other: Value) -> str:
    """What the two sides differ by."""
    if one.dimension == other.dimension:
        return f"{family_of(one.unit.text)} is not {family_of(other.unit.text)}: use one unit for both"
    if {one.dimension, other.dimension} == {parse_unit("g").dimension, parse_unit("gn").dimension}:
        return "`g` is the gram: write `gn` for standard gravity"
    for text, what in _HELPERS.items():
        for small, large in ((one, other), (other, one)):
            if small.unit.text and combine(small.dimension, parse_unit(text).dimension) == large.dimension:
                return f"multiply `{small.node.text[:60]}` by {what} ({text})"
    return f"they differ by a factor in {si_unit(combine(one.dimension, other.dimension, -1)).text}"
