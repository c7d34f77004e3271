"""The pieces of a generated spec: names, numbers, durations and declarations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from kiteprior.data.series import FloatArray
from kiteprior.language.writing import identifier, quote

_WIDTH = 100
_LONGEST_NAME = 60


class NamePool:
    """Hands out valid names, no two of which differ only in letter case."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in taken}

    def new(self, wanted: str) -> str:
        name = stem = identifier(wanted[:_LONGEST_NAME])
        copy = 1
        while name.casefold() in self._taken:
            copy += 1
            name = f"{stem}_{copy}"
        self._taken.add(name.casefold())
        return name


@dataclass(frozen=True, kw_only=True)
class Signal:
    """A `var` or `label` to declare."""

    name: str
    column: str
    kind: str = "signal"
    unit: str = ""
    bounds: str = ""  # Its `range` and `warn`.
    options: tuple[str, ...] = ()  # How to read it: `missing`, `map`, `counter`.
    remark: str = ""
    values: FloatArray | None = field(default=None, compare=False, repr=False)

    @property
    def source(self) -> list[str]:
        return [] if self.column == self.name else [f"from {quote(self.column)}"]

    @property
    def definition(self) -> str:
        parts = [self.kind, f"[{self.unit}]" if self.unit else "", self.bounds, *self.source, *self.options]
        return with_remark(" ".join(part for part in parts if part), self.remark)


def declarations(signals: Iterable[Signal]) -> list[str]:
    """One line for each variable, so that a unit or a range can be added to it alone."""
    signals = list(signals)
    width = min(max((len(signal.name) for signal in signals), default=0), 24)
    return [f"var {signal.name:<{width}} : {signal.definition}" for signal in signals]


def with_remark(statement: str, remark: str) -> str:
    return f"{statement}  # {remark}" if remark else statement


def column_name(column: str) -> str:
    return column if identifier(column) == column else quote(column)


def number(value: float, digits: int = 6) -> str:
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")


def wrapped(opening: str, items: Sequence[str]) -> str:
    """A list that runs on to the next line after a comma."""
    lines = [f"{opening}{items[0]}"]
    for item in items[1:]:
        lines[-1] += ","
        if len(lines[-1]) + len(item) > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {item}"
    return "\n".join(lines)


def section(heading: str, lines: Sequence[str]) -> list[str]:
    """A paragraph under a comment, or nothing when it has no lines."""
    return [*(f"# {line}" for line in heading.splitlines()), *lines, ""] if lines else []


def document(lines: Iterable[str]) -> str:
    kept = (line for blank, run in groupby(lines, lambda line: not line) for line in ([""] if blank else run))
    return "\n".join(kept).strip() + "\n"
