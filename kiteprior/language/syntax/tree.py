"""A concrete syntax tree: every token is kept, in order, with its place in the source."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kiteprior.language.spec import Location

LINE_BREAK = re.compile(r"\r\n|\r|\n")


@dataclass(eq=False)
class Source:
    path: str
    text: str  # Without a byte order mark.

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in LINE_BREAK.finditer(self.text))]

    def locate(self, start: int, end: int) -> Location:
        starts = self.line_starts
        line, end_line = bisect_right(starts, start), bisect_right(starts, end)
        return Location(
            self.path, line, start - starts[line - 1] + 1, end_line, end - starts[end_line - 1] + 1
        )

    def offset(self, line: int, column: int) -> int:
        return self.line_starts[line - 1] + column - 1


@dataclass(eq=False, slots=True)
class Token:
    """`kind` is a terminal of the grammar, COMMENT, or a literal in quotes such as 'var' or '+'."""

    kind: str
    text: str  # As typed. Empty for a token that the parser supplied.
    source: Source
    start: int
    end: int
    use: "Node | None" = None  # The `use` statement that copied this token out of a component.

    @property
    def location(self) -> Location:
        return self.source.locate(self.start, self.end)

    @property
    def outermost(self) -> "Node | Token":
        """Itself, or the top-level `use` that it came from."""
        return self.use.outermost if self.use else self

    @property
    def spaced(self) -> bool:
        return self.source.text[self.start - 1 : self.start].isspace()


@dataclass(eq=False, slots=True)
class Node:
    """`kind` is a rule of the grammar, or "error" for the tokens of a line that did not parse."""

    kind: str
    children: list["Node | Token"]
    first: Token
    last: Token
    depth: int = 1

    @property
    def location(self) -> Location:
        return self.first.source.locate(self.first.start, self.last.end)

    @property
    def use(self) -> "Node | None":
        return self.first.use

    @property
    def outermost(self) -> "Node":
        return self.use.outermost if self.use else self

    @property
    def nodes(self) -> list["Node"]:
        return [child for child in self.children if isinstance(child, Node)]

    @property
    def own_tokens(self) -> list[Token]:
        return [child for child in self.children if isinstance(child, Token)]

    def all(self, *kinds: str) -> list["Node"]:
        return [child for child in self.children if isinstance(child, Node) and child.kind in kinds]

    def find(self, kind: str) -> "Node | None":
        return next(iter(self.all(kind)), None)

    def tokens(self) -> Iterator[Token]:
        for child in self.children:
            if isinstance(child, Node):
                yield from child.tokens()
            else:
                yield child

    @property
    def text(self) -> str:
        """The node on one line, without comments."""
        parts: list[str] = []
        for child in self.children:
            spaced = child.spaced if isinstance(child, Token) else child.first.spaced
            if parts and parts[-1] != "(" and child.kind not in ("')'", "','"):
                parts.append(" " * (spaced or parts[-1] == ","))
            parts.append(child.text)
        return "".join(parts)


@dataclass(eq=False)
class SyntaxTree:
    source: Source
    root: Node  # Its children are statements and NEWLINE tokens.
    tokens: list[Token]  # All of them, with the comments and continued line breaks that `root` lacks.

    @property
    def comments(self) -> list[Token]:
        return [token for token in self.tokens if token.kind == "COMMENT"]
