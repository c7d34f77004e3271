"""Checks the syntax of an expression into a Value."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal, cast

from kiteprior.language import limits
from kiteprior.language.checker import values
from kiteprior.language.checker.grid import Grid
from kiteprior.language.checker.symbols import Symbol, SymbolTable
from kiteprior.language.checker.values import Value, apply, derive
from kiteprior.language.expressions import Constant, LastRow, Operator, Reading, Window
from kiteprior.language.faults import AlreadyReported, Fault, Report
from kiteprior.language.rules import names
from kiteprior.language.rules.dimensions import BadDuration, DimensionMismatch, UnknownUnit
from kiteprior.language.rules.physics import MisplacedFit
from kiteprior.language.rules.structure import LimitExceeded
from kiteprior.language.spec import DIMENSIONLESS, Unit
from kiteprior.language.syntax.lexer import value_of
from kiteprior.language.syntax.tree import Node, Token
from kiteprior.language.units import UnitError, combine, difference_unit, parse_unit, si_unit

FUNCTIONS = {
    "abs": "abs(x)", "sqrt": "sqrt(x)", "exp": "exp(x)", "log": "log(x)", "min": "min(a, b, …)",
    "max": "max(a, b, …)", "lag": "lag(x, duration)", "rate": "rate(x)", "mean": "mean(x, duration)",
    "std": "std(x, duration)", "fit": "fit(a, b, …)",
}  # fmt: skip


def unit_of(token: Token) -> Unit:
    try:
        return parse_unit(value_of(token))
    except UnitError as error:
        hint = error.hint
        if token.kind == "UNIT" and "/" in token.text:
            hint += " (to divide by a name, put a space before the /)"
        raise Fault(UnknownUnit, token, error.message, hint) from None


def signed_terms(node: Node) -> list[tuple[int, Node]]:
    signs = [1, *(-1 if token.kind == "'-'" else 1 for token in node.own_tokens)]
    return list(zip(signs, node.nodes, strict=True))


class Formulas:
    def __init__(self, table: SymbolTable, report: Report) -> None:
        self.table = table
        self.report = report
        self.grid: Grid | None = None  # Until `step` is known.
        self.finding_step: Node | None = None
        self.allow_last = False
        self._known: dict[Symbol, Value | None] = {}  # None if its declaration has an error.
        self._declared: dict[Node, Value | None] = {}  # What the names of one `var` line share.
        self._resolving: list[Symbol] = []
        self._depth = 0

    def value(self, node: Node) -> Value:
        if self._depth >= limits.EXPRESSION_DEPTH:
            message = f"with its `let`s written out, this passes {limits.EXPRESSION_DEPTH} levels"
            raise Fault(LimitExceeded, node, message, "simplify it")
        self._depth += 1
        try:
            return cast(Value, getattr(self, f"_{node.kind}")(node))
        finally:
            self._depth -= 1

    def each(self, nodes: Iterable[Node], check: Callable[[Node], Value] | None = None) -> list[Value]:
        """Checks all of the nodes, even after one has failed."""
        results = []
        for node in nodes:
            results.append(self.report.attempt(check or self.value, node))
        if not all(results):
            raise AlreadyReported
        return cast(list[Value], results)

    def condition(self, node: Node) -> Value:
        value = self.value(node)
        if not value.truth:
            example = f"{node.text[:60]} > 0 {value.unit.text}".strip()
            raise Fault(
                names.NotACondition, node, "this is a number, not a condition", f"compare it: `{example}`"
            )
        if isinstance(value.expression, Reading | Window):
            return apply("!=", node, [value, Value(Constant(0.0), node)], truth=True)
        return value

    def constant(self, node: Node) -> tuple[float, Value]:
        value = self.value(node)
        if value.constant is None:
            raise Fault(
                names.NotAConstant, node, "this must be a constant", "use numbers, or a `let` of numbers"
            )
        return value.constant, value

    def steps(self, node: Node, what: str, *, least: int = 1, round_up: bool = False) -> int:
        _, value = self.constant(node)
        return self.known_grid().steps(value, what, least, round_up)

    def known_grid(self) -> Grid:
        if self.finding_step:
            message = "the step cannot depend on a window or a rate"
            raise Fault(names.NotAConstant, self.finding_step, message, "give it as a number")
        if self.grid is None:
            raise AlreadyReported
        return self.grid

    def symbol(self, node: Node) -> Symbol:
        if (symbol := self.table.values.get(value_of(node.first))) is None:
            raise AlreadyReported
        return symbol

    def define(self, symbol: Symbol) -> Value | None:
        """The value of a variable, label or `let`, worked out on first use."""
        if symbol not in self._known:
            self._resolving.append(symbol)
            allowed, self.allow_last = self.allow_last, False
            if symbol.kind == "let":
                value = self.report.attempt(self.value, symbol.statement.nodes[1])
            else:
                value = self._reading(symbol)
            self._known[symbol], symbol.unit = value, value.unit if value else None
            self.allow_last = allowed
            self._resolving.pop()
        return self._known[symbol]

    def _reading(self, symbol: Symbol) -> Value | None:
        if symbol.statement not in self._declared:
            self._declared[symbol.statement] = self.report.attempt(_declared_value, symbol.statement)
        if (value := self._declared[symbol.statement]) is None:
            return None
        return replace(
            value, expression=Reading(symbol.name), variable=symbol if symbol.kind == "var" else None
        )

    def _name(self, node: Node) -> Value:
        symbol = self.symbol(node)
        if symbol.kind in ("period", "calendar"):
            hint = (
                f"use it as `fit({symbol.name})`"
                if symbol.kind == "period"
                else "it reaches the model by itself"
            )
            message = f"`{symbol.name}` is a {symbol.kind}, which has no value"
            raise Fault(names.MisusedName, node, message, hint, [(symbol.token, "declared here")])
        if symbol in self._resolving:
            loop = self._resolving[self._resolving.index(symbol) :]
            message = f"`let` depends on itself: {' -> '.join(one.name for one in [*loop, symbol])}"
            related = [(one.token, "part of the loop") for one in loop[:5]]
            raise Fault(
                names.CircularLet, node, message, "define one of them from variables or numbers", related
            )
        if (value := self.define(symbol)) is None:
            raise AlreadyReported
        return replace(value, node=node, label=(symbol, node) if symbol.kind == "label" else value.label)

    def _quantity(self, node: Node, sign: int = 1) -> Value:
        unit = unit_of(node.last) if len(node.children) > 1 else Unit()
        number = values.finite(sign * float(node.first.text) * unit.scale + unit.offset, node)
        return Value(number, node, unit, bare=not unit.text, points=1 if unit.offset else None)

    def _pi(self, node: Node) -> Value:
        return Value(Constant(math.pi), node, bare=True)

    def _last(self, node: Node) -> Value:
        if not self.allow_last:
            raise Fault(
                names.LabelLeak, node, "only an `event` may read `last`", "it tells when a series will end"
            )
        return Value(LastRow(), node, truth=True)

    def _group(self, node: Node) -> Value:
        return replace(self.value(node.nodes[0]), node=node)

    def _list(self, node: Node) -> Value:
        hint = "a list can be given to a component, for use in a balance, a `cause` or a call"
        raise Fault(names.MisusedName, node, "a single value is needed here, not a list", hint)

    def _sign(self, node: Node) -> Value:
        operand, sign = node.nodes[0], -1 if node.first.kind == "'-'" else 1
        if operand.kind == "quantity":  # -5 degC is 268.15 K, not -278.15 K.
            return replace(self._quantity(operand, sign), node=node)
        return values.add_up(node, [(sign, self.value(operand))])

    def _sum(self, node: Node) -> Value:
        signs = [sign for sign, _ in signed_terms(node)]
        return values.add_up(node, list(zip(signs, self.each(node.nodes), strict=True)))

    def _product(self, node: Node) -> Value:
        result, *factors = self.each(node.nodes)
        for token, factor in zip(node.own_tokens, factors, strict=True):
            result = values.multiply(node, result, factor, token.kind == "'/'")
        return result

    def _power(self, node: Node) -> Value:
        base, exponent = self.each(node.nodes)
        _require_plain(exponent, "an exponent")
        if exponent.constant is None:
            _require_plain(base, "a value raised to a varying power")
            return apply("^", node, [base, exponent])
        return apply("^", node, [base, exponent], unit=values.raised_unit(base.unit, exponent.constant, node))

    def _comparison(self, node: Node) -> Value:
        sides = self.each(node.nodes)
        values.comparable(sides, "compare")
        return apply(cast(Operator, node.own_tokens[0].kind[1:-1]), node, sides, truth=True, bare=False)

    def _negation(self, node: Node) -> Value:
        return apply("not", node, [self.condition(node.nodes[0])], truth=True)

    def _all(self, node: Node) -> Value:
        return replace(values.chain("and", node, self.each(node.nodes, self.condition)), truth=True)

    def _any(self, node: Node) -> Value:
        return replace(values.chain("or", node, self.each(node.nodes, self.condition)), truth=True)

    def _call(self, node: Node) -> Value:
        name, arguments = node.first.text, node.nodes
        self._check_call(node)
        if name in ("lag", "mean", "std"):
            return self._window(cast(Literal["lag", "mean", "std"], name), node)
        operand, *others = operands = self.each(arguments)
        if name == "rate":
            return self._rate(node, operand)
        if others:
            unit = values.comparable(operands, "compare")
            points = next((one.points for one in operands if one.points is not None), None)
            return replace(values.chain(cast(Operator, name), node, operands), unit=unit, points=points)
        if name == "abs":
            return apply("abs", node, operands, unit=operand.unit, points=operand.points)
        if name == "sqrt":
            return apply("sqrt", node, operands, unit=values.raised_unit(operand.unit, 0.5, node))
        _require_plain(operand, f"the argument of `{name}`")
        return apply(cast(Operator, name), node, operands)

    def _check_call(self, node: Node) -> None:
        name, count = node.first.text, len(node.nodes)
        if name == "fit":
            hint = "add or subtract it in a `law` or `conserve`; it cannot be scaled, named or nested"
            raise Fault(MisplacedFit, node, "`fit` cannot stand here", hint)
        if name not in FUNCTIONS:
            hint = self.report.suggest(name, FUNCTIONS) or f"the functions are {', '.join(FUNCTIONS)}"
            raise Fault(names.BadCall, node.first, f"there is no function `{name}`", hint)
        usage = FUNCTIONS[name]
        if count < 2 if "…" in usage else count != 1 + usage.count(","):
            raise Fault(names.BadCall, node, f"`{name}` cannot take {count} argument(s)", f"write `{usage}`")

    def _window(self, function: Literal["lag", "mean", "std"], node: Node) -> Value:
        operand, duration = self.each(node.nodes)
        if duration.constant is not None and duration.constant < 0:
            raise Fault(
                BadDuration, duration.node, "no expression may see the future", "use a duration above zero"
            )
        steps = self.steps(
            duration.node, f"the duration of `{function}`", least=2 if function == "std" else 1
        )
        spread = function == "std"
        return derive(
            Window(function, operand.expression, steps),
            node,
            [operand],
            unit=difference_unit(operand.unit) if spread else operand.unit,
            points=0 if spread else operand.points,
            truth=operand.truth and function == "lag",
            increment=operand.increment,
            bare=False,
        )

    def _rate(self, node: Node, operand: Value) -> Value:
        grid = self.known_grid()
        before = derive(Window("lag", operand.expression, 1), node, [operand])
        change = apply("-", node, [operand, before])
        unit = si_unit(combine(operand.dimension, grid.unit.dimension, -1))
        unit = difference_unit(operand.unit) if grid.counted else unit
        return apply("/", node, [change, Value(Constant(grid.step), node)], unit=unit, points=0)


def _declared_value(statement: Node) -> Value:
    reading = Reading("")
    if statement.kind == "label":
        return Value(reading, statement, truth=True)
    written = [token for token in statement.own_tokens if token.kind == "BRACKETED_UNIT"]
    unit = unit_of(written[0]) if written else Unit()
    kind = statement.all("kind")[0].first.text.casefold()
    counter = statement.find("counter") is not None
    absolute = (unit.offset or kind in ("temperature", "pressure")) and not counter
    return Value(
        reading, statement, unit, truth=kind == "status", points=1 if absolute else None, increment=counter
    )


def _require_plain(value: Value, what: str) -> None:
    if value.dimension != DIMENSIONLESS:
        hint = f"divide it by a reference, such as `1 [{value.unit.text}]`"
        raise Fault(
            DimensionMismatch, value.node, f"{what} can have no dimension, and this is {value.in_words}", hint
        )
