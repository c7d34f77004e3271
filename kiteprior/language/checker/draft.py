"""The spec while its statements are checked."""

from collections import defaultdict
from functools import cached_property
from typing import Any, ClassVar

from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.expressions import Expression
from kiteprior.language.spec import Declaration, Edge, Modes, Period, Variable
from kiteprior.language.syntax.statement import Opening, Statement


class Draft:
    def __init__(self, formulas: Formulas) -> None:
        self.formulas = formulas
        self.report = formulas.report
        # Fields of the Spec. One whose statement is missing or has an error keeps a stand-in.
        self.settings: dict[str, Any] = {"name": "", "step": 1.0, "context": 0, "horizon": 0, "variables": ()}
        self.declarations: dict[str, list[Declaration]] = defaultdict(list)  # By their field of the Spec.
        self.origins: dict[int, Statement] = {}  # By the id of a declaration.
        # By name: each set of modes, and where a law that is `per` it applies.
        self.settled: dict[str, tuple[Modes, Expression]] = {}
        self.edges: list[Edge] = []
        self.causes: dict[Statement, list[Edge]] = {}

    @cached_property
    def periods(self) -> dict[str, Period]:
        """For the stages after their own."""
        return {one.name: one for one in self.declarations["periods"] if isinstance(one, Period)}

    @cached_property
    def averaged(self) -> frozenset[str]:
        """The variables that already cover a whole step. For the stages after their own."""
        if self.settings.get("average"):
            return frozenset()  # A store is then a mean too, and changes by the flows of two steps.
        variables = (one for one in self.declarations["variables"] if isinstance(one, Variable))
        return frozenset(one.name for one in variables if one.averaged or one.counter)

    def declare(self, field: str, declaration: Declaration, statement: Statement) -> None:
        self.declarations[field].append(declaration)
        self.origins[id(declaration)] = statement


class Checked(Statement):
    """A statement that adds to the spec."""

    def check(self, draft: Draft) -> None:
        """Adds what it says to the draft. It may give up by raising Fault or AlreadyReported."""
        raise NotImplementedError


class Setting(Checked):
    """It describes the plant as a whole, or the layout of its table."""

    single = True
    plant_wide = True


class Declaring(Checked):
    """It gives one declaration, in `field` of the Spec."""

    field: ClassVar[str]
    opens_with: ClassVar[Opening] = "new name"

    def declaration(self, draft: Draft) -> Declaration:
        raise NotImplementedError

    def check(self, draft: Draft) -> None:
        declaration = self.declaration(draft)
        if self.subject.first not in draft.formulas.table.repeats:
            draft.declare(self.field, declaration, self)


class Constraining(Declaring):
    """It gives a residual channel."""

    field = "constraints"
    # A law may share its name with a variable. Priors are named on the command line, so they may not clash.
    namespaces = ("prior",)
    declares_if_broken = False
