"""`table`: points to interpolate between, called like a function."""

from bisect import bisect_left
from dataclasses import replace
from typing import cast

from kiteprior.language.checker import values
from kiteprior.language.checker.draft import Checked, Draft
from kiteprior.language.checker.formulas import Callee, Formulas, units_of
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Lookup
from kiteprior.language.faults import Fault
from kiteprior.language.functions import FUNCTIONS
from kiteprior.language.rules.dimensions import OffsetMisuse
from kiteprior.language.rules.names import DuplicateName
from kiteprior.language.rules.physics import BadTable
from kiteprior.language.spec import Unit
from kiteprior.language.syntax.formulas import Call, Formula, formula
from kiteprior.language.syntax.tree import Node, each, token
from kiteprior.language.units import difference_unit


class Point(Node):
    kind = "point"
    tight_before = ("':'",)
    input = formula(0)
    output = formula(1)


class TableStatement(Checked, Callee):
    kind = "table"
    example = "table vendor [L/s -> m] = 0: 52, 20: 49, 40: 41"
    opens_with = "new name"
    in_library = True
    valueless_hint = "call it, as in `{name}(x)`"

    units = token("BRACKETED_UNIT")
    points = each(Point)

    def check(self, draft: Draft) -> None:
        """It is written out where it is called, but has its errors even if it is not."""
        name = self.subject.first
        if name not in draft.formulas.table.repeats:
            draft.formulas.define(draft.formulas.symbol(self.subject))
        if name.written in FUNCTIONS:
            message = f"`{name.written}` is already a function"
            raise Fault(DuplicateName, name, message, "give the table another name")

    def value_of(self, symbol: Symbol, formulas: Formulas) -> Value:
        """A lookup that still lacks its operand."""
        given, result = self._ends()
        inputs = tuple(_absolute(point.input, given, formulas) for point in self.points)
        outputs = tuple(_absolute(point.output, result, formulas) for point in self.points)
        if len(inputs) < 2:
            raise Fault(BadTable, self.points[0], "a table needs two points or more", "add another")
        for index in range(1, len(inputs)):
            if inputs[index] <= inputs[index - 1]:
                before, point = (one.input for one in self.points[index - 1 : index + 1])
                message = f"a table's inputs must rise, and {point.text} follows {before.text}"
                hint = "list the points from the lowest input to the highest, each input once"
                raise Fault(BadTable, point, message, hint, [(before, "the point before")])
        return result._replace(expression=Lookup(Constant(0.0), inputs, outputs))

    def called(self, call: Call, own: Value, argument: Value) -> Value:
        given, _ = self._ends()
        if given.unit.offset and argument.points == 0:
            message = f"`{self.name}` takes a value in {given.unit.text}, and this is a difference"
            hint = f"for a difference, give the table's input in {difference_unit(given.unit).text}"
            raise Fault(OffsetMisuse, argument.node, message, hint, [(self.units, "the table's units")])
        values.comparable([given, argument], "compare")
        lookup = replace(cast(Lookup, own.expression), operand=argument.expression)
        result = lookup if argument.constant is None else self._folded(lookup, argument.constant, call)
        return values.derive(result, call, [argument], unit=own.unit, points=own.points, bare=False)

    def _ends(self) -> list[Value]:
        """Stand-ins for its input and its output."""
        units: list[Unit] = units_of(self.units)
        if len(units) != 2:
            hint = "write them as in `[L/s -> m]`, with `1` for a plain number"
            raise Fault(BadTable, self.units, "a table needs the units of its input and its output", hint)
        return [Value(Constant(0.0), self.subject, unit, points=1 if unit.offset else None) for unit in units]

    def _folded(self, lookup: Lookup, at: float, call: Call) -> Constant:
        inputs, outputs = lookup.inputs, lookup.outputs
        if not values.tidy(inputs[0]) <= values.tidy(at) <= values.tidy(inputs[-1]):
            message = f"this lies beyond the ends of `{self.name}`"
            raise Fault(BadTable, call, message, "add a point to the table", [(self.subject, "the table")])
        above = bisect_left(inputs, at, 1, len(inputs) - 1)
        share = (at - inputs[above - 1]) / (inputs[above] - inputs[above - 1])
        return values.finite(outputs[above - 1] + share * (outputs[above] - outputs[above - 1]), call)


def _absolute(node: Formula, like: Value, formulas: Formulas) -> float:
    """In SI. A bare number is in the table's own unit."""
    amount, value = formulas.constant(node)
    if value.bare:
        return values.finite(amount * like.unit.scale + like.unit.offset, node).value
    values.common_unit([like, value], "compare")
    return amount
