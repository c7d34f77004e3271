"""Variables and labels: the declarations that are read from columns."""

import math
from typing import Any

from kiteprior.language.checker import values
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.settings import column_name, once
from kiteprior.language.checker.symbols import description_of
from kiteprior.language.faults import Fault
from kiteprior.language.rules.names import DuplicateName
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import UNBOUNDED, Label, Variable
from kiteprior.language.syntax.lexer import value_of
from kiteprior.language.syntax.tree import Node

_OPTIONS = ("range", "warn", "from", "missing", "map", "known", "averaged", "counter")


def check_signals(statement: Node, formulas: Formulas) -> list[Variable | Label]:
    declared = [one for one in statement.all("declared") if one.first not in formulas.table.repeats]
    options = once(statement.all(*_OPTIONS), formulas.report)
    symbols = [formulas.symbol(one) for one in declared]
    if not symbols:
        return []
    reading = formulas.define(symbols[0])
    column = formulas.report.attempt(_column, options["from"], declared) if "from" in options else None
    shared: dict[str, Any] = {"description": description_of(statement)}
    if "missing" in options:
        shared["missing"] = formulas.report.attempt(_markers, options["missing"]) or ()
    if "map" in options:
        shared["text_values"] = formulas.report.attempt(_text_values, options["map"]) or ()
    if statement.kind == "var":
        kind = value_of(statement.all("kind")[0].first)
        shared |= {"kind": "status" if kind.casefold() == "status" else kind}
        shared |= _measurement(options, reading, formulas) if reading else {}
    for symbol in symbols[1:]:
        formulas.define(symbol)
    build = Variable if statement.kind == "var" else Label
    return [
        build(name=one.name, column=column or one.name, location=one.token.outermost.location, **shared)
        for one in symbols
    ]


def _measurement(options: dict[str, Node], reading: values.Value, formulas: Formulas) -> dict[str, Any]:
    attempt = formulas.report.attempt
    fields: dict[str, Any] = {"unit": reading.unit}
    fields |= {flag: flag in options for flag in ("known", "averaged", "counter")}
    for name in ("range", "warn"):
        if name in options:
            fields[name] = attempt(_interval, options[name], reading, formulas) or UNBOUNDED
    if "counter" in options and (wraps := options["counter"].find("wraps")):
        fields["wraps"] = attempt(_wraps, wraps.nodes[0], reading, formulas)
    return fields


def _column(option: Node, declared: list[Node]) -> str:
    if len(declared) > 1:
        hint = "declare each variable on its own line, with its own `from`"
        raise Fault(InvalidValue, option, "`from` would give several variables the same column", hint)
    return column_name(option.nodes[0])


def _interval(option: Node, reading: values.Value, formulas: Formulas) -> tuple[float, float]:
    low, high = option.find("low"), option.find("high")
    return (
        _in_own_unit(low.nodes[0], reading, formulas) if low else -math.inf,
        _in_own_unit(high.nodes[0], reading, formulas) if high else math.inf,
    )


def _in_own_unit(node: Node, reading: values.Value, formulas: Formulas) -> float:
    amount, value = formulas.constant(node)
    if value.bare:
        return amount
    values.common_unit([reading, value], "compare")
    return values.finite(values.tidy((amount - reading.unit.offset) / reading.unit.scale), node).value


def _wraps(node: Node, reading: values.Value, formulas: Formulas) -> float:
    if (modulus := _in_own_unit(node, reading, formulas)) <= 0:
        raise Fault(InvalidValue, node, "a counter wraps at a number above zero", "such as `wraps 65536`")
    return modulus


def _number(signed: Node) -> float:
    return values.finite((-1 if signed.first.kind == "'-'" else 1) * float(signed.last.text), signed).value


def _markers(option: Node) -> tuple[float | str, ...]:
    return tuple(
        _number(child) if isinstance(child, Node) else value_of(child)
        for child in option.children
        if child.kind in ("signed", "STRING")
    )


def _text_values(option: Node) -> tuple[tuple[str, float], ...]:
    seen: dict[str, Node] = {}
    for entry in option.nodes:
        if (first := seen.setdefault(value_of(entry.first), entry)) is not entry:
            message = f"{entry.first.text} is mapped twice"
            raise Fault(DuplicateName, entry, message, "keep one of them", [(first, "first mapped here")])
    return tuple((text, _number(entry.nodes[0])) for text, entry in seen.items())
