"""`calendar`: the days and hours of a schedule."""

from datetime import date
from typing import Any

from kiteprior.language.checker.draft import Declaring, Draft
from kiteprior.language.faults import Fault
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import Calendar
from kiteprior.language.syntax.tree import Node, Token, each, optional, tokens

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY = 86400


class DaySpan(Node):
    kind = "day_span"


class Days(Node):
    kind = "days"
    spans = each(DaySpan)


class Hours(Node):
    kind = "hours"
    ends = tokens("CLOCK")


class Except(Node):
    kind = "except"
    dates = tokens("DATE")


class CalendarStatement(Declaring):
    kind = "calendar"
    example = "calendar office days mon .. fri hours 08:00 .. 18:00 except 2024-12-25"
    words = ("days", "hours", "except")
    constants = tuple(day[:3] for day in WEEKDAYS)
    namespaces = ("value", "prior")
    valueless_hint = "it reaches the model by itself"
    field = "calendars"

    days = optional(Days)
    hours = optional(Hours)
    holidays = optional(Except)

    def declaration(self, draft: Draft) -> Calendar:
        attempt = draft.report.attempt
        draft.report.refuse_repeats(options := self.all(Days, Hours, Except))
        fields: dict[str, Any] = {
            "weekdays": self.days and attempt(_days, self.days),
            "hours": self.hours and attempt(_hours, self.hours),
            "holidays": self.holidays and attempt(_dates, self.holidays),
        }
        if not options:
            raise Fault(InvalidValue, self, "this calendar is always on", "add `days`, `hours` or `except`")
        if (grid := draft.formulas.known_grid()).counted:
            hint = "give `step` a unit of time, or remove the calendar"
            related = [(grid.node, "steps are counted")]
            raise Fault(InvalidValue, self, "a calendar needs wall-clock time", hint, related)
        return Calendar(**{name: value for name, value in fields.items() if value}, **self.identity)


def _days(option: Days) -> tuple[int, ...]:
    days: set[int] = set()
    for span in option.spans:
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


def _hours(option: Hours) -> tuple[int, int]:
    start, end = map(clock_seconds, option.ends)
    if start % _DAY == end % _DAY and (start, end) != (0, _DAY):
        raise Fault(
            InvalidValue, option, "these hours start and end together", "for the whole day, leave `hours` out"
        )
    return start % _DAY, end or _DAY


def clock_seconds(token: Token) -> int:
    hour, minute = map(int, token.text.split(":"))
    if minute > 59 or hour * 60 + minute > 24 * 60:
        raise Fault(
            InvalidValue, token, f"`{token.text}` is not a time of day", "times run from 00:00 to 24:00"
        )
    return hour * 3600 + minute * 60


def _dates(option: Except) -> tuple[date, ...]:
    return tuple(sorted(set(map(read_date, option.dates))))


def read_date(token: Token) -> date:
    try:
        return date.fromisoformat(token.text)
    except ValueError:
        raise Fault(InvalidValue, token, f"`{token.text}` is not a date", "write year-month-day") from None
