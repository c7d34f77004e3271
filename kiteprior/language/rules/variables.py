"""Rules on what variables and labels declare."""

import math
from collections.abc import Iterator

from kiteprior.language.faults import Fault, Place
from kiteprior.language.kinds import suits, suits_total
from kiteprior.language.rules.plant import Plant, PlantRule
from kiteprior.language.spec import Column, Variable
from kiteprior.language.statements.signal import From
from kiteprior.language.statements.var import Range, VarStatement, Warn
from kiteprior.language.syntax.statement import ColumnName
from kiteprior.language.unit_table import KINDS
from kiteprior.language.units import kind_for


def _declarations(plant: Plant) -> Iterator[tuple[VarStatement, Variable]]:
    """Each `var` line once, with one of its variables."""
    return iter({line: one for one, line in plant.stated(plant.spec.variables, VarStatement)}.items())


def _header(column: str) -> str:
    return "".join(column.split()).casefold()


def _column_place(plant: Plant, column: Column) -> Place:
    return plant.statement(column).find(From) or plant.formulas.table.values[column.name].token


class KindMismatch(PlantRule):
    """A well-known kind has a unit that it cannot have.

    Either the kind or the unit is a slip. Any other word is accepted as a kind with any unit.
    A status is on or off, and takes no unit.

    Bad:
        var supply : flow [m3]

    Good:
        var supply : flow [m3/h]
    """

    code = "E306"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for statement, variable in _declarations(plant):
            kind, unit = variable.kind, variable.unit
            if kind == "status" and unit.text:
                hint = "drop the unit, or use another kind such as `opening`"
            elif not suits(kind, unit) and not (variable.counter and suits_total(kind, unit)):
                hint = f"{kind} is measured in units such as {', '.join(KINDS[kind.casefold()])}"
                if unit.text == "g":
                    hint += "; `g` is the gram, and `gn` is standard gravity"
                elif usual := kind_for(unit):
                    hint += f"; {unit.text} suits `{usual}`"
            else:
                continue
            related = [(statement.quantity, "the kind")]
            yield Fault(
                cls, statement.unit or statement, f"{unit.text} is not a unit of {kind}", hint, related
            )


class ReversedBounds(PlantRule):
    """The low end of `range` or `warn` is above its high end.

    No reading could lie inside.

    Bad:
        var level : level [m] range 6 .. 0

    Good:
        var level : level [m] range 0 .. 6
    """

    code = "E406"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for statement, variable in _declarations(plant):
            for option, (low, high) in ((statement.range, variable.range), (statement.warn, variable.warn)):
                if option and low > high:
                    name = option.kind
                    message = f"`{name}` runs from {low:g} down to {high:g}"
                    yield Fault(cls, option, message, f"write `{name} {high:g} .. {low:g}`")


class LabelColumnReused(PlantRule):
    """A label's column is also read as a variable, as the time or as the series.

    The label would reach the model under another name. Headers are matched without regard to
    letter case and spaces, and so is this check.

    Bad:
        label leak
        event leaking = leak == 1
        var alarm : status from "Leak"

    Good:
        label leak
        event leaking = leak == 1
        var alarm : status from "Alarm"
    """

    code = "E209"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        labels = {_header(label.column): label for label in plant.spec.labels}
        leaking = [one for one in plant.spec.variables if _header(one.column) in labels]
        readers = [(one.column, _column_place(plant, one)) for one in leaking]
        for name in ("time", "series"):
            if statement := plant.settings.get(name):
                readers += [(column.first.value, column) for column in statement.all(ColumnName)]
        for column, place in readers:
            if label := labels.get(_header(column)):
                message = (
                    f"the column `{column}` holds the label `{label.name}`, which must not reach the model"
                )
                related = [(_column_place(plant, label), "read as a label here")]
                yield Fault(cls, place, message, "keep one of the two declarations", related)


class WarnOutsideRange(PlantRule):
    """The normal envelope reaches beyond what is physically possible.

    That side of `warn` could never be crossed, so one of the two is likely wrong.

    Bad:
        var level : level [m] range 0 .. 6 warn 0.5 .. 6.5

    Good:
        var level : level [m] range 0 .. 6 warn 0.5 .. 5.5
    """

    code = "W101"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for statement, variable in _declarations(plant):
            low, high = variable.range
            outside = [end for end in variable.warn if math.isfinite(end) and not low <= end <= high]
            if outside and low <= high:
                message = f"`warn` reaches {outside[0]:g}, outside the variable's range"
                hint = "move it inside the range, or leave that end open"
                yield Fault(cls, statement.one(Warn), message, hint, [(statement.one(Range), "the range")])


class SharedColumn(PlantRule):
    """Two variables read the same column.

    This is usually a line that was copied and only half changed. To derive a second quantity from
    one sensor, use `let`.

    Bad:
        var north : level [m] from "LT 101"
        var south : level [m] from "LT 101"

    Good:
        var north : level [m] from "LT 101"
        var south : level [m] from "LT 102"
    """

    code = "W102"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        readers: dict[str, Variable] = {}
        for variable in plant.spec.variables:
            if (first := readers.setdefault(variable.column.strip(), variable)) is not variable:
                message = f"`{variable.name}` reads the same column as `{first.name}`"
                related = [(_column_place(plant, first), "first read here")]
                yield Fault(cls, _column_place(plant, variable), message, "check the column's name", related)
