"""What laws and balances share: their summands, their `fit` and their tolerance."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from kiteprior.language.checker import values
from kiteprior.language.checker.formulas import Formulas, signed_terms
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression, Operation, Wave
from kiteprior.language.faults import AlreadyReported, Fault, Place
from kiteprior.language.rules.names import LabelLeak
from kiteprior.language.rules.physics import MisplacedFit
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import Period, Unit
from kiteprior.language.syntax.lexer import value_of
from kiteprior.language.syntax.tree import Node
from kiteprior.language.units import NO_UNIT, combine, difference_unit, si_unit

Signed = tuple[int, Node]


@dataclass(frozen=True)
class Unknown:
    """What one coefficient of a `fit` multiplies."""

    text: str
    expression: Expression
    unit: Unit = NO_UNIT


def is_fit(node: Node) -> bool:
    return node.kind == "call" and node.first.text == "fit"


def summands(node: Node, sign: int = 1) -> Iterator[Signed]:
    """The terms of a sum. Parentheses are opened only to reach a `fit`."""
    if node.kind == "sum":
        parts = [(sign * own, part) for own, part in signed_terms(node)]
    elif node.kind in ("group", "sign") and holds_fit(node):
        parts = [(-sign if node.first.kind == "'-'" and node.kind == "sign" else sign, node.nodes[0])]
    else:
        yield sign, node
        return
    for own, part in parts:
        yield from summands(part, own)


def holds_fit(node: Node) -> bool:
    return is_fit(node) or (node.kind in ("group", "sign", "sum") and any(map(holds_fit, node.nodes)))


def single_fit(terms: Iterable[Signed]) -> Signed | None:
    fits = [term for term in terms if is_fit(term[1])]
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


def inputs(nodes: Iterable[Node], formulas: Formulas) -> list[Value]:
    """Values that the model will see."""
    return formulas.each(nodes, lambda node: unlabelled(formulas.value(node)))


def guard_of(when: Node | None, formulas: Formulas) -> Expression | None:
    return unlabelled(formulas.condition(when.nodes[0])).expression if when else None


def unknowns(fit: Node, formulas: Formulas, periods: Mapping[str, Period]) -> list[Unknown]:
    """The arguments of a `fit` in order, each period as its sines and cosines."""
    symbols = {one: formulas.table.values.get(value_of(one.first)) for one in fit.all("name")}
    clocks = {one: symbol.name for one, symbol in symbols.items() if symbol and symbol.kind == "period"}
    checked = iter(inputs((one for one in fit.nodes if one not in clocks), formulas))
    found = []
    for argument in fit.nodes:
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


def coefficient_unit(residual: Unit, term: Unit) -> Unit:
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


def tolerance(within: Node | None, like: Value, formulas: Formulas) -> float:
    """In SI. It is a difference, so `within 0.5 degC` is half a kelvin."""
    if within is None:
        return 0.0
    amount, value = formulas.constant(within.nodes[0])
    values.common_unit([like, value], "compare")
    if (amount := amount - value.unit.offset) < 0:
        raise Fault(InvalidValue, value.node, "a tolerance cannot be negative", "drop the sign")
    return values.tidy(amount)
