"""What laws and balances share: their summands, their guard and their tolerance."""

from collections.abc import Iterable, Iterator
from typing import TypeGuard

from kiteprior.language.checker import values
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression, Operation
from kiteprior.language.faults import Fault, Place
from kiteprior.language.rules.names import LabelLeak
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import Term
from kiteprior.language.syntax.formulas import Call, Formula, Parenthesised, Product, Sign, Sum
from kiteprior.language.syntax.statement import Limit, When, Within

Signed = tuple[int, Formula]
SignedValue = tuple[int, Value]


def is_fit(node: Formula) -> TypeGuard[Call]:
    """A lone `curve(x)` is `fit(curve(x))`."""
    return isinstance(node, Call) and node.function.text in ("fit", "curve")


def _parts(node: Formula) -> list[Signed]:
    """What a sum, a sign or a pair of parentheses adds up."""
    match node:
        case Sum():
            return list(zip(node.signs, node.terms, strict=True))
        case Sign():
            return [(node.sign, node.operand)]
        case Parenthesised():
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
    parts = node.factors if isinstance(node, Product) else [part for _, part in _parts(node)]
    return is_fit(node) or any(map(holds_fit, parts))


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
    """The terms that are not learned."""
    kept = [(sign, node) for sign, node in signed if not holds_fit(node)]
    checked = inputs((node for _, node in kept), formulas)
    return [(sign, value) for (sign, _), value in zip(kept, checked, strict=True)]


def as_terms(signed: list[SignedValue]) -> tuple[Term, ...]:
    return tuple(
        Term(value.node.text, with_sign(sign, value.expression), sign * value.zero) for sign, value in signed
    )


def guard_of(when: When | None, formulas: Formulas) -> Expression | None:
    return unlabelled(formulas.condition(when.value)).expression if when else None


def with_sign(sign: int, expression: Expression) -> Expression:
    if sign > 0:
        return expression
    return (
        Constant(0.0 - expression.value)
        if isinstance(expression, Constant)
        else Operation("neg", (expression,))
    )


def negative(node: Place, clause: Within | Limit) -> Fault:
    noun = "limit" if isinstance(clause, Limit) else "tolerance"
    return Fault(InvalidValue, node, f"a {noun} cannot be negative", "drop the sign")


def tolerance(within: Within | Limit | None, like: Value, formulas: Formulas) -> float:
    """In SI. It is a difference, so `within 0.5 degC` is half a kelvin."""
    if within is None:
        return 0.0
    amount, value = formulas.constant(within.value)
    values.common_unit([like, value], "compare")
    if (amount := amount - value.unit.offset) < 0:
        raise negative(value.node, within)
    return values.tidy(amount)
