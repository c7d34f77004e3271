"""The nodes of an expression as it is written."""

from itertools import pairwise
from typing import cast

from kiteprior.language.syntax.tree import Field, Node, Token, optional_token, token, tokens


class _Formula(Node):
    """Fields give one as a `Formula`, so that mypy finds a `match` that misses a class."""


def formula(index: int = 0) -> Field["Formula"]:
    """A field for an expression. `index` tells it from the others of the same node."""
    return Field(lambda node: cast(Formula, node.all(_Formula)[index]))


def optional_formula() -> Field["Formula | None"]:
    return Field(lambda node: cast("Formula | None", node.find(_Formula)))


def formulas() -> Field[list["Formula"]]:
    return Field(lambda node: cast("list[Formula]", node.all(_Formula)))


class Name(_Formula):
    kind = "name"


class Quantity(_Formula):
    kind = "quantity"
    number = token("NUMBER")
    unit = optional_token("UNIT", "BRACKETED_UNIT")


class Pi(_Formula):
    kind = "pi"


class Last(_Formula):
    kind = "last"


class Parenthesised(_Formula):
    kind = "group"
    inner = formula()


class List(_Formula):
    kind = "list"
    takes_lists = True
    items = formulas()

    @property
    def contents(self) -> list[Node | Token]:
        """The items and their commas."""
        return self.children[1:-1]


class Direction(Node):
    kind = "direction"

    @property
    def sign(self) -> int:
        return 1 if self.first.text == "rising" else -1


class Call(_Formula):
    kind = "call"
    tight_before = ("'('",)
    takes_lists = True
    function = token("NAME")
    arguments = formulas()

    @property
    def directions(self) -> list[int]:
        """For each argument: 1 if `rising` follows it, -1 if `falling` does, and otherwise 0."""
        return [
            after.sign if isinstance(after, Direction) else 0
            for node, after in pairwise([*self.nodes, self])
            if isinstance(node, _Formula)
        ]


class Sign(_Formula):
    kind = "sign"
    tight_after = ("'-'", "'+'")
    operand = formula()

    @property
    def sign(self) -> int:
        return sign_of(self.first)


class Sum(_Formula):
    kind = "sum"
    terms = formulas()

    @property
    def signs(self) -> list[int]:
        return [1, *map(sign_of, self.own_tokens())]


class Product(_Formula):
    kind = "product"
    factors = formulas()
    operators = tokens("'*'", "'/'")


class Power(_Formula):
    kind = "power"
    base = formula(0)
    exponent = formula(1)


class Comparison(_Formula):
    kind = "comparison"
    sides = formulas()
    operator = token()


class Negation(_Formula):
    kind = "negation"
    operand = formula()


class Conjunction(_Formula):
    kind = "all"
    operands = formulas()


class Disjunction(_Formula):
    kind = "any"
    operands = formulas()


Formula = (
    Name | Quantity | Pi | Last | Parenthesised | List | Call | Sign | Sum | Product | Power | Comparison
    | Negation | Conjunction | Disjunction
)  # fmt: skip


def sign_of(first: Token) -> int:
    return -1 if first.kind == "'-'" else 1
