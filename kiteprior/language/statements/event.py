"""`event`: what to forecast."""

from kiteprior.language.checker.draft import Declaring, Draft
from kiteprior.language.spec import Event
from kiteprior.language.syntax.formulas import formula


class EventStatement(Declaring):
    kind = "event"
    example = "event leaking = leak == 1"
    constants = ("last",)
    offers = "values and labels"
    namespaces = ("event",)
    field = "events"

    condition = formula()

    def declaration(self, draft: Draft) -> Event:
        draft.formulas.allow_last = True
        try:
            return Event(condition=draft.formulas.condition(self.condition).expression, **self.identity)
        finally:
            draft.formulas.allow_last = False
