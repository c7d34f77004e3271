"""The symbol table: every declared name, where it is defined and where it is used."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from kiteprior.language.checker.components import (
    VALUE_STATEMENTS,
    Expander,
    belongs_to,
    body_of,
    component_token,
    name_of,
)
from kiteprior.language.faults import Report
from kiteprior.language.rules.names import DuplicateName, MisusedName, UnknownName
from kiteprior.language.spec import Location, Unit
from kiteprior.language.syntax.lexer import value_of
from kiteprior.language.syntax.tree import Node, Token
from kiteprior.language.units import UNIT_NAMES

# A law may share its name with a variable. Priors are named on the command line, so they may not clash.
_NAMESPACES = {
    **dict.fromkeys(("var", "label", "let"), ("value",)),
    **dict.fromkeys(("period", "calendar"), ("value", "prior")),
    **dict.fromkeys(("conserve", "law", "rule", "control"), ("prior",)),
    **{kind: (kind,) for kind in ("event", "component", "use")},
}


@dataclass(eq=False)
class Symbol:
    name: str
    kind: str  # The keyword that declares it, or "parameter".
    token: Token  # The name in its declaration.
    statement: Node
    mentions: list[Token] = field(default_factory=list)
    unit: Unit | None = None  # Of a variable or a `let` that is free of errors.

    @property
    def location(self) -> Location:
        return self.token.location

    @property
    def uses(self) -> list[Location]:
        return list(dict.fromkeys(token.location for token in self.mentions))

    @property
    def description(self) -> str:
        return description_of(self.statement)

    @property
    def generated(self) -> bool:
        """True if the name is put together (`T1_level`, `control_pump`) and so stands nowhere as such."""
        return self.token.use is not None or self.kind == "control"


def description_of(statement: Node) -> str:
    return " ".join(value_of(one.first) for one in statement.all("description"))


def identity_of(statement: Node) -> dict[str, Any]:
    """The fields that every Declaration has."""
    location = statement.outermost.location
    return {"name": name_of(statement), "description": description_of(statement), "location": location}


def references(node: Node) -> Iterator[Token]:
    pending = [node]
    while pending:
        if (current := pending.pop()).kind == "name":
            yield current.first
        else:
            pending += reversed(current.nodes)


class SymbolTable:
    def __init__(self, statements: list[Node], expander: Expander, report: Report, complete: bool) -> None:
        self.symbols: list[Symbol] = []
        self._spaces: dict[str, dict[str, Symbol]] = {
            space: {} for one in _NAMESPACES.values() for space in one
        }
        self.values = self._spaces["value"]
        self.repeats: set[Token] = set()  # Declarations that lost to an earlier one.
        self.unused_components: list[Node] = []
        self._report = report
        self._complete = complete
        self._failed = expander.failed
        self._broken: set[str] = set()
        for statement in statements:
            self._declare(statement)
        for statement in statements:
            if statement.kind == "component":
                self._resolve_component(statement, name_of(statement) in expander.used)
            else:
                self._resolve(statement)
        self.whole = not report.has_errors

    def _declare(self, statement: Node) -> None:
        if statement.kind == "error":
            self._broken.update(_meant_to_declare(statement))
            if statement.first.text == "use":
                self._failed.update(value_of(token) for token in statement.own_tokens[1:2])
        elif statement.kind == "control":
            token = statement.nodes[0].first
            self._add(Symbol(f"control_{value_of(token)}", "control", token, statement))
        elif statement.kind == "use" and statement.use and name_of(statement) == name_of(statement.use):
            return  # `use self = …` extends its instance, and declares no second one.
        elif statement.kind in _NAMESPACES:
            for declared in statement.all("declared"):
                self._add(Symbol(value_of(declared.first), statement.kind, declared.first, statement))

    def _add(self, symbol: Symbol) -> None:
        for space in _NAMESPACES[symbol.kind]:
            first = self._spaces[space].setdefault(symbol.name, symbol)
            if first is not symbol:
                self.repeats.add(symbol.token)
                if self._in_repeated_use(symbol.token):
                    return
                hint = (
                    "keep one `control` and add a `rule`"
                    if symbol.kind == "control"
                    else "rename one of them"
                )
                related = [(first.token.use or first.token, "first declared here")]
                self._report.add(
                    DuplicateName, symbol.token, f"`{symbol.name}` is declared twice", hint, related
                )
                return
        self.symbols.append(symbol)

    def _in_repeated_use(self, token: Token) -> bool:
        instance = token.use.nodes[0].first if token.use else None
        return instance is not None and (instance in self.repeats or self._in_repeated_use(instance))

    def _resolve(self, statement: Node) -> None:
        if statement.kind == "use":
            self._mention_component(statement)
        for token in references(statement):
            if symbol := self.values.get(value_of(token)):
                symbol.mentions.append(token)
            else:
                self._unknown(token)

    def _mention_component(self, use: Node) -> None:
        if component := self._spaces["component"].get(value_of(component_token(use))):
            component.mentions.append(component_token(use))

    def _resolve_component(self, component: Node, used: bool) -> None:
        """Each copy of a used component is checked where it is made, so only an unused one reports here."""
        body, parameters = body_of(component), component.all("parameter")
        local = {
            value_of(one.first): Symbol(value_of(one.first), "parameter", one.first, one)
            for one in parameters
        }
        for statement in component.all(*VALUE_STATEMENTS):
            for token in (one.first for one in statement.all("declared")):
                local[value_of(token)] = Symbol(value_of(token), statement.kind, token, statement)
        self.symbols += local.values()
        self.unused_components += [] if used else [component]
        parts = {name_of(part) for part in component.all("use")}
        for statement in parameters + body:
            if statement.kind == "use":
                self._mention_component(statement)
            for token in references(statement):
                if symbol := local.get(value_of(token)) or self.values.get(value_of(token)):
                    symbol.mentions.append(token)
                elif not (used or component.all("error") or belongs_to(value_of(token), parts)):
                    self._unknown(token, list(local))

    def _unknown(self, token: Token, local: list[str] | None = None) -> None:
        name = value_of(token)
        if not self._complete or name in self._broken or belongs_to(name, self._failed):
            return
        if other := self._spaces["event"].get(name) or self._spaces["prior"].get(name):
            message = (
                f"`{name}` names {'an' if other.kind == 'event' else 'a'} {other.kind}, which has no value"
            )
            hint = "to share an expression, name it with `let`"
            self._report.add(MisusedName, token, message, hint, [(other.token, "declared here")])
            return
        hint = self._report.suggest(name, chain(local or (), self.values))
        if name in UNIT_NAMES and token.source.text[max(0, token.start - 4) : token.start].rstrip().endswith(
            ("*", "/")
        ):
            hint = "a unit with spaces or `*` goes in brackets, as in 4.18 [kJ/(kg*K)]"
        elif name.casefold() in ("on", "off", "true", "false"):
            hint = "a status is a condition by itself: write `pump` or `not pump`"
        self._report.add(
            UnknownName, token, f"`{name}` is not declared", hint or "declare it with `var` or `let`"
        )


def _meant_to_declare(error: Node) -> Iterator[str]:
    """The names that a line with a syntax error seems to declare: their uses are no further errors."""
    tokens = error.own_tokens
    if tokens[0].text in ("cause", "law", "rule", "control", "conserve"):
        return
    for token in tokens:
        if token.kind in ("':'", "'='"):
            return
        yield value_of(token)
