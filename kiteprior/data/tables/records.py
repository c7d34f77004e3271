"""Rows from a broker, a server or a database, as lines that name their own cells.

They need no header, and the spec's separator and decimal mark, which describe its files, do not bear on them.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from itertools import groupby

import numpy as np
import pyarrow as pa

from kiteprior.data.notes import Origin
from kiteprior.data.spelling.marks import EITHER_WAY
from kiteprior.data.tables.table import Layout, Table
from kiteprior.errors import DataError

RECORD_MARK = "\x1e"  # As in a JSON text sequence (RFC 7464).
_LIKE_THOUSANDS = re.compile(EITHER_WAY["."])


def cell_text(value: object) -> str | None:
    """None for a blank. The number 1.234 is written so that it cannot be taken for 1234."""
    if isinstance(value, float | Decimal):
        text = repr(float(value)).removesuffix(".0")
        return f"{text}0" if text[-4:-3] == "." and _LIKE_THOUSANDS.match(text) else text
    if isinstance(value, date | time):
        return value.isoformat()
    return None if value is None or value == "" else str(value)


def record_line(row: Mapping[str, object]) -> str:
    return RECORD_MARK + json.dumps({name: cell_text(value) for name, value in row.items()})


def record_tables(lines: Sequence[str], first: int, origin: Origin) -> Iterator[Table]:
    """A block for each run of lines with the same names."""
    for names, alike in groupby((_row(line, origin.at(at)) for at, line in enumerate(lines, first)), tuple):
        rows = list(alike)
        try:
            cells = pa.array([row[name] for name in names for row in rows], pa.string())
        except (pa.ArrowException, UnicodeError):
            raise DataError(f"{origin.at(first)}: its cells are not text") from None
        columns = [cells.slice(at, len(rows)) for at in range(0, len(cells), len(rows))]
        yield Table(origin, Layout(names), first + np.arange(len(rows)), columns)
        first += len(rows)


def _row(line: str, place: str) -> dict[str, object]:
    try:
        row = json.loads(line.removeprefix(RECORD_MARK))
    except (ValueError, RecursionError):
        row = None
    if not (isinstance(row, dict) and row):
        raise DataError(f"{place}: it is not a row")
    return row
