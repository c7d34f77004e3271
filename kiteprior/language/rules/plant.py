"""The checked plant, and the kind of rule that searches it."""

from collections.abc import Iterator
from dataclasses import dataclass

from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.faults import Fault
from kiteprior.language.rules.base import LintRule
from kiteprior.language.spec import Declaration, Edge, Equation, Rule, Spec
from kiteprior.language.syntax.tree import Node, Source


@dataclass
class Plant:
    """All that checked without an error, with the statements it came from."""

    spec: Spec
    source: Source  # The plant's own file.
    whole: bool  # Nothing was lost to an error, so a name that is never mentioned is really unused.
    causes: dict[Node, list[Edge]]
    settings: dict[str, Node]
    formulas: Formulas
    origins: dict[int, Node]  # By the id of a declaration of the spec.

    @property
    def equations(self) -> list[Equation]:
        return [one for one in self.spec.constraints if isinstance(one, Equation)]

    @property
    def rules(self) -> list[Rule]:
        return [one for one in self.spec.constraints if isinstance(one, Rule)]

    def statement(self, declaration: Declaration) -> Node:
        return self.origins[id(declaration)]


class PlantRule(LintRule):
    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        raise NotImplementedError
