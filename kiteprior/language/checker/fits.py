"""The part of a law or balance that is learned: each `fit` and `curve`, with what multiplies it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kiteprior.language.checker import terms, values
from kiteprior.language.checker.draft import Draft
from kiteprior.language.checker.formulas import refuse_directions
from kiteprior.language.checker.terms import Signed, holds_fit, is_fit, with_sign
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression, Operation, Wave
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.rules.calls import BadCall
from kiteprior.language.rules.physics import MisplacedFit
from kiteprior.language.spec import DIMENSIONLESS, Curve, CurveInput, Period, Regressor, Unit
from kiteprior.language.syntax.formulas import Call, Formula, Name, Product
from kiteprior.language.units import absolute_unit, combine, difference_unit, si_unit
from kiteprior.language.written_units import enclosed, shown


@dataclass(frozen=True)
class Unknown:
    """What one coefficient multiplies. It enters the residual with `sign`."""

    text: str
    expression: Expression
    units: tuple[Unit, ...] = ()  # Of its factors.
    sign: int = 1
    zero: float = 0.0  # Of a lone temperature or gauge pressure.

    def regressor(self, residual: Unit) -> Regressor:
        for unit in self.units:
            residual = replace(_quotient(residual, unit), written=_written_quotient(residual, unit))
        return Regressor(self.text, with_sign(self.sign, self.expression), residual, self.sign * self.zero)


@dataclass
class Learned:
    unknowns: list[Unknown] = field(default_factory=list)  # The constant is the first.
    curves: list[Curve] = field(default_factory=list)
    margin: float = 1.0
    bearings: bool = False  # A direction is among the arguments of a `fit`.


class _Factor(NamedTuple):
    value: Value
    divides: bool = False

    @property
    def is_number(self) -> bool:
        return self.value.constant is not None and self.value.dimension == DIMENSIONLESS


class _Part(NamedTuple):
    """A `fit` or a `curve`, and what it is multiplied by."""

    call: Call
    sign: int
    factors: tuple[_Factor, ...]

    @property
    def is_curve(self) -> bool:
        return self.call.function.text == "curve"

    @property
    def varying(self) -> list[tuple[Expression, bool]]:
        """Parts that agree in this can share a constant."""
        return [(value.expression, divides) for value, divides in self.factors if value.constant is None]

    def times(
        self, text: str = "", operand: Expression | None = None, *units: Unit, zero: float = 0.0
    ) -> Unknown:
        """The factors times an operand, or by themselves."""
        if not self.factors:
            return Unknown(text or "1", operand or Constant(1.0), units, self.sign, zero)
        text = f"({text})" if " + " in text or " - " in text else text
        above = [one.value.node.text for one in self.factors if not one.divides] + [text] * bool(text)
        below = [one.value.node.text for one in self.factors if one.divides]
        product, *rest = self.factors
        if product.divides:
            product, rest = _Factor(Value(Constant(1.0), self.call, bare=True)), list(self.factors)
        factor = product.value
        for value, divides in rest:
            factor = values.multiply(self.call, factor, value, divides)
        return Unknown(
            " / ".join([" * ".join(above) or "1", *below]),
            Operation("*", (factor.expression, operand)) if operand else factor.expression,
            units if _Factor(factor).is_number else (absolute_unit(factor.unit), *units),
            self.sign,
        )


def learned(summands: Iterable[Signed], draft: Draft, *, one_sided: bool = False) -> Learned:
    """What there is to learn among the summands. Those that are known are passed over."""
    parts = [part for sign, node in summands if holds_fit(node) for part in _parts(node, sign, (), draft)]
    if not parts:
        return Learned()
    margin = 1.0
    if one_sided:
        parts, margin = _without_margin(parts)
    fits = [part for part in parts if not part.is_curve]
    _refuse_twins(fits, [part.varying for part in fits], "put all the terms in one")
    found = Learned([parts[0].times()], margin=margin)
    curves, covered = list[_Part](), [parts[0].varying]
    for part in parts:
        if part.varying not in covered:
            found.unknowns.append(part.times())
            covered.append(part.varying)
        if part.is_curve:
            curves.append(part)
            continue
        for text, value in _arguments(part.call, draft):
            expression, unit, zero = value.expression, difference_unit(value.unit), value.zero
            found.bearings |= bool(value.bearings)
            found.unknowns.append(part.times(text, expression, unit, zero=zero))
            covered.append([*part.varying, (expression, False)])
        for argument in filter(holds_fit, part.call.arguments):
            curves += _parts(argument, part.sign, part.factors, draft)
    for part in curves:
        found.curves.append(_curve(part, draft))
        if part.varying not in covered:  # A curve is learned apart from its level.
            found.unknowns.append(part.times())
            covered.append(part.varying)
    inputs = [{one.value for one in curve.inputs} for curve in found.curves]
    _refuse_twins(curves, list(zip(inputs, (part.varying for part in curves), strict=True)), "remove one")
    return found


def _parts(node: Formula, sign: int, factors: tuple[_Factor, ...], draft: Draft) -> Iterator[_Part]:
    for own, summand in terms.summands(node, sign):
        if is_fit(summand):
            yield _Part(summand, own, factors)
        elif isinstance(summand, Product) and holds_fit(summand):
            inner, known = _split(summand, draft)
            yield from _parts(inner, own, factors + known, draft)
        else:
            message = "this known term cannot be grouped with what is learned"
            raise Fault(MisplacedFit, summand, message, "write it as a term of its own")


def _split(product: Product, draft: Draft) -> tuple[Formula, tuple[_Factor, ...]]:
    """The factor that is learned, and the others."""
    divides = dict(enumerate([False, *(operator.kind == "'/'" for operator in product.operators)]))
    nodes = product.factors
    place, *others = [index for index, node in enumerate(nodes) if holds_fit(node)]
    if others:
        hint = "for two inputs that act together, write `curve(x, y)`"
        raise Fault(MisplacedFit, nodes[others[0]], "two learned parts cannot be multiplied", hint)
    if divides.pop(place):
        hint = "multiply both sides by it"
        raise Fault(MisplacedFit, nodes[place], "nothing can be divided by what is learned", hint)
    known = terms.inputs((nodes[index] for index in divides), draft.formulas)
    for value in known:
        if value.constant == 0:
            raise Fault(MisplacedFit, value.node, "a factor of zero leaves nothing to learn", "remove it")
    return nodes[place], tuple(map(_Factor, known, divides.values()))


def _without_margin(parts: list[_Part]) -> tuple[list[_Part], float]:
    """Takes out the plain numbers, which the coefficients would otherwise undo."""
    stripped, margins = [], []
    for part in parts:
        number = Value(Constant(1.0), part.call)
        for value, divides in (one for one in part.factors if one.is_number):
            number = values.multiply(part.call, number, value, divides)
        amount = values.constant_of(number)
        margins.append(values.tidy(abs(amount)))
        if margins[-1] != margins[0]:
            message = "a one-sided law has one margin, and this part has another"
            hint = "put the parts together, as in `0.9 * fit(x, curve(y))`"
            raise Fault(MisplacedFit, part.call, message, hint, [(parts[0].call, "the first")])
        rest = tuple(one for one in part.factors if not one.is_number)
        stripped.append(_Part(part.call, part.sign * int(math.copysign(1, amount)), rest))
    return stripped, margins[0]


def _refuse_twins(parts: list[_Part], traits: Sequence[object], hint: str) -> None:
    for index, part in enumerate(parts):
        if (first := traits.index(traits[index])) != index:
            message = f"a second `{part.call.function.text}` cannot be told apart from the first"
            raise Fault(MisplacedFit, part.call, message, hint, [(parts[first].call, "the first")])


def _arguments(fit: Call, draft: Draft) -> Iterator[tuple[str, Value]]:
    """The arguments of a `fit` other than its curves, in order, each period as its sines and cosines."""
    refuse_directions(fit)
    symbols = {one: draft.formulas.table.values.get(one.first.value) for one in fit.all(Name)}
    clocks: dict[Formula, str] = {
        one: symbol.name for one, symbol in symbols.items() if symbol and symbol.kind == "period"
    }
    arguments = [one for one in fit.arguments if not holds_fit(one)]
    checked = iter(terms.inputs((one for one in arguments if one not in clocks), draft.formulas))
    for argument in arguments:
        if argument not in clocks:
            if (value := next(checked)).constant is not None:
                message = "a constant adds nothing to a `fit`"
                raise Fault(MisplacedFit, argument, message, "remove it: `fit` has its own")
            yield argument.text, value
        elif period := draft.periods.get(clocks[argument]):
            yield from ((text, Value(wave, argument)) for text, wave in _waves(period))
        else:
            raise AlreadyReported


def _waves(period: Period) -> Iterator[tuple[str, Expression]]:
    for harmonic in range(1, period.harmonics + 1):
        for wave in (Wave("sin", period.length, harmonic), Wave("cos", period.length, harmonic)):
            yield f"{wave.function}({period.name}, {harmonic})", wave


def _curve(part: _Part, draft: Draft) -> Curve:
    call = part.call
    if not part.is_curve:
        raise Fault(MisplacedFit, call, "`fit` cannot stand here", "list its arguments in the outer `fit`")
    if len(call.arguments) not in (1, 2):
        hint = "write `curve(x)` or `curve(x, y)`; for more inputs, add curves up"
        raise Fault(BadCall, call, f"`curve` cannot take {len(call.arguments)} argument(s)", hint)
    inputs: list[CurveInput] = []
    checked = terms.inputs(call.arguments, draft.formulas)
    for value, direction in zip(checked, call.directions, strict=True):
        if value.constant is not None:
            raise Fault(MisplacedFit, value.node, "a `curve` cannot follow a constant", "name a variable")
        if any(one.value == value.expression for one in inputs):
            raise Fault(MisplacedFit, value.node, "this `curve` has the same input twice", "remove one")
        inputs.append(CurveInput(value.node.text, value.expression, shown(value.unit), direction))
    factor = part.times()
    return Curve(call.text, tuple(inputs), with_sign(factor.sign, factor.expression))


def _quotient(residual: Unit, term: Unit) -> Unit:
    if not term.text:
        return residual
    dimension = combine(residual.dimension, term.dimension, -1)
    if residual.text == term.text or residual.scale == term.scale == 1:
        return si_unit(dimension)
    above = enclosed(residual.text) if residual.text else "1"
    return Unit(f"{above}/{enclosed(term.text)}", residual.scale / term.scale, dimension=dimension)


def _written_quotient(residual: Unit, term: Unit) -> str:
    above, below = shown(residual).text, shown(term).text
    if not below or above == below:
        return "" if below else above
    return f"{enclosed(above) if above else 1}/{enclosed(below)}"
