"""A concrete syntax tree: every token is kept, in order, with its place in the source.

A node's class names its children as fields, so that nothing else needs to know their order.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, TypeVar, cast

from kiteprior.language.spec import EDITION, Location

LINE_BREAK = re.compile(r"\r\n|\r|\n")
_ESCAPE = re.compile(r'\\(["\\]|u\{[0-9a-fA-F]{1,4}\})')
_Node = TypeVar("_Node", bound="Node")
_Value = TypeVar("_Value", covariant=True)


@dataclass(eq=False)
class Source:
    path: str
    text: str  # Without a byte order mark.
    edition: int = EDITION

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
    use: "Origin | None" = None  # The `use` statement that copied this token out of a component.

    @property
    def location(self) -> Location:
        return self.source.locate(self.start, self.end)

    @property
    def outermost(self) -> "Node | Token":
        """Itself, or the top-level `use` that it came from."""
        return self.use.outermost if self.use else self

    @property
    def value(self) -> str:
        """What a name, a string or a unit says, without its quotes, brackets and escapes."""
        if self.kind == "STRING":
            return _ESCAPE.sub(_unescape, self.text[1:-1])
        if self.kind == "BRACKETED_UNIT":
            return " ".join(re.sub(r"#[^\r\n]*", "", self.text[1:-1]).split())
        return unicodedata.normalize("NFC", self.text)

    @property
    def written(self) -> str:
        """As it stands in the source, before a `use` renames it."""
        return self.source.text[self.start : self.end]

    @property
    def spaced(self) -> bool:
        return self.source.text[self.start - 1 : self.start].isspace()


def _unescape(found: re.Match[str]) -> str:
    if len(found[1]) == 1:
        return found[1]
    character = chr(int(found[1][2:-1], 16))
    return found[0] if unicodedata.category(character) == "Cs" else character


NODE_CLASSES: dict[str, type["Node"]] = {}  # By `kind`. Defining a class enters it.


class Node:
    kind: ClassVar[str]  # The rule of the grammar that gives it.
    # The kinds of its own tokens that `fmt` writes no space before, or after.
    tight_before: ClassVar[tuple[str, ...]] = ()
    tight_after: ClassVar[tuple[str, ...]] = ()
    takes_lists: ClassVar[bool] = False  # A list that a component was given is spread among its children.

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            NODE_CLASSES[cls.kind] = cls

    def __init__(self, children: list["Node | Token"], first: Token, last: Token, depth: int = 1) -> None:
        self.children = children
        self.first = first
        self.last = last
        self.depth = depth

    @property
    def location(self) -> Location:
        return self.first.source.locate(self.first.start, self.last.end)

    @property
    def use(self) -> "Origin | None":
        return self.first.use

    @property
    def outermost(self) -> "Node":
        return self.use.outermost if self.use else self

    @property
    def nodes(self) -> list["Node"]:
        return [child for child in self.children if isinstance(child, Node)]

    def own_tokens(self, *kinds: str) -> list[Token]:
        """Of these kinds, or of any if none is given."""
        return [one for one in self.children if isinstance(one, Token) and (not kinds or one.kind in kinds)]

    def all(self, *classes: type[_Node]) -> list[_Node]:
        return [child for child in self.children if isinstance(child, classes)]

    def find(self, cls: type[_Node]) -> _Node | None:
        for child in self.children:
            if isinstance(child, cls):
                return child
        return None

    def one(self, cls: type[_Node]) -> _Node:
        """A child that the grammar requires."""
        return cast(_Node, self.find(cls))

    def tokens(self) -> Iterator[Token]:
        for child in self.children:
            if isinstance(child, Node):
                yield from child.tokens()
            else:
                yield child

    @property
    def text(self) -> str:
        return one_line(self.children)


def one_line(children: Iterable[Node | Token]) -> str:
    """Their text, without comments and line breaks."""
    parts: list[str] = []
    for child in children:
        spaced = child.spaced if isinstance(child, Token) else child.first.spaced
        if parts and parts[-1] != "(" and child.kind not in ("')'", "','"):
            parts.append(" " * (spaced or parts[-1] == ","))
        parts.append(child.text)
    return "".join(parts)


class Field(Generic[_Value]):
    """A part of a node, which is looked up among its children when it is read."""

    def __init__(self, read: Callable[[Node], _Value]) -> None:
        self._read = read

    def __get__(self, node: Node, owner: type) -> _Value:
        return self if node is None else self._read(node)


def one(cls: type[_Node]) -> Field[_Node]:
    return Field(lambda node: node.one(cls))


def optional(cls: type[_Node]) -> Field[_Node | None]:
    """The first, where the grammar lets it repeat."""
    return Field(lambda node: node.find(cls))


def each(cls: type[_Node]) -> Field[list[_Node]]:
    return Field(lambda node: node.all(cls))


def token(*kinds: str) -> Field[Token]:
    return Field(lambda node: node.own_tokens(*kinds)[0])


def optional_token(*kinds: str) -> Field[Token | None]:
    return Field(lambda node: next(iter(node.own_tokens(*kinds)), None))


def tokens(*kinds: str) -> Field[list[Token]]:
    return Field(lambda node: node.own_tokens(*kinds))


class Origin(Node):
    """A `use`, as far as the tokens that it copies need to know it."""

    component = token("NAME")


class File(Node):
    kind = "file"


@dataclass(eq=False)
class SyntaxTree:
    source: Source
    root: File  # Its children are statements and NEWLINE tokens.
    tokens: list[Token]  # All of them, with the comments and continued line breaks that `root` lacks.

    @property
    def comments(self) -> list[Token]:
        return [token for token in self.tokens if token.kind == "COMMENT"]
