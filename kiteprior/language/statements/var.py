"""`var`: sensors, with their kind, unit and options."""

import math
from collections.abc import Callable
from functools import partial
from itertools import dropwhile
from typing import Any

from kiteprior.language.checker import values
from kiteprior.language.checker.columns import column_name, distinct_columns
from kiteprior.language.checker.draft import Draft
from kiteprior.language.checker.formulas import Formulas, unit_of
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Reading
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.rules.dimensions import DimensionMismatch
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import DIMENSIONLESS, UNBOUNDED, Unit, Variable
from kiteprior.language.statements.signal import Quality, Signal
from kiteprior.language.syntax.formulas import Formula
from kiteprior.language.syntax.statement import Clause, ColumnName
from kiteprior.language.syntax.tree import Node, each, one, one_line, optional, optional_token


class Kind(Node):
    kind = "kind"


class Low(Clause):
    kind = "low"


class High(Clause):
    kind = "high"


class Interval(Node):
    low = optional(Low)
    high = optional(High)


class Range(Interval):
    kind = "range"


class Warn(Interval):
    kind = "warn"


class Known(Node):
    kind = "known"


class Averaged(Node):
    kind = "averaged"


class Shared(Node):
    kind = "shared"


class External(Node):
    kind = "external"


class OwnTime(Node):
    kind = "own_time"
    columns = each(ColumnName)


class Wraps(Clause):
    kind = "wraps"


class Counter(Node):
    kind = "counter"
    wraps = optional(Wraps)


class Scale(Clause):
    kind = "scale"


class Offset(Clause):
    kind = "offset"


class VarStatement(Signal):
    kind = "var"
    example = 'var supply : flow [L/s] range 0 .. 50 from "FT 101"'
    words = (
        "range",
        "warn",
        "from",
        "missing",
        "map",
        "known",
        "averaged",
        "counter",
        "wraps",
        "scale",
        "offset",
        "shared",
        "external",
        "time",
        "quality",
    )
    required = True
    field = "variables"

    quantity = one(Kind)
    unit = optional_token("BRACKETED_UNIT")
    range = optional(Range)
    warn = optional(Warn)
    known = optional(Known)
    averaged = optional(Averaged)
    counter = optional(Counter)
    scale = optional(Scale)
    offset = optional(Offset)
    shared = optional(Shared)
    external = optional(External)
    time = optional(OwnTime)
    quality = optional(Quality)

    def heading(self, name: str) -> str:
        return f"var {name} " + one_line(dropwhile(lambda child: child.kind != "':'", self.children))

    def _reading(self) -> Value:
        """What its names share. A line can have thousands."""
        unit = unit_of(self.unit) if self.unit else Unit()
        kind, counter = self.quantity.first.text.casefold(), bool(self.counter)
        absolute = (unit.offset or kind in ("temperature", "pressure")) and not counter
        points = 1 if absolute else None
        bearings = 1 if unit.is_compass and not counter and self.first.source.edition > 2 else None
        return Value(
            Reading(""),
            self,
            unit,
            truth=kind == "status",
            points=points,
            increment=counter,
            bearings=bearings,
        )

    def value_of(self, symbol: Symbol, formulas: Formulas) -> Value:
        if self not in formulas.shared:
            formulas.shared[self] = formulas.report.attempt(self._reading)
        if (reading := formulas.shared[self]) is None:
            raise AlreadyReported
        return reading._replace(expression=Reading(symbol.name), variable=symbol)

    def declarer(self, reading: Value | None, draft: Draft) -> Callable[..., Variable]:
        kind = self.quantity.first.value
        fields = self._measurement(reading, draft.formulas) if reading else {}
        return partial(Variable, kind="status" if kind.casefold() == "status" else kind, **fields)

    def _measurement(self, reading: Value, formulas: Formulas) -> dict[str, Any]:
        attempt, counter = formulas.report.attempt, self.counter
        fields: dict[str, Any] = {"unit": reading.unit, "shared": bool(self.shared)}
        fields["external"] = bool(self.external)
        fields |= {"known": bool(self.known), "averaged": bool(self.averaged), "counter": bool(counter)}
        for option in filter(None, (self.range, self.warn)):
            fields[option.kind] = attempt(_interval, option, reading, formulas) or UNBOUNDED
        if counter and counter.wraps:
            fields["wraps"] = attempt(_wraps, counter.wraps.value, reading, formulas)
        if self.scale:
            fields["scale"] = attempt(_scale, self.scale.value, formulas) or 1.0
        if self.offset:
            fields["offset"] = attempt(_offset, self.offset.value, reading, formulas) or 0.0
        if self.time:
            fields["time_columns"] = attempt(distinct_columns, self.time.columns) or ()
        if self.quality:
            fields["quality_column"] = attempt(column_name, self.quality.column)
        return fields


def _interval(option: Interval, reading: Value, formulas: Formulas) -> tuple[float, float]:
    low, high = option.low, option.high
    return (
        _in_own_unit(low.value, reading, formulas) if low else -math.inf,
        _in_own_unit(high.value, reading, formulas) if high else math.inf,
    )


def _in_own_unit(node: Formula, reading: Value, formulas: Formulas) -> float:
    amount, value = formulas.constant(node)
    if value.bare:
        return amount
    values.common_unit([reading, value], "compare")
    return values.finite(values.tidy((amount - reading.unit.offset) / reading.unit.scale), node).value


def _wraps(node: Formula, reading: Value, formulas: Formulas) -> float:
    if (modulus := _in_own_unit(node, reading, formulas)) <= 0:
        raise Fault(InvalidValue, node, "a counter wraps at a number above zero", "such as `wraps 65536`")
    return modulus


def _scale(node: Formula, formulas: Formulas) -> float:
    amount, value = formulas.constant(node)
    if value.dimension != DIMENSIONLESS:
        hint = "give a plain number; the unit in brackets is that of the corrected reading"
        raise Fault(DimensionMismatch, node, f"a scale has no unit, and this is {value.in_words}", hint)
    if amount == 0:
        hint = "give what one count of the column is worth, such as `scale 0.1`"
        raise Fault(InvalidValue, node, "a scale of zero would erase every reading", hint)
    return amount


def _offset(node: Formula, reading: Value, formulas: Formulas) -> float:
    """It is a difference, so `offset 2 degC` is two kelvin."""
    amount, value = formulas.constant(node)
    if value.bare:
        return amount
    values.common_unit([reading, value], "compare")
    return values.finite(values.tidy((amount - value.unit.offset) / reading.unit.scale), node).value
