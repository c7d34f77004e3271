"""`layout`: how the data files are laid out, where the reader's guess is wrong."""

from typing import Any

from kiteprior.language.checker.columns import column_name
from kiteprior.language.checker.draft import Draft, Setting
from kiteprior.language.faults import Fault
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import FileLayout
from kiteprior.language.statements.signal import Markers, Quality
from kiteprior.language.syntax.statement import ColumnName
from kiteprior.language.syntax.tree import Node, one


class Separator(Node):
    kind = "separator"


class Decimal(Node):
    kind = "decimal"


class Header(Node):
    kind = "header"


class Sheet(Node):
    kind = "sheet"


class Tags(Node):
    kind = "tags"
    column = one(ColumnName)


class Values(Node):
    kind = "values"
    column = one(ColumnName)


class Good(Markers):
    kind = "good"


class Ungraded(Node):
    kind = "ungraded"


class LayoutStatement(Setting):
    kind = "layout"
    example = 'layout decimal "," tags Point values Reading quality Status good 0, "OK"'
    words = ("separator", "decimal", "header", "sheet", "tags", "values", "quality", "good", "ungraded")

    def check(self, draft: Draft) -> None:
        draft.report.refuse_repeats(self.nodes)
        if self.find(Ungraded) and (graded := self.all(Quality, Good)):
            raise Fault(InvalidValue, graded[0], "`ungraded` says that no column grades readings", "keep one")
        draft.settings["layout"] = FileLayout(**{option.kind: _value(option) for option in self.nodes})


def _value(option: Node) -> Any:
    text = option.last.value
    match option:
        case Tags() | Values() | Quality():
            return column_name(option.column)
        case Good():
            return option.markers()
        case Ungraded():
            return True
        case Header() if text.isdigit() and 0 < len(text) < 7 and int(text):
            return int(text)
        case Header():
            raise Fault(InvalidValue, option, "a header stands on a line from 1 up", "such as `header 24`")
        case Decimal() if text not in (".", ","):
            raise Fault(InvalidValue, option, f"`{text}` is not a decimal mark", 'write "." or ","')
        case Separator() if text == "tab":
            return "\t"
        case Separator() if len(text) != 1 or not text.isascii() or text.isalnum() or text in '"\r\n\0':
            raise Fault(InvalidValue, option, f"`{text}` cannot part fields", 'write one sign, " " or "tab"')
    return text
