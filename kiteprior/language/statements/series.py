"""`series`: the column that tells runs or assets apart."""

from kiteprior.language.checker.columns import column_name
from kiteprior.language.checker.draft import Draft, Setting
from kiteprior.language.syntax.statement import ColumnName
from kiteprior.language.syntax.tree import one


class SeriesStatement(Setting):
    kind = "series"
    example = "series unit"

    column = one(ColumnName)

    def check(self, draft: Draft) -> None:
        draft.settings["series_column"] = column_name(self.column)
