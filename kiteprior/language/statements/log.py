"""`log`: which columns of the event log say what, and which of its entries count."""

from kiteprior.language.checker.columns import column_name, distinct_columns
from kiteprior.language.checker.draft import Draft, Setting
from kiteprior.language.checker.formulas import unit_of
from kiteprior.language.faults import Fault
from kiteprior.language.rules.dimensions import DimensionMismatch
from kiteprior.language.rules.structure import RepeatedStatement
from kiteprior.language.spec import LogLayout, Unit
from kiteprior.language.statements.encoding import encoding_name
from kiteprior.language.statements.time import TimeFormat, time_format
from kiteprior.language.syntax.statement import ColumnName
from kiteprior.language.syntax.tree import Node, each, one, optional, optional_token, token, tokens
from kiteprior.language.units import parse_unit


class LogColumn(Node):
    kind = "log_column"
    columns = each(ColumnName)
    unit = optional_token("BRACKETED_UNIT")


class LogFilter(Node):
    kind = "log_filter"
    column = one(ColumnName)
    cells = tokens("STRING")


class LogEncoding(Node):
    kind = "log_encoding"
    string = token("STRING")


class LogStatement(Setting):
    kind = "log"
    example = 'log start Opened duration Downtime [h] series Asset except Type = "Planned"'
    words = ("start", "end", "duration", "series", "event", "only", "except", "format", "encoding")

    roles = each(LogColumn)
    filters = each(LogFilter)
    format = optional(TimeFormat)
    encoding = optional(LogEncoding)

    def check(self, draft: Draft) -> None:
        draft.report.refuse_repeats(self.all(TimeFormat, LogEncoding))
        roles: dict[str, tuple[str, ...]] = {}
        for role in self.roles:
            if role.first.text in roles:
                raise Fault(
                    RepeatedStatement, role, f"`{role.first.text}` is given twice", "keep one of them"
                )
            roles[role.first.text] = distinct_columns(role.columns)
        draft.settings["log"] = LogLayout(
            roles=tuple(roles.items()),
            duration_unit=self._duration_unit(),
            filters=tuple(
                (
                    column_name(each.column),
                    tuple(cell.value for cell in each.cells),
                    each.first.text == "only",
                )
                for each in self.filters
            ),
            format=time_format(self.format.string) if self.format else None,
            encoding=encoding_name(self.encoding.string) if self.encoding else None,
        )

    def _duration_unit(self) -> Unit | None:
        found = None
        for role in self.roles:
            if role.unit:
                found = unit_of(role.unit)
                if role.first.text != "duration" or found.dimension != parse_unit("s").dimension:
                    message = "only `duration` takes a unit, and that is one of time"
                    raise Fault(DimensionMismatch, role.unit, message, "as in `duration Downtime [h]`")
        return found
