"""Reading a table one line at a time, as a stream delivers it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kiteprior.data.limits import MAX_LINE_LENGTH
from kiteprior.data.names import match_names, name_key
from kiteprior.data.readings.binding import (
    BAD_QUALITY,
    Binding,
    bind,
    bind_keys,
    channels_of,
    declared_columns,
    holds_variables,
    key_columns,
    long_columns,
    quality_column,
)
from kiteprior.data.readings.census import TagCensus
from kiteprior.data.series import FloatArray
from kiteprior.data.spelling.numbers import CellReader, decimal_mark
from kiteprior.data.tables.layout import aligned, find_separator, is_value, split_line
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec


class HeaderError(DataError):
    """The header lacks what the spec needs, so no later line can be read."""


@dataclass
class Dialect:
    """What the lines so far have shown. `names` is empty until the header has come."""

    names: list[str]
    separator: str = ""
    decimal: str | None = None
    parted: int | None = None  # As `Layout.split_stamp`.
    settled: bool = False  # Whether a row has been read under these names.


@dataclass(frozen=True)
class Line:
    key: str
    time: pd.Series  # One cell, indexed by the line number.
    readings: FloatArray  # One for each variable and label.
    tag: int | None  # In a long table, the first channel that this line is for.
    unreadable: list[tuple[str, str]]  # Names, and text of theirs that is no number.
    dialect: Dialect  # To adopt once the line has proved good.


class LineReader:
    def __init__(self, spec: Spec, source: str, dialect: Dialect | None = None) -> None:
        self._spec, self._source = spec, source
        self._channels = channels_of(spec)
        self._readers = [CellReader(channel) for channel in self._channels]
        self._declared = set(map(name_key, [*declared_columns(spec), *spec.columns]))
        self._bindings: dict[tuple[str, ...], Binding] = {}
        self.dialect = dialect or Dialect(list(spec.columns))
        self.census = TagCensus(spec, source)

    def read(self, text: str, number: int) -> Line | None:
        """None for a line that holds no reading: a title, header, units, comment, blank or another tag."""
        text = text.removeprefix("\ufeff")
        if len(text) > MAX_LINE_LENGTH:
            raise DataError(f"it is longer than the limit of {MAX_LINE_LENGTH:,} characters")
        separator = self.dialect.separator or find_separator([text], len(self._spec.columns))
        cells = split_line(text, separator)
        if not any(cells) or self._took_header(cells, separator) or text.startswith("# "):
            return None
        if not self.dialect.settled and not any(map(is_value, cells)):
            return None
        if not self.dialect.names:
            if len(cells) > 2 and 2 * sum(map(is_value, cells)) > len(cells):
                raise HeaderError(f"{self._source} has no header line", "send the column names first")
            return None
        return self._row(cells, number, self._dialect_for(cells, separator))

    def _took_header(self, cells: list[str], separator: str) -> bool:
        if self.dialect.settled and any(
            is_value(cell) for cell in cells if name_key(cell) not in self._declared
        ):
            return False
        named = len(self._declared.intersection(map(name_key, cells)))
        if named < min(2, len(self._declared)) and not (
            named and (long_columns(cells) or (not self.dialect.names and len(cells) > 2))
        ):
            return False
        names = list(aligned(cells, [], [], 0, None).names)
        self._binding(names)
        self.dialect = Dialect(names, separator, self.dialect.decimal)
        return True

    def _binding(self, names: Sequence[str]) -> Binding:
        if tuple(names) not in self._bindings:
            spec, source = self._spec, self._source
            try:
                if spec.time and not holds_variables(spec, names) and (pair := long_columns(names)):
                    keys = bind_keys(spec, names, match_names(key_columns(spec), names, source), source)
                    binding = Binding(*keys, (), *pair, quality_column(names))
                else:
                    binding = bind(spec, names, source)
            except DataError as error:
                raise HeaderError(error.message, error.hint) from None
            self._bindings = {tuple(names): binding}
        return self._bindings[tuple(names)]

    def _dialect_for(self, cells: list[str], separator: str) -> Dialect:
        known = self.dialect
        decimal = known.decimal or decimal_mark(cells)
        if known.settled or self._spec.columns:
            return Dialect(known.names, separator, decimal, known.parted, True)
        layout = aligned(known.names, [], [cells], 0, None)
        return Dialect(list(layout.names), separator, decimal, layout.split_stamp, True)

    def _row(self, cells: list[str], number: int, dialect: Dialect) -> Line | None:
        if (at := dialect.parted) is not None:
            cells[at : at + 2] = [" ".join(cells[at : at + 2])]
        width = len(dialect.names)
        if any(cells[width:]) or any(dialect.names[len(cells) :]):
            raise DataError(f"it has {len(cells)} fields, not {width}")
        binding = self._binding(dialect.names)
        stamp = " ".join(cells[at] for at in binding.time)
        if binding.tag is not None:
            self.census.hear(cells[binding.tag], stamp)
        if not (own := self._own_cells(binding, cells)):
            return None
        key = "" if binding.series is None else cells[binding.series]
        if binding.series is not None and not key:
            raise DataError("it does not name its series")
        decimal = dialect.decimal or ("," if dialect.separator == ";" and "," in "".join(cells) else None)
        read = {channel: self._readers[channel].read(cell, decimal) for channel, cell in own.items()}
        readings = np.full(len(self._channels), np.nan)
        readings[list(read)] = np.array(list(read.values()), dtype=np.float64)
        unreadable = [
            (self._channels[channel].name, own[channel]) for channel in read if read[channel] is None
        ]
        time = pd.Series([stamp], index=[number])
        return Line(key, time, readings, None if binding.tag is None else min(own), unreadable, dialect)

    def _own_cells(self, binding: Binding, cells: list[str]) -> dict[int, str]:
        """The cell of each channel that the line speaks of."""
        if binding.tag is None or binding.value is None:
            return {channel: cells[at] for channel, at in enumerate(binding.channels) if at is not None}
        bad = binding.quality is not None and cells[binding.quality].lower().startswith(BAD_QUALITY)
        tag, cell = name_key(cells[binding.tag]), "" if bad else cells[binding.value]
        return {at: cell for at, channel in enumerate(self._channels) if name_key(channel.column) == tag}
