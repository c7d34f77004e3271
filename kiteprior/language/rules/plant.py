"""The checked plant, and the kind of rule that searches it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.faults import Fault
from kiteprior.language.rules.base import LintRule
from kiteprior.language.spec import Declaration, Edge, Equation, Rule, Spec
from kiteprior.language.syntax.statement import Statement
from kiteprior.language.syntax.tree import Source

_Declaration = TypeVar("_Declaration", bound=Declaration)
_Statement = TypeVar("_Statement", bound=Statement)


@dataclass
class Plant:
    """All that checked without an error, with the statements it came from."""

    spec: Spec
    source: Source  # The plant's own file.
    whole: bool  # Nothing was lost to an error, so a name that is never mentioned is really unused.
    causes: dict[Statement, list[Edge]]
    settings: dict[str, Statement]
    formulas: Formulas
    origins: dict[int, Statement]  # By the id of a declaration of the spec.

    @property
    def equations(self) -> list[Equation]:
        return [one for one in self.spec.constraints if isinstance(one, Equation)]

    @property
    def rules(self) -> list[Rule]:
        return [one for one in self.spec.constraints if isinstance(one, Rule)]

    def statement(self, declaration: Declaration) -> Statement:
        return self.origins[id(declaration)]

    def stated(
        self, declarations: Iterable[_Declaration], cls: type[_Statement]
    ) -> Iterator[tuple[_Declaration, _Statement]]:
        """Those of the declarations that such a statement made, each with it."""
        for declaration in declarations:
            if isinstance(statement := self.statement(declaration), cls):
                yield declaration, statement


class PlantRule(LintRule):
    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        raise NotImplementedError
