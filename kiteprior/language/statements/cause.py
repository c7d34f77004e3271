"""`cause`: edges of the causal graph."""

from itertools import pairwise

from kiteprior.language import limits
from kiteprior.language.checker import terms
from kiteprior.language.checker.draft import Checked, Draft
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.rules.names import MisusedName
from kiteprior.language.rules.structure import LimitExceeded
from kiteprior.language.spec import Edge
from kiteprior.language.syntax.formulas import Formula, Name, formulas
from kiteprior.language.syntax.statement import Clause
from kiteprior.language.syntax.tree import Node, each, optional


class NameList(Node):
    kind = "names"
    takes_lists = True
    items = formulas()  # NameList, unless a component was given something else for one.


class After(Clause):
    kind = "after"


class CauseStatement(Checked):
    kind = "cause"
    example = "cause pump -> supply -> level after 1 h"
    words = ("after",)
    declares_if_broken = False

    stages = each(NameList)
    after = optional(After)

    def check(self, draft: Draft) -> None:
        formulas, attempt, after = draft.formulas, draft.report.attempt, self.after
        # A delay shorter than a step still puts the cause before its effect.
        lag = attempt(formulas.steps, after.value, "`after`", least=0, round_up=True) if after else 0
        stages = [[attempt(_variable, node, formulas) for node in names.items] for names in self.stages]
        count = sum(len(sources) * len(targets) for sources, targets in pairwise(stages))
        if len(draft.edges) + count > limits.EDGES:
            message = f"the graph has more than {limits.EDGES:,} edges"
            raise Fault(LimitExceeded, self, message, "keep to direct causes")
        if lag is None:
            raise AlreadyReported
        location = self.outermost.location
        draft.causes[self] = [
            Edge(source, target, lag, location)
            for sources, targets in pairwise(stages)
            for source in sources
            for target in targets
            if source and target
        ]
        draft.edges += draft.causes[self]


def _variable(node: Formula, formulas: Formulas) -> str:
    symbol = formulas.symbol(node) if isinstance(node, Name) else None
    if symbol and symbol.kind == "var":
        return symbol.name
    if symbol and symbol.kind == "label":
        terms.unlabelled(formulas.value(node))
    related = [(symbol.token, f"declared with `{symbol.kind}`")] if symbol else []
    raise Fault(MisusedName, node, f"`{node.text}` is not a variable", "an edge joins two variables", related)
