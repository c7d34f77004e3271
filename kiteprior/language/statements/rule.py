"""`rule`: a condition that holds in normal operation."""

from kiteprior.language.checker import clauses, terms
from kiteprior.language.checker.draft import Constraining, Draft
from kiteprior.language.expressions import Operation
from kiteprior.language.faults import AlreadyReported
from kiteprior.language.spec import Rule
from kiteprior.language.syntax.formulas import formula
from kiteprior.language.syntax.statement import PRIORITY_WORDS, When
from kiteprior.language.syntax.tree import optional


class RuleStatement(Constraining):
    kind = "rule"
    example = "rule running: flow > 1 L/s when pump"
    words = ("when", "for", *PRIORITY_WORDS)
    offers = "values"
    tight_before = ("':'",)

    condition = formula()
    when = optional(When)

    def declaration(self, draft: Draft) -> Rule:
        clauses.refuse_repeats(self, draft)
        steps = clauses.lasts(self, draft.formulas)
        guard = draft.report.attempt(terms.guard_of, self.when, draft.formulas)
        holds = terms.unlabelled(draft.formulas.condition(self.condition)).expression
        if self.when and guard is None:
            raise AlreadyReported
        if steps:
            fails = Operation("not", (holds,))
            holds = Operation("not", (clauses.lasting(clauses.both(guard, fails), steps),))
        return Rule(
            kind="rule",
            holds=holds,
            guard=guard,
            priority=clauses.priority(self),
            lasts=steps,
            **self.identity,
        )
