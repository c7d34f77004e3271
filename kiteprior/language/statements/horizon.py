"""`horizon`: how far ahead the model forecasts."""

from kiteprior.language.checker.draft import Draft, Setting
from kiteprior.language.syntax.formulas import formula


class HorizonStatement(Setting):
    kind = "horizon"
    example = "horizon 6 h"
    required = True

    length = formula()

    def check(self, draft: Draft) -> None:
        draft.settings["horizon"] = draft.formulas.steps(self.length, "`horizon`")
