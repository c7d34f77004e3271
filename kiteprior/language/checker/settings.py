"""The statements that describe the plant as a whole and the layout of its table."""

import re
from collections.abc import Iterable
from typing import Any

from kiteprior.language.checker.components import name_of
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.grid import Grid
from kiteprior.language.checker.symbols import description_of
from kiteprior.language.diagnostics import did_you_mean
from kiteprior.language.faults import Fault, Report
from kiteprior.language.rules.names import DuplicateName
from kiteprior.language.rules.structure import InvalidValue, MissingStatement, RepeatedStatement
from kiteprior.language.spec import Location, TimeColumns
from kiteprior.language.syntax.complaints import EXAMPLES
from kiteprior.language.syntax.lexer import value_of
from kiteprior.language.syntax.tree import Node

SETTINGS = ("plant", "time", "series", "columns", "step", "context", "horizon")
_REQUIRED = ("plant", "step", "context", "horizon", "var")


def once(nodes: Iterable[Node], report: Report) -> dict[str, Node]:
    """The first node of each kind. A second is an error."""
    found: dict[str, Node] = {}
    for node in nodes:
        if (first := found.setdefault(node.kind, node)) is not node:
            message = f"`{node.kind}` is given twice"
            report.add(RepeatedStatement, node, message, "keep one of them", [(first, "first given here")])
    return found


def column_name(node: Node) -> str:
    if not (name := value_of(node.last)).strip():
        raise Fault(InvalidValue, node, "a column's name cannot be empty", "give the text of its header")
    return name


def report_missing(statements: list[Node], start: Location, report: Report) -> None:
    present = {statement.kind for statement in statements}
    meant = " ".join(report.suggest(one.first.text, _REQUIRED) for one in statements if one.kind == "error")
    if absent := [word for word in _REQUIRED if word not in present and f"`{word}`" not in meant]:
        listed = ", ".join(f"`{word}`" for word in absent)
        hint = f"add{' each, starting with' * (len(absent) > 1)} a line such as: {EXAMPLES[absent[0]]}"
        report.add(MissingStatement, start, f"the spec has no {listed}", hint)


def check_settings(found: dict[str, Node], formulas: Formulas) -> dict[str, Any]:
    """Fields of the Spec. A setting that has an error keeps a stand-in."""
    attempt = formulas.report.attempt
    fields: dict[str, Any] = {"name": "", "step": 1.0, "context": 0, "horizon": 0}
    if plant := found.get("plant"):
        fields |= {"name": name_of(plant), "description": description_of(plant)}
    if step := found.get("step"):
        formulas.finding_step = step
        formulas.grid = attempt(lambda: Grid.of(formulas.constant(step.nodes[0])[1]))
        formulas.finding_step = None
        if hold := step.find("hold"):
            fields["hold"] = attempt(lambda: formulas.steps(hold.nodes[0], "`hold`", least=0)) or 0
    if formulas.grid:
        fields |= {"step": formulas.grid.step, "counted": formulas.grid.counted}
    for name in ("context", "horizon"):
        if name in found:
            fields[name] = attempt(formulas.steps, found[name].nodes[0], f"`{name}`") or 0
    if "time" in found:
        fields["time"] = attempt(_time, found["time"], formulas.report)
    if "series" in found:
        fields["series_column"] = attempt(column_name, found["series"].nodes[0])
    if "columns" in found:
        fields["columns"] = attempt(_distinct_columns, found["columns"]) or ()
    return fields


def _distinct_columns(statement: Node) -> tuple[str, ...]:
    seen: dict[str, Node] = {}
    for column in statement.all("column"):
        if (first := seen.setdefault(name := column_name(column), column)) is not column:
            message = f"the column `{name}` is listed twice"
            raise Fault(DuplicateName, column, message, "rename one of them", [(first, "first listed here")])
    return tuple(seen)


def _time(statement: Node, report: Report) -> TimeColumns:
    options = once(statement.all("format", "zone"), report)
    layout = report.attempt(_format, options["format"]) if "format" in options else None
    zone = report.attempt(_zone, options["zone"]) if "zone" in options else None
    return TimeColumns(_distinct_columns(statement), layout, zone)


def _format(node: Node) -> str:
    text = value_of(node.last)
    if re.search("yy|dd|hh", text, re.IGNORECASE) and "%" not in text:
        hint = 'use strptime codes, as in "%d/%m/%Y %H:%M"'
        raise Fault(InvalidValue, node.last, "this format has no % codes", hint)
    return text


def _zone(node: Node) -> str:
    import zoneinfo

    name = value_of(node.last)
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError, ImportError, RecursionError):
        hint = (
            did_you_mean(name, sorted(zoneinfo.available_timezones())) or 'use a name such as "Europe/Berlin"'
        )
        raise Fault(InvalidValue, node.last, f"unknown time zone `{name}`", hint) from None
    return name
