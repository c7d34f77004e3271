"""Every declared name, where it is defined and where it is used."""

from dataclasses import dataclass, field

from kiteprior.language.spec import Location, Unit
from kiteprior.language.syntax.statement import Statement
from kiteprior.language.syntax.tree import Node, Token


@dataclass(eq=False)
class Symbol:
    name: str
    token: Token  # The name in its declaration.
    statement: Statement
    mentions: list[Token] = field(default_factory=list)
    unit: Unit | None = None  # Of a variable or a `let` that is free of errors.

    @property
    def kind(self) -> str:
        """The keyword that declares it, "parameter" or "mode"."""
        return self.statement.kind_of(self.token)

    @property
    def location(self) -> Location:
        return self.token.location

    @property
    def uses(self) -> list[Location]:
        return list(dict.fromkeys(token.location for token in self.mentions))

    @property
    def description(self) -> str:
        return self.statement.description

    @property
    def generated(self) -> bool:
        """True if the name is put together (`T1_level`, `control_pump`) and so stands nowhere as such."""
        return self.token.use is not None or self.name != self.token.value


class SymbolTable:
    def __init__(self) -> None:
        self.symbols: list[Symbol] = []
        self.values: dict[str, Symbol] = {}  # Those that an expression can name.
        self.repeats: set[Token] = set()  # Declarations that lost to an earlier one.
        self.excused: set[str] = set()  # Unknown names that an earlier error may have hidden.
        self.unused_components: set[Node] = set()
