"""Checks the syntax of an expression into a Value."""

import math
from collections.abc import Callable, Iterable
from itertools import chain
from typing import assert_never, cast

from kiteprior.language import limits
from kiteprior.language.checker import values
from kiteprior.language.checker.grid import Grid
from kiteprior.language.checker.symbols import Symbol, SymbolTable
from kiteprior.language.checker.values import Value, apply
from kiteprior.language.expressions import Constant, LastRow
from kiteprior.language.faults import AlreadyReported, Fault, Report
from kiteprior.language.functions import FUNCTIONS, Application
from kiteprior.language.rules import names
from kiteprior.language.rules.calls import BadCall
from kiteprior.language.rules.dimensions import UnknownUnit
from kiteprior.language.rules.physics import MisplacedFit
from kiteprior.language.rules.structure import LimitExceeded
from kiteprior.language.spec import Unit
from kiteprior.language.syntax import formulas as syntax
from kiteprior.language.syntax.formulas import Formula
from kiteprior.language.syntax.lexer import unit_texts
from kiteprior.language.syntax.statement import Statement
from kiteprior.language.syntax.tree import Node, Token
from kiteprior.language.units import UnitError, parse_unit


def unit_of(token: Token) -> Unit:
    return _unit(token.value, token)


def units_of(token: Token) -> list[Unit]:
    """Those on each side of the arrow, if it has one."""
    return [_unit(text, token) for text in unit_texts(token)]


def _unit(text: str, token: Token) -> Unit:
    try:
        return parse_unit(text, token.source.edition)
    except UnitError as error:
        hint = error.hint
        if token.kind == "UNIT" and "/" in token.text:
            hint += " (to divide by a name, put a space before the /)"
        raise Fault(UnknownUnit, token, error.message, hint) from None


def refuse_directions(call: syntax.Call) -> None:
    if direction := call.find(syntax.Direction):
        message = f"only an input of `curve` can be `{direction.text}`"
        raise Fault(BadCall, direction, message, f"write `curve(x {direction.text})`, or remove the word")


class Definition(Statement):
    """A statement whose names have a value."""

    namespaces = ("value",)

    def has_value(self, name: Token) -> bool:
        return True

    def value_of(self, symbol: Symbol, formulas: "Formulas") -> Value:
        raise NotImplementedError


class Callee(Definition):
    """A statement whose name is called with one argument."""

    def has_value(self, name: Token) -> bool:
        return False

    def called(self, call: syntax.Call, own: Value, argument: Value) -> Value:
        """`own` is what `value_of` gave."""
        raise NotImplementedError


