"""What laws and balances share: their summands, their `fit` and their tolerance."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeGuard

from kiteprior.language.checker import values
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression, Operation, Wave
from kiteprior.language.faults import AlreadyReported, Fault, Place
from kiteprior.language.rules.names import LabelLeak
from kiteprior.language.rules.physics import MisplacedFit
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import Period, Regressor, Term, Unit
from kiteprior.language.syntax.formulas import Call, Formula, Group, Name, Sign, Sum
from kiteprior.language.syntax.statement import When, Within
from kiteprior.language.units import NO_UNIT, combine, difference_unit, si_unit

Signed = tuple[int, Formula]
SignedValue = tuple[int, Value]


@dataclass(frozen=True)
class Unknown:
    """What one coefficient of a `fit` multiplies."""

    text: str
    expression: Expression
    unit: Unit = NO_UNIT


def is_fit(node: Formula) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function.text == "fit"


def _parts(node: Formula) -> list[Signed]:
    """What a sum, a sign or a pair of parentheses adds up."""
    match node:
        case Sum():
            return list(zip(node.signs, node.terms, strict=True))
        case Sign():
            return [(node.sign, node.operand)]
        case Group():
            return [(1, node.inner)]
    return []


def summands(node: Formula, sign: int = 1) -> Iterator[Signed]:
    """The terms of a sum. Parentheses are opened only to reach a `fit`."""
    if (parts := _parts(node)) and (isinstance(node, Sum) or holds_fit(node)):
        for own, part in parts:
            yield from summands(part, sign * own)
    else:
        yield sign, node


def holds_fit(node: Formula) -> bool:
    return is_fit(node) or any(holds_fit(part) for _, part in _parts(node))


def single_fit(terms: Iterable[Signed]) -> tuple[int, Call] | None:
    fits = [(sign, node) for sign, node in terms if is_fit(node)]
    if len(fits) > 1:
        message = "a second `fit` cannot be told apart from the first"
        raise Fault(
            MisplacedFit, fits[1][1], message, "put all the terms in one", [(fits[0][1], "the first")]
        )
    return fits[0] if fits else None


def unlabelled(value: Value) -> Value:
    if value.label:
        label, read = value.label
        related: list[tuple[Place, str]] = [(label.token, "declared a label here")]
        direct = read.first.source is value.node.first.source and (
            value.node.first.start <= read.first.start <= value.node.last.start
        )
        if not direct:
            related.insert(0, (read, "read here"))
        message = f"only an `event` may read the label `{label.name}`"
        hint = "the model would be given the answer; if it is really a sensor, declare it with `var`"
        raise Fault(LabelLeak, read if direct else value.node, message, hint, related)
    return value


def inputs(nodes: Iterable[Formula], formulas: Formulas) -> list[Value]:
    """Values that the model will see."""
    return formulas.each(nodes, lambda node: unlabelled(formulas.value(node)))


def known(signed: list[Signed], formulas: Formulas) -> list[SignedValue]:
    """The terms other than the `fit`."""
    kept = [(sign, node) for sign, node in signed if not is_fit(node)]
    checked = inputs((node for _, node in kept), formulas)
    return [(sign, value) for (sign, _), value in zip(kept, checked, strict=True)]


def as_terms(signed: list[SignedValue]) -> tuple[Term, ...]:
    return tuple(Term(value.node.text, with_sign(sign, value.expression)) for sign, value in signed)


def guard_of(when: When | None, formulas: Formulas) -> Expression | None:
    return unlabelled(formulas.condition(when.value)).expression if when else None


def unknowns(fit: Call, formulas: Formulas, periods: Mapping[str, Period]) -> list[Unknown]:
    """The arguments of a `fit` in order, each period as its sines and cosines."""
    symbols = {one: formulas.table.values.get(one.first.value) for one in fit.all(Name)}
    clocks: dict[Formula, str] = {
        one: symbol.name for one, symbol in symbols.items() if symbol and symbol.kind == "period"
    }
    checked = iter(inputs((one for one in fit.arguments if one not in clocks), formulas))
    found = []
    for argument in fit.arguments:
        if argument not in clocks:
            if (value := next(checked)).constant is not None:
                raise Fault(
                    MisplacedFit,
                    argument,
                    "a constant adds nothing to a `fit`",
                    "remove it: `fit` has its own",
                )
            found.append(Unknown(argument.text, value.expression, difference_unit(value.unit)))
        elif period := periods.get(clocks[argument]):
            found += _waves(period)
        else:
            raise AlreadyReported
    return found


def _waves(period: Period) -> Iterator[Unknown]:
    for harmonic in range(1, period.harmonics + 1):
        for wave in (Wave("sin", period.length, harmonic), Wave("cos", period.length, harmonic)):
            yield Unknown(f"{wave.function}({period.name}, {harmonic})", wave)


def regressors(sign: int, unknowns: list[Unknown], residual: Unit) -> list[Regressor]:
    return [
        Regressor(one.text, with_sign(sign, one.expression), _coefficient_unit(residual, one.unit))
        for one in [Unknown("1", Constant(1.0)), *unknowns]
    ]


def _coefficient_unit(residual: Unit, term: Unit) -> Unit:
    if not term.text:
        return residual
    dimension = combine(residual.dimension, term.dimension, -1)
    if residual.text == term.text or residual.scale == term.scale == 1:
        return si_unit(dimension)
    above = values.enclosed(residual.text) if residual.text else "1"
    return Unit(f"{above}/{values.enclosed(term.text)}", residual.scale / term.scale, dimension=dimension)


def with_sign(sign: int, expression: Expression) -> Expression:
    if sign > 0:
        return expression
    return (
        Constant(0.0 - expression.value)
        if isinstance(expression, Constant)
        else Operation("neg", (expression,))
    )


def tolerance(within: Within | None, like: Value, formulas: Formulas) -> float:
    """In SI. It is a difference, so `within 0.5 degC` is half a kelvin."""
    if within is None:
        return 0.0
    amount, value = formulas.constant(within.value)
    values.common_unit([like, value], "compare")
    if (amount := amount - value.unit.offset) < 0:
        raise Fault(InvalidValue, value.node, "a tolerance cannot be negative", "drop the sign")
    return values.tidy(amount)
