"""`rule`: a condition that holds in normal operation."""

from kiteprior.language.checker import terms
from kiteprior.language.checker.draft import Constraining, Draft
from kiteprior.language.faults import AlreadyReported
from kiteprior.language.spec import Rule
from kiteprior.language.syntax.formulas import formula
from kiteprior.language.syntax.statement import When
from kiteprior.language.syntax.tree import optional


class RuleStatement(Constraining):
    kind = "rule"
    example = "rule running: flow > 1 L/s when pump"
    words = ("when",)
    offers = "values"
    tight_before = ("':'",)

    condition = formula()
    when = optional(When)

    def declaration(self, draft: Draft) -> Rule:
        guard = draft.report.attempt(terms.guard_of, self.when, draft.formulas)
        holds = terms.unlabelled(draft.formulas.condition(self.condition))
        if self.when and guard is None:
            raise AlreadyReported
        return Rule(kind="rule", holds=holds.expression, guard=guard, **self.identity)
