"""Renames a name in every plant that sees it, and proves that each still means the same."""

import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from kiteprior.errors import KitepriorError
from kiteprior.language import Analysis, files
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.diagnostics import Fix
from kiteprior.language.lsp.navigation import copies, mentions, symbol_at
from kiteprior.language.lsp.project import Project
from kiteprior.language.phases.expansion import SELF
from kiteprior.language.rules.structure import BadImport, InvalidSyntax, LimitExceeded
from kiteprior.language.statements.signal import Signal
from kiteprior.language.syntax.lexer import tokenize
from kiteprior.language.syntax.statement import Description
from kiteprior.language.syntax.tree import LINE_BREAK, Source, Token
from kiteprior.language.writing import quote

_HIDING = (InvalidSyntax.code, BadImport.code, LimitExceeded.code)  # Errors that leave text unread.


class RenameError(KitepriorError):
    """The name cannot be changed safely."""


def renamable(plant: Analysis, token: Token | None) -> Symbol:
    symbol = symbol_at(plant, token) if token else None
    if token is None or symbol is None:
        raise RenameError("there is no declared name here")
    if files.file_of(symbol.location.path).is_relative_to(files.LIBRARY_DIR):
        raise RenameError(f"`{token.text}` is declared in the built-in library, which cannot be changed")
    if token.text == SELF and _in_component(plant, symbol):
        raise RenameError("`self` stands for the name that each `use` gives")
    if _normal(symbol.token.written) != token.value:
        hint = f"rename the `use`, or `{symbol.token.written}` in its component"
        raise RenameError(f"`{token.text}` is a name that a `use` puts together", hint)
    return symbol


def rename(project: Project, plant: Analysis, token: Token | None, new: str) -> list[Fix]:
    symbol, new = renamable(plant, token), new.strip()
    if [(one.kind, one.text) for one in tokenize(Source("", new)) if one.text] != [("NAME", new)]:
        raise RenameError(f"`{new}` is not a name", "use letters, digits and `_`, and no reserved word")
    if _normal(new) == _normal(symbol.token.written):
        return []
    plants = {one.path: one for one in [plant, *project.plants_of(symbol.location.path)]}
    renamed = _instance_edits if symbol.kind == "use" else _name_edits
    edits = [*renamed(plants.values(), symbol, new), *_column_edits(plant, symbol)]
    edits = sorted(dict.fromkeys([Fix(symbol.location, new), *edits]), key=_order)
    for path in {edit.location.path for edit in edits}:
        plants |= {one.path: one for one in project.plants_of(path)}
    after = project.edited(_applied(edits, project))
    for path, before in plants.items():
        _require_same_meaning(before, after.analysis(path))
    return edits


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _order(edit: Fix) -> tuple[str, int, int]:
    return edit.location.path, edit.location.line, edit.location.column


def _in_component(plant: Analysis, symbol: Symbol) -> bool:
    return symbol.statement not in plant.trees[symbol.location.path].root.nodes


def _name_edits(plants: Iterable[Analysis], symbol: Symbol, new: str) -> Iterator[Fix]:
    """A component's `level` is `north_level` outside it, so the end of each mention changes."""
    old = _normal(symbol.token.written)
    for plant, copy in copies(plants, symbol):
        for token in mentions(plant, copy):
            yield Fix(token.location, _normal(token.written).removesuffix(old) + new)


def _instance_edits(plants: Iterable[Analysis], symbol: Symbol, new: str) -> Iterator[Fix]:
    """The names that `use north` makes all start with `north`."""
    for plant in plants:
        for made in plant.symbols:
            if made.token.use and made.token.outermost.location == symbol.statement.location:
                for token in made.mentions:
                    if token.use is None or token.outermost is not made.token.outermost:
                        yield Fix(token.location, new + made.name.removeprefix(symbol.name))


def _column_edits(plant: Analysis, symbol: Symbol) -> Iterator[Fix]:
    """Give a signal that is read by its name a `from`, on a line of its own if it shared one."""
    statement, source = symbol.statement, symbol.token.source
    if not isinstance(statement, Signal) or statement.source:
        return
    option = f" from {quote('{self}_' * _in_component(plant, symbol) + symbol.name)}"
    end = statement.last.end
    tail = [child for child in statement.children if not isinstance(child, Description)][-1]
    cut = (tail if isinstance(tail, Token) else tail.last).end
    names = [one.first for one in statement.declared]
    shared = source.text[names[-1].end : end]
    own = source.text[names[-1].end : cut] + option + source.text[cut:end]
    index = names.index(symbol.token)
    if index > 0:
        yield _split(names[index - 1], names[index], shared, statement.first)
    if index < len(names) - 1:
        yield _split(names[index], names[index + 1], own, statement.first)
    else:
        yield Fix(source.locate(cut, cut), option)


def _split(left: Token, right: Token, ending: str, keyword: Token) -> Fix:
    """End a `var` after one name and start another before the next, keeping any comments between them."""
    source = keyword.source
    newline = found[0] if (found := LINE_BREAK.search(source.text)) else "\n"
    lead = source.text[keyword.start - keyword.location.column + 1 : keyword.start]
    indent = lead if lead.isspace() else ""
    between = tokenize(Source("", source.text[left.end : right.start]))
    comments = f"{newline}{indent}".join(token.text for token in between if token.kind == "COMMENT")
    return Fix(
        source.locate(left.end, right.start), f"{ending}{comments and '  ' + comments}{newline}{indent}var "
    )


def _applied(edits: list[Fix], project: Project) -> dict[str, str]:
    texts = {}
    for path in {edit.location.path for edit in edits}:
        source, pieces, position = Source(path, project.read(path).removeprefix("\ufeff")), [], 0
        for edit in edits:
            if (place := edit.location).path == path:
                pieces += [source.text[position : source.offset(place.line, place.column)], edit.replacement]
                position = source.offset(place.end_line, place.end_column)
        texts[path] = "".join(pieces) + source.text[position:]
    return texts


def _require_same_meaning(before: Analysis, after: Analysis) -> None:
    file = Path(before.path).name
    if any(one.code in _HIDING for one in before.errors):
        raise RenameError(
            f"a syntax error or failed import in {file} may hide a use of the name", "fix it first"
        )
    if len(after.errors) > len(before.errors):
        known = {one.message for one in before.errors}
        error = next((one for one in after.errors if one.message not in known), after.errors[0])
        raise RenameError(f"this would cause an error in {file}: {error.message}")
    if _bindings(before) != _bindings(after):
        raise RenameError(f"this would make a name in {file} mean something else", "choose another name")
    if _columns(before) != _columns(after):
        hint = "its component names columns after the `use`; rename it by hand, with the data's columns"
        raise RenameError(f"this would change which columns {file} reads", hint)


def _bindings(plant: Analysis) -> list[tuple[str, int]]:
    return [(symbol.kind, len(symbol.mentions)) for symbol in plant.symbols]


def _columns(plant: Analysis) -> list[str]:
    """Read from the statements, since a plant with errors has no spec."""
    return [
        option.column.first.value if (option := symbol.statement.source) else symbol.name
        for symbol in plant.symbols
        if isinstance(symbol.statement, Signal) and (symbol.generated or symbol.unit)
    ]
