"""Checks the syntax of an expression into a Value."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

from kiteprior.language import limits
from kiteprior.language.checker import values
from kiteprior.language.checker.grid import Grid
from kiteprior.language.checker.symbols import Symbol, SymbolTable
from kiteprior.language.checker.values import Value, apply
from kiteprior.language.expressions import Constant, LastRow, Reading
from kiteprior.language.faults import AlreadyReported, Fault, Report
from kiteprior.language.functions import FUNCTIONS, Application
from kiteprior.language.rules import names
from kiteprior.language.rules.calls import BadCall
from kiteprior.language.rules.dimensions import UnknownUnit
from kiteprior.language.rules.physics import MisplacedFit
from kiteprior.language.rules.structure import LimitExceeded
from kiteprior.language.spec import Unit
from kiteprior.language.syntax.lexer import value_of
from kiteprior.language.syntax.tree import Node, Token
from kiteprior.language.units import UnitError, parse_unit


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
        return values.as_condition(self.value(node))

    def constant(self, node: Node) -> tuple[float, Value]:
        value = self.value(node)
        return values.constant_of(value), value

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
        values.require_plain(exponent, "an exponent")
        if exponent.constant is None:
            values.require_plain(base, "a value raised to a varying power")
            return apply("^", node, [base, exponent])
        return apply("^", node, [base, exponent], unit=values.raised_unit(base.unit, exponent.constant, node))

    def _comparison(self, node: Node) -> Value:
        sides = self.each(node.nodes)
        values.comparable(sides, "compare")
        return apply(node.own_tokens[0].kind[1:-1], node, sides, truth=True, bare=False)

    def _negation(self, node: Node) -> Value:
        return apply("not", node, [self.condition(node.nodes[0])], truth=True)

    def _all(self, node: Node) -> Value:
        return replace(values.chain("and", node, self.each(node.nodes, self.condition)), truth=True)

    def _any(self, node: Node) -> Value:
        return replace(values.chain("or", node, self.each(node.nodes, self.condition)), truth=True)

    def _call(self, node: Node) -> Value:
        name, arguments = node.first.text, node.nodes
        if (function := FUNCTIONS.get(name)) is None:
            hint = self.report.suggest(name, FUNCTIONS) or f"the functions are {', '.join(FUNCTIONS)}"
            raise Fault(BadCall, node.first, f"there is no function `{name}`", hint)
        if function.check is None:
            hint = "add or subtract it in a `law` or `conserve`; it cannot be scaled, named or nested"
            raise Fault(MisplacedFit, node, f"`{name}` cannot stand here", hint)
        if not function.takes(len(arguments)):
            message = f"`{name}` cannot take {len(arguments)} argument(s)"
            raise Fault(BadCall, node, message, f"write `{function.usage}`")
        return function.check(Application(function, node, self.each(arguments), self.known_grid))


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
