"""What stands at the cursor, where it is declared and used, and the outline of a file."""

from collections.abc import Iterable, Iterator

from lsprotocol.types import DocumentSymbol, SymbolKind

from kiteprior.language import Analysis
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.lsp.places import Places
from kiteprior.language.spec import Location
from kiteprior.language.statements.component import ComponentStatement, Parameter
from kiteprior.language.statements.import_ import ImportStatement
from kiteprior.language.statements.use import UseStatement
from kiteprior.language.syntax.statement import Statement
from kiteprior.language.syntax.tree import Token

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

_WORDS = ("NAME", "UNIT", "BRACKETED_UNIT", "STRING")


def token_at(plant: Analysis, cursor: Location) -> Token | None:
    """The word that the cursor is in or just after."""
    tree = plant.trees[cursor.path]
    offset = tree.source.offset(cursor.line, cursor.column)
    touched = [token for token in tree.tokens if token.start <= offset <= token.end]
    return next(
        (one for one in reversed(touched) if one.kind in _WORDS or one.kind.strip("'").islower()), None
    )


def statement_of(plant: Analysis, token: Token) -> Statement | None:
    """The top-level statement around a token."""
    statements = plant.trees[token.source.path].root.all(Statement)
    return next((one for one in statements if one.first.start <= token.start < one.last.end), None)


def mentions(plant: Analysis, symbol: Symbol) -> Iterator[Token]:
    """Every use of a name. For a parameter, these include the arguments that name it."""
    yield from symbol.mentions
    if not isinstance(symbol.statement, Parameter) or not (component := statement_of(plant, symbol.token)):
        return
    for tree in plant.trees.values():
        for block in (tree.root, *tree.root.all(ComponentStatement)):
            for use in block.all(UseStatement):
                if use.component.value == component.name:
                    named = filter(None, (argument.parameter for argument in use.arguments))
                    yield from (token for token in named if token.value == symbol.name)


def symbol_at(plant: Analysis, token: Token) -> Symbol | None:
    """Inside a component, its own symbol wins over those of its copies."""
    found = [
        symbol
        for symbol in plant.symbols
        if symbol.kind != "control"  # Its token is a mention of the status that it controls.
        and any(one.start == token.start and one.source is token.source for one in _tokens(plant, symbol))
    ]
    return min(found, key=lambda symbol: symbol.generated, default=None)


def copies(plants: Iterable[Analysis], symbol: Symbol) -> Iterator[tuple[Analysis, Symbol]]:
    """The symbols that one declaration gives: one in each plant, and one for each `use` of its component."""
    place = symbol.location
    for plant in plants:
        for other in plant.symbols:
            if (
                other.token.start == symbol.token.start
                and other.kind != "control"
                and other.location == place
            ):
                yield plant, other


def references(plants: Iterable[Analysis], symbol: Symbol) -> list[Location]:
    """For a name of one instance, such as `north_level`, the other instances' names do not count."""
    same = [pair for pair in copies(plants, symbol) if not symbol.generated or pair[1].name == symbol.name]
    return list(dict.fromkeys(token.location for plant, one in same for token in mentions(plant, one)))


def definition(plant: Analysis, token: Token) -> Location | None:
    if symbol := symbol_at(plant, token):
        return symbol.location
    statement = statement_of(plant, token)
    if isinstance(statement, ImportStatement) and statement.path in plant.trees:
        return Location(statement.path)
    return None


def _tokens(plant: Analysis, symbol: Symbol) -> Iterator[Token]:
    yield symbol.token
    yield from mentions(plant, symbol)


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
