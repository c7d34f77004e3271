"""What `var` and `label` share: both are read from a column."""

from collections.abc import Callable
from typing import Any, ClassVar

from kiteprior.language.checker import values
from kiteprior.language.checker.columns import column_name
from kiteprior.language.checker.draft import Checked, Draft
from kiteprior.language.checker.formulas import Definition
from kiteprior.language.checker.values import Value
from kiteprior.language.faults import Fault
from kiteprior.language.rules.names import DuplicateName
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.spec import Column
from kiteprior.language.syntax.formulas import sign_of
from kiteprior.language.syntax.statement import ColumnName
from kiteprior.language.syntax.tree import Node, Token, each, one, optional, token


class From(Node):
    kind = "from"
    column = one(ColumnName)


class SignedNumber(Node):
    kind = "signed"
    tight_after = ("'-'", "'+'")
    digits = token("NUMBER")

    def number(self) -> float:
        return values.finite(sign_of(self.first) * float(self.digits.text), self).value


class Markers(Node):
    """A list of cells, as numbers or text."""

    def markers(self) -> tuple[float | str, ...]:
        return tuple(
            child.value if isinstance(child, Token) else child.number()
            for child in self.children
            if isinstance(child, SignedNumber) or (isinstance(child, Token) and child.kind == "STRING")
        )


class Missing(Markers):
    kind = "missing"


class Quality(Node):
    kind = "quality"
    column = one(ColumnName)


class Entry(Node):
    kind = "entry"
    string = token("STRING")
    target = one(SignedNumber)


class Map(Node):
    kind = "map"
    entries = each(Entry)

    def text_values(self) -> tuple[tuple[str, float], ...]:
        seen: dict[str, Entry] = {}
        for entry in self.entries:
            if (first := seen.setdefault(entry.string.value, entry)) is not entry:
                message = f"{entry.string.text} is mapped twice"
                raise Fault(DuplicateName, entry, message, "keep one of them", [(first, "first mapped here")])
        return tuple((text, entry.target.number()) for text, entry in seen.items())


class Signal(Checked, Definition):
    field: ClassVar[str]  # Of the Spec.
    opens_with = "new name"

    source = optional(From)
    missing = optional(Missing)
    map = optional(Map)

    def declarer(self, reading: Value | None, draft: Draft) -> Callable[..., Column]:
        """What makes each declaration from the fields of a Column. `reading` is None after an error."""
        raise NotImplementedError

    def check(self, draft: Draft) -> None:
        formulas, attempt = draft.formulas, draft.report.attempt
        draft.report.refuse_repeats(one for one in self.nodes if one.kind.removeprefix("own_") in self.words)
        symbols = [formulas.symbol(one) for one in self.declared if one.first not in formulas.table.repeats]
        if not symbols:
            return
        reading, *_ = [formulas.define(symbol) for symbol in symbols]
        column = attempt(_column, self.source, len(symbols)) if self.source else None
        shared: dict[str, Any] = {"description": self.description}
        if self.missing:
            shared["missing"] = attempt(self.missing.markers) or ()
        if self.map:
            shared["text_values"] = attempt(self.map.text_values) or ()
        declare = self.declarer(reading, draft)
        for symbol in symbols:
            place = symbol.token.outermost.location
            signal = declare(name=symbol.name, column=column or symbol.name, location=place, **shared)
            draft.declare(self.field, signal, self)


def _column(option: From, names: int) -> str:
    if names > 1:
        hint = "declare each variable on its own line, with its own `from`"
        raise Fault(InvalidValue, option, "`from` would give several variables the same column", hint)
    return column_name(option.column)
