"""Prints a syntax tree again. Where a long statement breaks is left to its author."""

from collections.abc import Iterator, Mapping

from kiteprior.language.rendering import SpecError
from kiteprior.language.syntax.formulas import Power
from kiteprior.language.syntax.lexer import unit_texts
from kiteprior.language.syntax.parser import parse
from kiteprior.language.syntax.tree import LINE_BREAK, Node, Token

_INDENT = "  "

_Line = list[Token]  # Without its line break; empty if blank.


def format_text(text: str, path: str = "plant.prior") -> str:
    """`text` in the standard style, with its own kind of line ending. Raises SpecError on a syntax error."""
    tree, errors = parse(text, path)
    if errors:
        raise SpecError(errors, {path: tree.source.text})
    ending = found[0] if (found := LINE_BREAK.search(text)) else "\n"
    lines = _print(_lines(tree.tokens), dict(_owners(tree.root)))
    return "\ufeff" * text.startswith("\ufeff") + "".join(
        LINE_BREAK.sub(ending, line) + ending for line in lines
    )


def _owners(node: Node) -> Iterator[tuple[Token, Node]]:
    for child in node.children:
        if isinstance(child, Node):
            yield from _owners(child)
        else:
            yield child, node


def _lines(tokens: list[Token]) -> Iterator[_Line]:
    line: _Line = []
    for token in tokens:
        if token.kind == "NEWLINE" and token.text:
            yield from _split_at_braces(line)
            line = []
        elif token.text:
            line.append(token)
    yield from _split_at_braces(line)


def _split_at_braces(line: _Line) -> Iterator[_Line]:
    """A line with a comment stays whole, or a `# noqa` would part from what it silences."""
    start = 0
    if line and line[-1].kind != "COMMENT":
        for index in range(1, len(line)):
            if line[index - 1].kind == "'{'" or line[index].kind == "'}'":
                yield line[start:index]
                start = index
    yield line[start:]


def _print(lines: Iterator[_Line], owners: Mapping[Token, Node]) -> Iterator[str]:
    blocks, blank = 0, False
    opened: list[int] = []  # For each open parenthesis, the depth of the line that it stands on.
    previous = ""  # The kind of the last token that is not a comment.
    at_top = True  # Of the file or of a block.
    for line in lines:
        if not line:
            blank = True
            continue
        first, continued = line[0].kind, bool(opened) or previous == "','"
        if blank and not (at_top or continued or first == "'}'"):
            yield ""
        depth = opened[-1] + (first != "')'") if opened else blocks + continued - (first == "'}'")
        yield _INDENT * depth + _join(line, owners)
        code = [token.kind for token in line if token.kind != "COMMENT"]
        for kind in code:
            blocks += (kind == "'{'") - (kind == "'}'")
            if kind == "'('":
                opened.append(depth)
            elif kind == "')'":
                opened.pop()
            previous = kind
        blank, at_top = False, code[-1:] == ["'{'"]


def _join(line: _Line, owners: Mapping[Token, Node]) -> str:
    gaps = ["", *(_gap(line[index - 1], line[index], owners) for index in range(1, len(line)))]
    return "".join(gap + _spelling(token) for gap, token in zip(gaps, line, strict=True))


def _gap(left: Token, right: Token, owners: Mapping[Token, Node]) -> str:
    if right.kind == "COMMENT":
        return "  "
    if left.kind == "'('" or right.kind in ("')'", "','"):
        return ""
    if right.kind in owners[right].tight_before or left.kind in owners[left].tight_after:
        return ""
    power = next((owners[token] for token in (left, right) if token.kind == "'^'"), None)
    if isinstance(power, Power):
        # `2 m ^ 2` squares the quantity, and `2 m^2` only the unit.
        return " " * (power.base.last.kind == "UNIT")
    return " "


def _spelling(token: Token) -> str:
    if token.kind[0] == "'":
        return token.kind[1:-1]  # `≤` becomes `<=`.
    if token.kind == "COMMENT":
        return token.text.rstrip()
    if token.kind == "BRACKETED_UNIT" and "#" not in token.text:
        return f"[{' -> '.join(unit_texts(token)).strip()}]"
    if token.kind == "STRING" and "\\" not in token.text:
        return f'"{token.text[1:-1]}"'
    return token.text
