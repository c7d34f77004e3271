"""Lines of a known layout to columns of cells."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kiteprior.data.notes import Origin
from kiteprior.data.series import IntArray
from kiteprior.data.spelling.numbers import matching, texts
from kiteprior.data.tables.layout import WHITESPACE, split_line
from kiteprior.data.tables.table import Layout
from kiteprior.errors import DataError

_STAND_IN = "\x01"  # For a separator inside quotes.


def split_fields(
    lines: pa.Array, numbers: IntArray, layout: Layout, origin: Origin
) -> tuple[Sequence[pa.Array], IntArray]:
    """The columns, with null for a blank, and how many fields each line had."""
    separator, parted = layout.separator, layout.split_stamp
    width = len(layout.names) + (parted is not None)
    quoted = pc.any(pc.match_substring(lines, '"')).as_py()
    lines = _unquoted(lines, separator, width) if quoted else lines
    if separator == WHITESPACE:
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        rows = pc.split_pattern(lines, separator)
    cells, offsets = rows.values, rows.offsets.to_numpy().astype(np.int64)
    if quoted:
        cells = pc.replace_substring(cells, _STAND_IN, separator)
    counts = np.diff(offsets)
    if counts.max(initial=0) > width:
        owners = np.repeat(np.arange(len(counts)), counts)
        spare = np.flatnonzero(np.arange(len(cells)) - offsets[owners] >= width)
        if len(long := owners[spare[matching(texts(cells.take(spare)), ".")]]):
            raise DataError(
                f"{origin.at(numbers[long[0]])} has more than the {width} fields of the table",
                "put quotes around a cell that holds the separator, such as a number with a decimal comma",
            )
    absent = np.arange(width)[:, None] >= counts
    places = np.where(absent, 0, offsets[:-1] + np.arange(width)[:, None]).ravel()
    blank = absent.ravel() | (pc.binary_length(cells).to_numpy() == 0)[places]
    by_column = cells.take(pa.array(places, mask=blank))
    columns = [by_column.slice(at * len(counts), len(counts)) for at in range(width)]
    if parted is not None:
        pair = columns[parted : parted + 2]
        columns[parted : parted + 2] = [pc.binary_join_element_wise(*pair, " ")]
    return columns, counts


def _unquoted(lines: pa.Array, separator: str, width: int) -> pa.Array:
    """Most quotes guard nothing and can simply go. Only the other lines are parsed one by one."""
    mark = re.escape(separator) if separator != WHITESPACE else r"\s"
    cell = rf'(?:"[^"{mark}]+"|[^"{mark}]*)' if separator == WHITESPACE else rf'(?:"[^"{mark}]*"|[^"{mark}]*)'
    hard = ~matching(lines, rf"^{cell}(?:[{mark}]{cell})*$")
    empty = _STAND_IN if separator == WHITESPACE else ""
    parsed = [
        separator.join(
            cell.replace(separator, _STAND_IN) or empty for cell in split_line(line, separator, width)
        )
        for line in lines.filter(hard).to_pylist()
    ]
    return pc.replace_with_mask(pc.replace_substring(lines, '"', ""), hard, pa.array(parsed, pa.string()))
