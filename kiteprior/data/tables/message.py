"""What a broker, a server or a database says at once. Numbers are numbers, and instants are instants.

It needs no header, and the spec's separator and decimal mark, which describe its files, do not bear on it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kiteprior.data.notes import Origin
from kiteprior.data.spelling.typed import Cell, as_cell, typed_array
from kiteprior.data.tables.table import Layout, Table
from kiteprior.errors import DataError


@dataclass(frozen=True, slots=True)
class Message:
    """A time and a series, with a reading of one channel or of several, and perhaps their grades and units.

    The cells go by the source's names, so that a message means the same to the spec of a later run.
    """

    names: tuple[str, ...]
    cells: tuple[Cell, ...]

    @classmethod
    def of(cls, values: Mapping[str, object]) -> "Message":
        return cls(tuple(values), tuple(map(as_cell, values.values())))


Line = str | bytes | Message  # What a live source gives: a file's or a pipe's text, or else messages.


def message_table(messages: Sequence[Message], first: int, origin: Origin) -> Table:
    """They all have the same names. `first` is the number of the first."""
    count, columns = len(messages), zip(*(message.cells for message in messages), strict=True)
    try:
        cells = typed_array([cell for column in columns for cell in column])
    except UnicodeError:
        raise DataError(f"{origin.at(first)}: its cells are not text") from None
    slices = [cells.slice(at, count) for at in range(0, len(cells), count)]
    return Table(origin, Layout(messages[0].names), first + np.arange(count), slices)