class Formulas:
    def __init__(self, table: SymbolTable, report: Report) -> None:
        self.table = table
        self.report = report
        self.grid: Grid | None = None  # Until `step` is known.
        self.finding_step: Node | None = None
        self.allow_last = False
        self.shared: dict[Node, Value | None] = {}  # What the names of one statement have in common.
        self._known: dict[Symbol, Value | None] = {}  # None if its declaration has an error.
        self._resolving: list[Symbol] = []
        self._depth = 0

    def value(self, node: Formula) -> Value:
        if self._depth >= limits.EXPRESSION_DEPTH:
            message = f"with its `let`s written out, this passes {limits.EXPRESSION_DEPTH} levels"
            raise Fault(LimitExceeded, node, message, "simplify it")
        self._depth += 1
        try:
            match node:
                case syntax.Name():
                    return self._name(node)
                case syntax.Quantity():
                    return _quantity(node)
                case syntax.Product():
                    return self._product(node)
                case syntax.Sum():
                    return values.add_up(node, list(zip(node.signs, self.each(node.terms), strict=True)))
                case syntax.Sign(operand=syntax.Quantity() as operand):  # -5 degC is 268.15 K, not -278.15 K.
                    return _quantity(operand, node.sign)._replace(node=node)
                case syntax.Sign():
                    return values.add_up(node, [(node.sign, self.value(node.operand))])
                case syntax.Power():
                    return self._power(node)
                case syntax.Call():
                    return self._call(node)
                case syntax.Parenthesised():
                    return self.value(node.inner)._replace(node=node)
                case syntax.Comparison():
                    values.comparable(sides := self.each(node.sides), "compare")
                    if values.opposed(signed := list(zip((1, -1), sides, strict=True))):
                        sides = [values.add_up(node, signed), Value(Constant(0.0), node)]
                    return apply(node.operator.kind.strip("'"), node, sides, truth=True, bare=False)
                case syntax.Negation():
                    return apply("not", node, [self.condition(node.operand)], truth=True)
                case syntax.Conjunction() | syntax.Disjunction():
                    word = "and" if isinstance(node, syntax.Conjunction) else "or"
                    operands = self.each(node.operands, self.condition)
                    return values.chain(word, node, operands)._replace(truth=True)
                case syntax.Pi():
                    return Value(Constant(math.pi), node, bare=True)
                case syntax.Last():
                    return self._last(node)
                case syntax.List():
                    hint = "a list can be given to a component, for use in a balance, a `cause` or a call"
                    raise Fault(names.MisusedName, node, "a single value is needed here, not a list", hint)
                case _:
                    assert_never(node)
        finally:
            self._depth -= 1

    def each(self, nodes: Iterable[Formula], check: Callable[[Formula], Value] | None = None) -> list[Value]:
        """Checks all of the nodes, even after one has failed."""
        results = []
        for node in nodes:
            results.append(self.report.attempt(check or self.value, node))
        if not all(results):
            raise AlreadyReported
        return cast(list[Value], results)

    def condition(self, node: Formula) -> Value:
        return values.as_condition(self.value(node))

    def constant(self, node: Formula) -> tuple[float, Value]:
        value = self.value(node)
        return values.constant_of(value), value

    def steps(self, node: Formula, what: str, *, least: int = 1, round_up: bool = False) -> int:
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
        if (symbol := self.table.values.get(node.first.value)) is None:
            raise AlreadyReported
        return symbol

    def define(self, symbol: Symbol) -> Value | None:
        """The value of a variable, label or `let`, worked out on first use."""
        if symbol not in self._known and isinstance(symbol.statement, Definition):
            self._resolving.append(symbol)
            allowed, self.allow_last = self.allow_last, False
            value = self.report.attempt(symbol.statement.value_of, symbol, self)
            self._known[symbol], symbol.unit = value, value.unit if value else None
            self.allow_last = allowed
            self._resolving.pop()
        return self._known.get(symbol)

    def _name(self, node: syntax.Name) -> Value:
        symbol = self.symbol(node)
        if not symbol.statement.has_value(symbol.token):
            noun = "set of modes" if symbol.kind == "modes" else symbol.kind
            message = f"`{symbol.name}` is a {noun}, which has no value"
            hint = symbol.statement.valueless_hint.format(name=symbol.name)
            raise Fault(names.MisusedName, node, message, hint, [(symbol.token, "declared here")])
        value = self._defined(symbol, node)
        return value._replace(node=node, label=(symbol, node) if symbol.kind == "label" else value.label)

    def _defined(self, symbol: Symbol, node: Node) -> Value:
        if symbol in self._resolving:
            loop = self._resolving[self._resolving.index(symbol) :]
            message = f"`{symbol.kind}` depends on itself: {' -> '.join(one.name for one in [*loop, symbol])}"
            related = [(one.token, "part of the loop") for one in loop[:5]]
            raise Fault(
                names.CircularLet, node, message, "define one of them from variables or numbers", related
            )
        if (value := self.define(symbol)) is None:
            raise AlreadyReported
        return value

    def _last(self, node: Node) -> Value:
        if not self.allow_last:
            raise Fault(
                names.LabelLeak, node, "only an `event` may read `last`", "it tells when a series will end"
            )
        return Value(LastRow(), node, truth=True)

    def _product(self, node: syntax.Product) -> Value:
        result, *factors = self.each(node.factors)
        for token, factor in zip(node.operators, factors, strict=True):
            result = values.multiply(node, result, factor, token.kind == "'/'")
        return result

    def _power(self, node: syntax.Power) -> Value:
        base, exponent = self.each([node.base, node.exponent])
        values.require_plain(exponent, "an exponent")
        if exponent.constant is None:
            values.require_plain(base, "a value raised to a varying power")
            return apply("^", node, [base, exponent])
        return apply("^", node, [base, exponent], unit=values.raised_unit(base.unit, exponent.constant, node))

    def _call(self, node: syntax.Call) -> Value:
        name, arguments = node.function.text, node.arguments
        if (function := FUNCTIONS.get(name)) is None:
            return self._call_declared(node)
        if function.check is None:
            hint = "it is a term of a `law` or `conserve`, alone or times a known factor; it cannot be named"
            raise Fault(MisplacedFit, node, f"`{name}` cannot stand here", hint)
        refuse_directions(node)
        if not function.takes(len(arguments)):
            message = f"`{name}` cannot take {len(arguments)} argument(s)"
            raise Fault(BadCall, node, message, f"write `{function.usage}`")
        return function.check(Application(function, node, self.each(arguments), self.known_grid))

    def _call_declared(self, node: syntax.Call) -> Value:
        name, arguments = node.function.value, node.arguments
        symbol = self.table.values.get(name)
        if symbol is None or not isinstance(symbol.statement, Callee):
            raise AlreadyReported if name in self.table.excused else self._no_function(node.function, symbol)
        refuse_directions(node)
        if len(arguments) != 1:
            message = f"`{name}` cannot take {len(arguments)} argument(s)"
            raise Fault(BadCall, node, message, f"write `{name}(x)`")
        argument = self.value(arguments[0])
        return symbol.statement.called(node, self._defined(symbol, node), argument)

    def _no_function(self, name: Token, symbol: Symbol | None) -> Fault:
        tables = (one.name for one in self.table.symbols if isinstance(one.statement, Callee))
        hint = self.report.suggest(name.text, chain(FUNCTIONS, tables))
        hint = hint or f"call a `table`, or one of {', '.join(FUNCTIONS)}"
        related = [(symbol.token, f"this is a {symbol.kind}, not a table")] if symbol else []
        return Fault(BadCall, name, f"there is no function `{name.text}`", hint, related)


def _quantity(node: syntax.Quantity, sign: int = 1) -> Value:
    unit = unit_of(written) if (written := node.unit) else Unit()
    number = values.finite(sign * float(node.number.text) * unit.scale + unit.offset, node)
    return Value(number, node, unit, bare=not unit.text, points=1 if unit.offset else None)
