"""`time`: the columns of the time stamp, and how to read them."""

import re

from kiteprior.language.checker.columns import distinct_columns
from kiteprior.language.checker.draft import Draft, Setting
from kiteprior.language.diagnostics import did_you_mean
from kiteprior.language.faults import Fault
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import TimeColumns
from kiteprior.language.syntax.statement import ColumnName
from kiteprior.language.syntax.tree import Node, Token, each, optional, token


class TimeFormat(Node):
    kind = "format"
    string = token("STRING")


class Zone(Node):
    kind = "zone"
    string = token("STRING")


class TimeStatement(Setting):
    kind = "time"
    example = 'time stamp format "%d/%m/%Y %H:%M" zone "Europe/Berlin"'
    opens_with = "name"
    words = ("format", "zone")

    columns = each(ColumnName)
    format = optional(TimeFormat)
    zone = optional(Zone)

    def check(self, draft: Draft) -> None:
        draft.report.refuse_repeats(self.all(TimeFormat, Zone))
        layout = draft.report.attempt(time_format, self.format.string) if self.format else None
        zone = draft.report.attempt(_zone, self.zone.string) if self.zone else None
        draft.settings["time"] = TimeColumns(distinct_columns(self.columns), layout, zone)


def time_format(string: Token) -> str:
    text = string.value
    if re.search("yy|dd|hh", text, re.IGNORECASE) and "%" not in text:
        hint = 'use strptime codes, as in "%d/%m/%Y %H:%M"'
        raise Fault(InvalidValue, string, "this format has no % codes", hint)
    return text


def _zone(string: Token) -> str:
    import zoneinfo

    name = string.value
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError, ImportError, RecursionError):
        hint = (
            did_you_mean(name, sorted(zoneinfo.available_timezones())) or 'use a name such as "Europe/Berlin"'
        )
        raise Fault(InvalidValue, string, f"unknown time zone `{name}`", hint) from None
    return name
