"""The names that a file declares, for the editor's outline."""

from lsprotocol.types import DocumentSymbol, SymbolKind

from kiteprior.language.lsp.places import Places
from kiteprior.language.statements.component import ComponentStatement
from kiteprior.language.syntax.statement import Statement

_KINDS = {
    "plant": SymbolKind.Module,
    "var": SymbolKind.Variable,
    "label": SymbolKind.Variable,
    "let": SymbolKind.Constant,
    "table": SymbolKind.Function,
    "modes": SymbolKind.Enum,
    "mode": SymbolKind.EnumMember,
    "event": SymbolKind.Event,
    "component": SymbolKind.Class,
    "use": SymbolKind.Object,
    "part": SymbolKind.Object,
}


def outline(statements: list[Statement], places: Places) -> list[DocumentSymbol]:
    """A component holds its statements, and a set of modes its modes."""
    found: list[DocumentSymbol] = []
    for statement in statements:
        members = outline(statement.body, places) if isinstance(statement, ComponentStatement) else []
        for name, token in statement.declarations:
            kind = statement.kind_of(token)
            own = kind == statement.kind
            symbol = DocumentSymbol(
                name=name,
                detail=kind,
                kind=_KINDS.get(kind, SymbolKind.Property),
                range=places.range((statement if own else token).location),
                selection_range=places.range(token.location),
                children=members if own else None,
            )
            (found if own else members).append(symbol)
    return found
