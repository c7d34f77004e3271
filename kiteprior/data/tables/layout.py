"""Finding the separator, the header and the first row of data from the first lines of a table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from statistics import median

from kiteprior.data.names import name_key
from kiteprior.data.readings.binding import UnrelatedTableError
from kiteprior.data.spelling.dates import is_stamp
from kiteprior.data.spelling.numbers import TRUTH_WORDS, decimal_mark, is_number
from kiteprior.errors import DataError

HEAD_LINES = 120
WHITESPACE = " "
SEPARATORS = ("\t", ";", "|", ",")
_CLOCK = re.compile(r"\d\d?:\d\d\S*")
_UNIT = re.compile(
    r"[\[(].*[\])]|(?!#?N/A|n/a|I/O)\S*[/%°]\S*|-|"
    r"deg ?[CF]|[mkc]?(m|m3|s|g|V|A|W|Pa|bar)|[hKCF]|psi|ppm|rpm|gpm"
)

_HEADER_DEPTH = 60

Row = list[str]


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    first_row: int  # The index of the first line of data.
    has_header: bool
    units: tuple[str, ...] = ()  # The row under the header, if there is one.
    decimal: str | None = None
    transposed: bool = False  # Each line is a variable.
    split_stamp: int | None = None  # A column whose date and time a space has parted into two fields.


def split_line(line: str, separator: str) -> Row:
    if separator == WHITESPACE:
        line = line.strip().replace("\t", " ")
    try:
        cells = next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def is_value(cell: str) -> bool:
    return is_number(cell) or cell.casefold() in TRUTH_WORDS or is_stamp(cell) or bool(_CLOCK.fullmatch(cell))


def find_separator(lines: Sequence[str], columns: int = 0) -> str:
    lines = [line for line in lines if line.strip()]
    body = lines[len(lines) // 2 :][-20:]
    scores = {}
    for separator in SEPARATORS:
        rows = [split_line(line, separator) for line in body]
        if 2 * sum(len(row) > 1 for row in rows) >= max(len(rows), 1):
            scores[separator] = sum(is_value(cell) for row in rows for cell in row) / sum(map(len, rows))
    best = max(scores, key=scores.__getitem__, default=WHITESPACE)
    if best == "," and all(is_number(word) for line in body for word in line.split() if "," in word):
        # Every comma could be a decimal mark, so it is a separator only if the names agree with that.
        width = len(split_line(body[-1], ","))
        rows = [split_line(line, ",") for line in lines]
        named = any(len(row) == width and not re.search(r"\d", row[0][-1:] + row[1][:1]) for row in rows)
        alike = len(body[-1].split()) == 1 and all(len(row) == width for row in rows) and columns != 1
        return "," if named or alike or width == columns else WHITESPACE
    return best


def find_layout(rows: Sequence[Row], source: str, columns: Sequence[str], expected: Sequence[str]) -> Layout:
    """`columns` names a table that has no header; `expected` are names that its header should hold."""
    if not any(map(any, rows)):
        raise DataError(f"{source} is empty", "export it again")
    header = _named_header(rows, [*expected, *columns])
    if header is None:
        first = _first_data_row(rows)
        header = _likeliest_header(rows[:first], _width(rows[first:]))
        named = False
    else:
        first = header + 1
        named = True
    if header is not None:
        first = _after_units(rows, header)
    body = [row for row in rows[first:] if any(row)]
    decimal = _decimal(body)
    if columns and not named:
        if body and not _width(body) <= len(columns) <= max(map(len, body)):
            raise UnrelatedTableError(
                f"{source} has {_width(body)} fields a row, but `columns` names {len(columns)}",
                "list one name for each field in the spec's `columns` line",
            )
        return Layout(tuple(columns), first, header is not None, decimal=decimal)
    if header is None:
        names = tuple(f"column_{number + 1}" for number in range(_width(body)))
        return Layout(names, first, False, decimal=decimal)
    units = next((row for row in rows[header + 1 : first] if any(row)), [])
    return aligned(rows[header], units, body, first, decimal)


def _decimal(body: Sequence[Row]) -> str | None:
    marks = (decimal_mark(chain(*body[start : start + 10])) for start in range(0, len(body), 10))
    return next(filter(None, marks), None)


def _trimmed(row: Row) -> Row:
    return row[: next((end for end in range(len(row), 0, -1) if row[end - 1]), 0)]


def _width(rows: Sequence[Row]) -> int:
    widths = Counter(len(_trimmed(row)) for row in rows if any(row))
    return max((width for width, count in widths.items() if 10 * count >= widths.total()), default=0)


def _named_header(rows: Sequence[Row], expected: Sequence[str]) -> int | None:
    keys = {name_key(name) for name in expected}
    found = [len(keys.intersection(map(name_key, row))) for row in rows[:_HEADER_DEPTH]] if keys else [0]
    best = max(range(len(found)), key=lambda index: (found[index], sum(map(bool, rows[index]))))
    # A tag in a long table's rows is not its header, nor is one name in a title.
    if found[best] >= min(2, len(keys)) > 0 and not any(map(is_stamp, set(rows[best]) - set(expected))):
        return best
    return None


def _first_data_row(rows: Sequence[Row]) -> int:
    """The first row that looks like those further down."""
    filled = [row for row in rows if any(row)]
    body = filled[len(filled) // 2 :][:10]
    width = _width(body)
    values = median(sum(map(is_value, row)) for row in body)
    clocks = (
        at for at in range(min(map(len, body))) if 2 * sum(is_stamp(row[at]) for row in body) > len(body)
    )
    clock = next(clocks, None)
    for index, row in enumerate(rows):
        if not any(row) or row[0].startswith("#"):
            continue
        if clock is None:
            fits = 2 * sum(map(is_value, row)) > values > 0
        else:  # A date alone, above any header, is a title.
            titled = (
                values > 1 and sum(map(is_value, row)) < 2 and _likeliest_header(rows[:index], width) is None
            )
            fits = clock < len(row) and is_stamp(row[clock]) and not titled
        if fits:
            return index
    return rows.index(filled[0]) + 1


def _likeliest_header(rows: Sequence[Row], width: int) -> int | None:
    def merit(index: int) -> tuple[int, bool, int]:
        return min(len(set(rows[index]) - {""}), width), not _are_units(rows[index]), index

    candidates = [index for index, row in enumerate(rows) if any(row) and 2 * merit(index)[0] >= width]
    return max(candidates, key=merit, default=None)


def _are_units(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)


def _after_units(rows: Sequence[Row], header: int) -> int:
    """The first row of data. Rows above it hold no value, and either no time or what look like units."""
    below = range(header + 1, min(len(rows), header + 8))
    first = next((index for index in below if any(map(is_value, rows[index]))), None)
    if first is not None and any(map(is_stamp, rows[first])):
        return first
    return next((index for index in below if index == first or not _are_units(rows[index])), header + 1)


def _are_row_names(cells: Row) -> bool:
    if all(cell.isascii() and cell.isdigit() and len(cell) < 19 for cell in cells):
        return all(int(one) < int(other) for one, other in pairwise(cells))
    return len(set(cells)) == len(cells) and not any(map(is_value, cells))


def aligned(header: Row, units: Row, body: Sequence[Row], first: int, decimal: str | None) -> Layout:
    names = [re.sub(r"^#\s*(?=\w)", "", header[0]), *header[1:]] if header[0].startswith("# ") else header
    if names[0] == "#" and len(names) == _width(body) + 1:
        names = names[1:]
    parted = None
    if sum(len(_trimmed(row)) == len(names) + 1 for row in body) * 2 > len(body):
        row = next(row for row in body if len(row) > len(names))
        parted = next(
            (at for at in range(len(names)) if is_stamp(row[at]) and _CLOCK.fullmatch(row[at + 1])), None
        )
        if parted is None and _are_row_names(
            [row[0] for row in body]
        ):  # R writes no name over its row names.
            names, units = ["", *names], units and ["", *units]
    return Layout(tuple(names), first, True, tuple(units), decimal, split_stamp=parted)
