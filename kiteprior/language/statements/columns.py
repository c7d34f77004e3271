"""`columns`: the header of a file that has none."""

from kiteprior.language.checker.columns import distinct_columns
from kiteprior.language.checker.draft import Draft, Setting
from kiteprior.language.syntax.statement import ColumnName
from kiteprior.language.syntax.tree import each


class ColumnsStatement(Setting):
    kind = "columns"
    example = "columns unit, cycle, speed"

    columns = each(ColumnName)

    def check(self, draft: Draft) -> None:
        draft.settings["columns"] = distinct_columns(self.columns)
