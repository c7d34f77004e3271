"""Checks every statement and gathers the results into a Spec."""

from collections.abc import Callable
from typing import TypeVar

from kiteprior.language import limits
from kiteprior.language.checker import causes, clocks, logic, settings, signals
from kiteprior.language.checker.equations import Equations
from kiteprior.language.checker.formulas import Formulas, unit_of
from kiteprior.language.checker.symbols import SymbolTable
from kiteprior.language.faults import Report
from kiteprior.language.rules.plant import Plant
from kiteprior.language.spec import Constraint, Declaration, Edge, Label, Spec, Variable
from kiteprior.language.syntax.tree import Node, Source

_Declared = TypeVar("_Declared", bound=Declaration)


def check_plant(statements: list[Node], table: SymbolTable, source: Source, report: Report) -> Plant:
    return _Builder(statements, Formulas(table, report)).build(source)


class _Builder:
    def __init__(self, statements: list[Node], formulas: Formulas) -> None:
        self.statements = statements
        self.formulas = formulas
        self.report = formulas.report
        self.origins: dict[int, Node] = {}
        self.edges: list[Edge] = []
        self.causes: dict[Node, list[Edge]] = {}

    def build(self, source: Source) -> Plant:
        found = settings.once(self._of(*settings.SETTINGS), self.report)
        fields = settings.check_settings(found, self.formulas)
        for symbol in self.formulas.table.values.values():
            if symbol.kind == "let":
                self.formulas.define(symbol)
        self._check_idle_units()
        columns = self._signals()
        variables = tuple(one for one in columns if isinstance(one, Variable))
        periods = self._each(lambda node: clocks.check_period(node, self.formulas), "period")
        averaged = frozenset(one.name for one in variables if one.averaged or one.counter)
        equations = Equations(self.formulas, {period.name: period for period in periods}, averaged)
        spec = Spec(
            variables=variables,
            labels=tuple(one for one in columns if isinstance(one, Label)),
            events=self._each(lambda node: logic.check_event(node, self.formulas), "event"),
            periods=periods,
            calendars=self._each(lambda node: clocks.check_calendar(node, self.formulas), "calendar"),
            constraints=self._each(
                lambda node: self._constraint(node, equations), "conserve", "law", "rule", "control"
            ),
            edges=self._graph(variables),
            **fields,
        )
        return Plant(
            spec,
            source,
            self.formulas.table.whole and "plant" in found,
            self.causes,
            found,
            self.formulas,
            self.origins,
        )

    def _of(self, *kinds: str) -> list[Node]:
        return [statement for statement in self.statements if statement.kind in kinds]

    def _each(self, check: Callable[[Node], _Declared], *kinds: str) -> tuple[_Declared, ...]:
        results = []
        for statement in self._of(*kinds):
            result = self.report.attempt(check, statement)
            if result and statement.nodes[0].first not in self.formulas.table.repeats:
                self.origins[id(result)] = statement
                results.append(result)
        return tuple(results)

    def _check_idle_units(self) -> None:
        """Without arguments, its units are all that can be checked of a component."""
        for component in self.formulas.table.unused_components:
            for token in component.tokens():
                if token.kind in ("UNIT", "BRACKETED_UNIT"):
                    self.report.attempt(unit_of, token)

    def _signals(self) -> list[Variable | Label]:
        columns = []
        for statement in self._of("var", "label"):
            for column in signals.check_signals(statement, self.formulas):
                self.origins[id(column)] = statement
                columns.append(column)
        return columns

    def _constraint(self, statement: Node, equations: Equations) -> Constraint:
        if statement.kind == "rule":
            return logic.check_rule(statement, self.formulas)
        if statement.kind == "control":
            rule, edges = logic.check_control(statement, self.formulas)
            self.edges += edges
            return rule
        return equations.law(statement) if statement.kind == "law" else equations.conserve(statement)

    def _graph(self, variables: tuple[Variable, ...]) -> tuple[Edge, ...]:
        """Each edge once, in the order of the variables, whatever the order of the `cause` lines."""
        for statement in self._of("cause"):
            room = limits.EDGES - len(self.edges)
            self.causes[statement] = (
                self.report.attempt(causes.check_cause, statement, self.formulas, room) or []
            )
            self.edges += self.causes[statement]
        causes.check_loops(self.edges, self.report)
        rank = {variable.name: index for index, variable in enumerate(variables)}
        return tuple(
            sorted(
                dict.fromkeys(self.edges), key=lambda edge: (rank[edge.source], rank[edge.target], edge.lag)
            )
        )
