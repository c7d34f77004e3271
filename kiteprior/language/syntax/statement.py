"""What every statement has, and the clauses that several share."""

from itertools import takewhile
from typing import Any, ClassVar, Literal

from kiteprior.language.syntax.formulas import formula, formulas
from kiteprior.language.syntax.tree import Node, Token, each, one_line, optional, tokens

Opening = Literal["new name", "name", "other"]


class Declared(Node):
    kind = "declared"


class Description(Node):
    kind = "description"


class ColumnName(Node):
    kind = "column"


class Clause(Node):
    """A keyword and a value."""

    value = formula()


class When(Clause):
    kind = "when"


class Of(Clause):
    kind = "of"


class Within(Clause):
    kind = "within"
    of = optional(Of)


class Limit(Clause):
    kind = "limit"
    of = optional(Of)


class For(Clause):
    kind = "for"


class Per(Node):
    kind = "per"
    takes_lists = True
    series = tokens("'series'")
    modes = formulas()  # Names, unless a component was given something else for one.


class PriorityClause(Node):
    kind = "priority"


PRIORITY_WORDS = ("priority", "none", "low", "medium", "high")


class Statement(Node):
    """Its `kind` is its keyword."""

    # Help: for error messages, hover, completion and highlighting.
    example: ClassVar[str]
    opens_with: ClassVar[Opening] = "other"  # What follows the keyword.
    words: ClassVar[tuple[str, ...]] = ()  # Its other keywords.
    line_words: ClassVar[tuple[str, ...]] = ()  # The keywords that start a line of its block.
    constants: ClassVar[tuple[str, ...]] = ()  # Values that only it knows.
    offers: ClassVar[Literal["nothing", "values", "values and labels"]] = "nothing"  # In its expressions.

    # Where it stands.
    required: ClassVar[bool] = False
    single: ClassVar[bool] = False  # A second one is an error.
    plant_wide: ClassVar[bool] = False  # A component cannot hold it.
    in_library: ClassVar[bool] = False  # A file of only such statements needs no plant.

    # Its names. Each is unique within each of `namespaces`, and expressions look theirs up in "value".
    namespaces: ClassVar[tuple[str, ...]] = ()
    repeat_hint: ClassVar[str] = "rename one of them"
    valueless_hint: ClassVar[str] = ""  # For an expression that reads `{name}`, which has no value.
    declares_if_broken: ClassVar[bool] = True  # After a syntax error, its first words count as declared.

    declared = each(Declared)

    @property
    def subject(self) -> Node:
        """What a finding about the whole statement points at."""
        return self.one(Declared)

    @property
    def name(self) -> str:
        return self.subject.first.value

    @property
    def declarations(self) -> list[tuple[str, Token]]:
        return [(one.first.value, one.first) for one in self.declared]

    @property
    def mentioned(self) -> list[tuple[str, Token]]:
        """The names that it refers to outside its expressions, each after its namespace."""
        return []

    def kind_of(self, name: Token) -> str:
        """What one of its declarations declares."""
        return self.kind

    def has_value(self, name: Token) -> bool:
        """Whether an expression can read one of its declarations by name alone."""
        return False

    @property
    def description(self) -> str:
        return " ".join(one.first.value for one in self.all(Description))

    @property
    def identity(self) -> dict[str, Any]:
        """The fields that every Declaration of a Spec has."""
        return {"name": self.name, "description": self.description, "location": self.outermost.location}

    def heading(self, name: str) -> str:
        """How it declares `name`, on one line and without its block."""
        return one_line(takewhile(lambda child: child.kind != "'{'", self.children))


class Broken(Statement):
    """The tokens of a line that did not parse."""

    kind = "error"
    in_library = True
