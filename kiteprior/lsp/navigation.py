"""What stands at the cursor, and where it is declared and used."""

from collections.abc import Iterable, Iterator

from kiteprior.language import Analysis, files
from kiteprior.language.checker.components import component_token
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.spec import Location
from kiteprior.language.syntax.lexer import value_of
from kiteprior.language.syntax.tree import Node, Token

_WORDS = ("NAME", "UNIT", "BRACKETED_UNIT", "STRING")


def written(token: Token) -> str:
    """The text in the file; a component's copy of the token may bear a longer name."""
    return token.source.text[token.start : token.end]


def token_at(plant: Analysis, cursor: Location) -> Token | None:
    """The word that the cursor is in or just after."""
    tree = plant.trees[cursor.path]
    offset = tree.source.offset(cursor.line, cursor.column)
    touched = [token for token in tree.tokens if token.start <= offset <= token.end]
    return next(
        (one for one in reversed(touched) if one.kind in _WORDS or one.kind.strip("'").islower()), None
    )


def statement_of(plant: Analysis, token: Token) -> Node | None:
    """The top-level statement around a token."""
    statements = plant.trees[token.source.path].root.nodes
    return next((one for one in statements if one.first.start <= token.start < one.last.end), None)


def mentions(plant: Analysis, symbol: Symbol) -> Iterator[Token]:
    """Every use of a name. For a parameter, these include the arguments that name it."""
    yield from symbol.mentions
    if symbol.kind != "parameter" or not (component := statement_of(plant, symbol.token)):
        return
    name = value_of(component.nodes[0].first)
    for tree in plant.trees.values():
        nested = [use for one in tree.root.all("component") for use in one.all("use")]
        for use in tree.root.all("use") + nested:
            if value_of(component_token(use)) == name:
                named = (argument.first for argument in use.all("argument") if argument.own_tokens)
                yield from (token for token in named if value_of(token) == symbol.name)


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
    if statement is None or statement.kind != "import":
        return None
    name = value_of(statement.last)
    quoted = statement.last.kind == "STRING"
    path = files.imported_path(token.source.path, name) if quoted else f"{files.LIBRARY}{name}.prior"
    return Location(path) if path in plant.trees else None


def _tokens(plant: Analysis, symbol: Symbol) -> Iterator[Token]:
    yield symbol.token
    yield from mentions(plant, symbol)
