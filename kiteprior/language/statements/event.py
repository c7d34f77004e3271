"""`event`: what to forecast."""

from kiteprior.language.checker import clauses
from kiteprior.language.checker.draft import Declaring, Draft
from kiteprior.language.spec import Event
from kiteprior.language.syntax.formulas import formula
from kiteprior.language.syntax.statement import PRIORITY_WORDS


class EventStatement(Declaring):
    kind = "event"
    example = "event leaking = leak == 1"
    words = ("for", *PRIORITY_WORDS)
    constants = ("last",)
    offers = "values and labels"
    namespaces = ("event",)
    field = "events"

    condition = formula()

    def declaration(self, draft: Draft) -> Event:
        clauses.refuse_repeats(self, draft)
        steps = clauses.lasts(self, draft.formulas)
        draft.formulas.allow_last = True
        try:
            condition = draft.formulas.condition(self.condition).expression
        finally:
            draft.formulas.allow_last = False
        return Event(
            condition=clauses.lasting(condition, steps), priority=clauses.priority(self), **self.identity
        )
