"""Lines of a known layout to columns of cells."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from kiteprior.data.notes import Origin
from kiteprior.data.series import IntArray
from kiteprior.data.spelling.numbers import matching
from kiteprior.data.tables.layout import WHITESPACE, split_line
from kiteprior.data.tables.table import Layout
from kiteprior.errors import DataError

_STAND_IN = "\x01"  # For a separator inside quotes.


def split_fields(
    lines: Sequence[str], numbers: IntArray, layout: Layout, origin: Origin
) -> tuple[list[pa.Array], IntArray]:
    """The columns, with null for a blank, and how many fields each line had."""
    separator, parted = layout.separator, layout.split_stamp
    width = len(layout.names) + (parted is not None)
    if any('"' in line for line in lines):
        lines = _unquoted(lines, separator, width)
    if separator == WHITESPACE:
        lines = [separator.join(line.split()) for line in lines]
    counts = np.full(len(lines), width)
    try:
        columns = _parsed(lines, separator, width)
    except pa.ArrowInvalid:  # Some rows are short or long.
        counts = np.array([line.count(separator) + 1 for line in lines])
        lines = [line.rstrip(f"{separator} ") for line in lines]
        lacking = [width - 1 - line.count(separator) for line in lines]
        if min(lacking) < 0:
            raise DataError(
                f"{origin.at(numbers[np.less(lacking, 0)][0])} has more than the {width} fields of the table",
                "put quotes around a cell that holds the separator, such as a number with a decimal comma",
            ) from None
        columns = _parsed(
            [line + separator * own for line, own in zip(lines, lacking, strict=True)], separator, width
        )
    if parted is not None:
        columns[parted : parted + 2] = [pc.binary_join_element_wise(*columns[parted : parted + 2], " ")]
    return columns, counts


def _parsed(lines: Sequence[str], separator: str, width: int) -> list[pa.Array]:
    if len(lines) == 1 and len(fields := lines[0].split(separator)) == width:  # Arrow is slow to start.
        row = pa.array([field.replace(_STAND_IN, separator) or None for field in fields], pa.string())
        return [row.slice(at, 1) for at in range(width)]
    text, names = "\n".join([*lines, ""]).encode(), list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(text),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    columns = [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns]
    return (
        [pc.replace_substring(cells, _STAND_IN, separator) for cells in columns]
        if _STAND_IN.encode() in text
        else columns
    )


def _unquoted(lines: Sequence[str], separator: str, width: int) -> list[str]:
    """Most quotes guard nothing and can simply go. Only the other lines are parsed one by one."""
    mark, least, empty = (
        (r"\s", "+", _STAND_IN) if separator == WHITESPACE else (re.escape(separator), "*", "")
    )
    cell = rf'(?:"[^"{mark}]{least}"|[^"{mark}]*)'
    easy = matching(pa.array(lines, pa.string()), rf"^{cell}(?:[{mark}]{cell})*$")
    return [
        line.replace('"', "")
        if is_easy
        else separator.join(
            cell.replace(separator, _STAND_IN) or empty for cell in split_line(line, separator, width)
        )
        for line, is_easy in zip(lines, easy.tolist(), strict=True)
    ]
