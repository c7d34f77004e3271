"""What a spec asks of a table, and what a table turned out to hold."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kiteprior.data.names import nearest_names
from kiteprior.data.notes import listing, quoted
from kiteprior.data.tables.layout import Hints
from kiteprior.errors import DataError
from kiteprior.language.spec import Column, Spec


def channels_of(spec: Spec) -> tuple[Column, ...]:
    return (*spec.variables, *spec.labels)


def key_columns(spec: Spec) -> list[str]:
    """The columns that say when and where a row belongs."""
    return [*(spec.time.columns if spec.time else ()), *([spec.series_column] if spec.series_column else [])]


def declared_columns(spec: Spec) -> list[str]:
    return [*key_columns(spec), *(channel.column for channel in channels_of(spec))]


def hints_of(spec: Spec) -> Hints:
    return Hints(tuple(declared_columns(spec)), spec.columns, spec.layout, spec.encoding)


@dataclass(frozen=True)
class Contents:
    source: str
    channels: frozenset[int]  # Those that it has.
    unread: Sequence[str]  # Its columns or tags that the spec does not name.
    noun: str = "column"

    def absence(self, absent: Collection[str], kind: type[DataError] = DataError) -> DataError:
        described = [
            f"{name!r} (nearest: {quoted(near)})"
            if at < 8 and (near := nearest_names(name, self.unread))
            else repr(name)
            for at, name in enumerate(dict.fromkeys(absent))
        ]
        others = quoted(self.unread) or "none"
        hint = f'its other {self.noun}s are {others}; name one in the spec, as in `from "Name"`'
        if "column_1" in self.unread[:1]:
            hint = "the file has no header: name its fields with `columns A, B, …` in the spec"
        return kind(f"{self.source} has no {self.noun} {listing(described, 8)}", hint)

    def lacking(self, spec: Spec) -> list[str]:
        return [variable.column for at, variable in enumerate(spec.variables) if at not in self.channels]
