"""Periods and calendars."""

from datetime import date
from typing import Any

from kiteprior.language import limits
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.settings import once
from kiteprior.language.checker.symbols import identity_of
from kiteprior.language.faults import Fault
from kiteprior.language.rules.physics import ShortPeriod
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import Calendar, Period
from kiteprior.language.syntax.tree import Node, Token

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY = 86400


def check_period(statement: Node, formulas: Formulas) -> Period:
    option = statement.find("harmonics")
    harmonics = formulas.report.attempt(_harmonics, option.nodes[0], formulas) if option else 1
    _, value = formulas.constant(statement.nodes[1])
    grid = formulas.known_grid()
    length = grid.length(value, "a period")
    if length < 2 * grid.step * (1 - 1e-9):
        message = "this period is under two steps, so the samples cannot follow it"
        hint = f"use a period of {grid.show(2)} or more, or a shorter step"
        raise Fault(ShortPeriod, value.node, message, hint, [(grid.node, "the step")])
    return Period(length=length, harmonics=harmonics or 1, **identity_of(statement))


def _harmonics(node: Node, formulas: Formulas) -> int:
    count, value = formulas.constant(node)
    if not value.bare or count != int(count) or not 1 <= count <= limits.HARMONICS:
        message = f"harmonics is a whole number from 1 to {limits.HARMONICS}"
        raise Fault(InvalidValue, node, message, "two or three describe most daily profiles")
    return int(count)


def check_calendar(statement: Node, formulas: Formulas) -> Calendar:
    options = once(statement.all("days", "hours", "except"), formulas.report)
    fields: dict[str, Any] = {}
    for option, name, check in (
        ("days", "weekdays", _days),
        ("hours", "hours", _hours),
        ("except", "holidays", _dates),
    ):
        if option in options and (result := formulas.report.attempt(check, options[option])):
            fields[name] = result
    if not options:
        raise Fault(InvalidValue, statement, "this calendar is always on", "add `days`, `hours` or `except`")
    if (grid := formulas.known_grid()).counted:
        message, hint = (
            "a calendar needs wall-clock time",
            "give `step` a unit of time, or remove the calendar",
        )
        raise Fault(InvalidValue, statement, message, hint, [(grid.node, "steps are counted")])
    return Calendar(**fields, **identity_of(statement))


def _days(option: Node) -> tuple[int, ...]:
    days: set[int] = set()
    for span in option.nodes:
        first, last = _weekday(span.first), _weekday(span.last)
        days.update((first + offset) % 7 for offset in range((last - first) % 7 + 1))
    return tuple(sorted(days))


def _weekday(token: Token) -> int:
    for number, name in enumerate(WEEKDAYS):
        if len(token.text) >= 3 and name.startswith(token.text.casefold()):
            return number
    raise Fault(
        InvalidValue, token, f"`{token.text}` is not a day", "the days are mon, tue, wed, thu, fri, sat, sun"
    )


def _hours(option: Node) -> tuple[int, int]:
    start, end = (_seconds(token) for token in option.own_tokens if token.kind == "CLOCK")
    if start % _DAY == end % _DAY and (start, end) != (0, _DAY):
        raise Fault(
            InvalidValue, option, "these hours start and end together", "for the whole day, leave `hours` out"
        )
    return start % _DAY, end or _DAY


def _seconds(token: Token) -> int:
    hour, minute = map(int, token.text.split(":"))
    if minute > 59 or hour * 60 + minute > 24 * 60:
        raise Fault(
            InvalidValue, token, f"`{token.text}` is not a time of day", "times run from 00:00 to 24:00"
        )
    return hour * 3600 + minute * 60


def _dates(option: Node) -> tuple[date, ...]:
    return tuple(sorted({_date(token) for token in option.own_tokens if token.kind == "DATE"}))


def _date(token: Token) -> date:
    try:
        return date.fromisoformat(token.text)
    except ValueError:
        raise Fault(InvalidValue, token, f"`{token.text}` is not a date", "write year-month-day") from None
