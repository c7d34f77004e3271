"""`step`: the grid that rows are snapped to."""

from kiteprior.language.checker.draft import Draft, Setting
from kiteprior.language.checker.grid import Grid
from kiteprior.language.syntax.formulas import formula
from kiteprior.language.syntax.statement import Clause
from kiteprior.language.syntax.tree import Node, optional


class Hold(Clause):
    kind = "hold"


class Average(Node):
    kind = "average"


class StepStatement(Setting):
    kind = "step"
    example = "step 1 h hold 3 h"
    words = ("hold", "average")
    required = True

    length = formula()
    hold = optional(Hold)

    def check(self, draft: Draft) -> None:
        formulas = draft.formulas
        draft.report.refuse_repeats(self.all(Hold, Average))
        draft.settings["average"] = bool(self.all(Average))
        formulas.finding_step = self
        formulas.grid = draft.report.attempt(lambda: Grid.of(formulas.constant(self.length)[1]))
        formulas.finding_step = None
        if formulas.grid:
            draft.settings |= {"step": formulas.grid.step, "counted": formulas.grid.counted}
        if self.hold:
            draft.settings["hold"] = formulas.steps(self.hold.value, "`hold`", least=0)
