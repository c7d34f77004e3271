"""`context`: how far back the model may look."""

from kiteprior.language.checker.draft import Draft, Setting
from kiteprior.language.syntax.formulas import formula


class ContextStatement(Setting):
    kind = "context"
    example = "context 48 h"
    required = True

    length = formula()

    def check(self, draft: Draft) -> None:
        draft.settings["context"] = draft.formulas.steps(self.length, "`context`")
