"""`period`: a cycle, given to the model as sines and cosines."""

from kiteprior.language import limits
from kiteprior.language.checker.draft import Declaring, Draft
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.faults import Fault
from kiteprior.language.rules.physics import ShortPeriod
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import Period
from kiteprior.language.syntax.formulas import Formula, formula
from kiteprior.language.syntax.statement import Clause
from kiteprior.language.syntax.tree import optional


class Harmonics(Clause):
    kind = "harmonics"


class PeriodStatement(Declaring):
    kind = "period"
    example = "period daily = 24 h harmonics 2"
    words = ("harmonics",)
    namespaces = ("value", "prior")
    valueless_hint = "use it as `fit({name})`"
    field = "periods"

    length = formula()
    harmonics = optional(Harmonics)

    def declaration(self, draft: Draft) -> Period:
        formulas = draft.formulas
        harmonics = draft.report.attempt(_harmonics, self.harmonics.value, formulas) if self.harmonics else 1
        _, value = formulas.constant(self.length)
        grid = formulas.known_grid()
        length = grid.length(value, "a period")
        if length < 2 * grid.step * (1 - 1e-9):
            message = "this period is under two steps, so the samples cannot follow it"
            hint = f"use a period of {grid.show(2)} or more, or a shorter step"
            raise Fault(ShortPeriod, value.node, message, hint, [(grid.node, "the step")])
        return Period(length=length, harmonics=harmonics or 1, **self.identity)


def _harmonics(node: Formula, formulas: Formulas) -> int:
    count, value = formulas.constant(node)
    if not value.bare or count != int(count) or not 1 <= count <= limits.HARMONICS:
        message = f"harmonics is a whole number from 1 to {limits.HARMONICS}"
        raise Fault(InvalidValue, node, message, "two or three describe most daily profiles")
    return int(count)
