"""Reading delimited text in pieces, so that memory stays close to the size of the numbers."""

import gzip
import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from kiteprior.data.limits import MAX_LINE_LENGTH, check_size
from kiteprior.data.names import name_key
from kiteprior.data.notes import Origin
from kiteprior.data.series import FloatArray, Note
from kiteprior.data.spelling.numbers import TEXT, as_text
from kiteprior.data.tables.layout import (
    HEAD_LINES,
    WHITESPACE,
    Layout,
    Row,
    find_layout,
    find_separator,
    is_value,
    split_line,
)
from kiteprior.errors import DataError

_CHUNK_CELLS = 2_000_000
_CLOSES_QUOTE = re.compile(r'[^"]+"([,;\t|]|$)')


def open_text(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    if not path.is_file() and path.exists():  # A pipe can be read only once.
        return io.StringIO(path.read_text(encoding="utf-8-sig"))
    return path.open(encoding="utf-8-sig")


def read_delimited(
    path: Path, columns: Sequence[str], expected: Sequence[str], verbatim: Collection[str]
) -> tuple[Layout, pd.DataFrame, tuple[Note, ...]]:
    with open_text(path) as file:
        lines = _unwrapped(_head(file, path))
        separator = find_separator(lines, len(columns))
        rows = [split_line(line, separator) for line in lines]
        check_size(str(path), 1, max(map(len, rows), default=0))
        if _is_transposed(rows, len(columns)):
            layout = replace(find_layout(rows, str(path), (), ()), transposed=True)
        else:
            layout = find_layout(rows, str(path), columns, expected)
        if (
            layout.decimal is None
            and separator == ";"
            and any("," in line for line in lines[layout.first_row :])
        ):
            layout = replace(layout, decimal=",")
        file.seek(0)
        for _ in range(layout.first_row):
            file.readline()
        spare = max(map(len, rows[layout.first_row :]), default=0)
        chunks = _chunks(file, str(path), separator, layout, spare, verbatim)
        frame = _gathered(chunks, str(path), layout)
        return layout, frame, _short_rows(file, Origin(str(path)), separator, layout, frame)


def _short_rows(
    file: TextIO, origin: Origin, separator: str, layout: Layout, frame: pd.DataFrame
) -> tuple[Note, ...]:
    """The parser pads a short row with blanks, so the lines that end in a blank are counted again."""
    width = len(layout.names)
    suspects = set(frame.index[as_text(frame[width - 1]) == ""]) if layout.names[-1] else set()
    file.seek(0)
    lines = enumerate(islice(file, max(suspects, default=0)), 1)
    short = [at for at, line in lines if at in suspects and 1 < len(split_line(line, separator)) < width]
    if not short:
        return ()
    message = f"{origin.among(np.array(short))}: fewer than {width} fields; the last ones are taken as blank"
    return (Note("short-row", message, len(short), warning=True),)


def _is_transposed(rows: Sequence[Row], columns: int) -> bool:
    """Whether the whole file is one line of numbers for each named column, far longer than a row."""
    filled = [row for row in rows if any(row)]
    fits = len(rows) < HEAD_LINES and 1 < len(filled) == columns
    return fits and all(len(row) > 2 * columns and is_value(row[0]) for row in filled)


def _head(file: TextIO, path: Path) -> list[str]:
    lines: list[str] = []
    while len(lines) < HEAD_LINES and (line := file.readline(MAX_LINE_LENGTH + 1)):
        if "\0" in line:
            raise DataError(f"{path} is not UTF-8 text", 'save it as "CSV UTF-8", xlsx or Parquet')
        if len(line) > MAX_LINE_LENGTH:
            raise DataError(
                f"{path} line {len(lines) + 1} is longer than the limit of {MAX_LINE_LENGTH:,} characters",
                "a table has one row a line",
            )
        lines.append(line)
    return lines


def _unwrapped(lines: list[str]) -> list[str]:
    """Join a quoted cell that wraps onto the next line, as a spreadsheet's header may. Numbering is kept."""
    start = 0
    for index, line in enumerate(lines):
        if index and lines[start].count('"') % 2 and _CLOSES_QUOTE.match(line):
            lines[start], lines[index] = f"{lines[start].rstrip()} {line}", ""
        else:
            start = index
    return lines


def _chunks(
    file: TextIO, source: str, separator: str, layout: Layout, widest: int, verbatim: Collection[str]
) -> Iterator[pd.DataFrame]:
    parted = layout.split_stamp
    width = len(layout.names) + (parted is not None)
    keys = set(map(name_key, verbatim))
    texts = [at for at, name in enumerate(layout.names) if name_key(name) in keys]
    if parted is not None:
        texts = [at + (at > parted) for at in texts] + [parted, parted + 1]
    try:
        with (
            warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning),
            pd.read_csv(
                file,
                sep=r"\s+" if separator == WHITESPACE else separator,
                header=None,
                names=range(max(width, widest) + 1),  # The spare ones catch a row that is too long.
                index_col=False,
                dtype=dict.fromkeys(texts, TEXT),
                decimal="," if layout.decimal == "," and separator != "," else ".",
                skipinitialspace=separator != WHITESPACE,
                skip_blank_lines=False,  # So that the index counts lines.
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                chunksize=max(_CHUNK_CELLS // (width + 1), 100),
            ) as reader,
        ):
            for chunk in reader:
                yield _tidied(chunk.set_axis(chunk.index + layout.first_row + 1), source, width, parted)
    except pd.errors.ParserError as error:
        found = re.search(r"(line|row) (\d+)", str(error))
        line = int(found[2]) + layout.first_row + (found[1] == "row") if found else layout.first_row + 1
        if "EOF inside string" in str(error):
            raise DataError(f"{source} line {line} opens a quote that never closes", "remove it") from None
        raise _too_long(source, line, width) from None


def _too_long(source: str, line: int, width: int) -> DataError:
    return DataError(
        f"{source} line {line} has more than the {width} fields of the table",
        "put quotes around a cell that holds the separator, such as a number with a decimal comma",
    )


def _tidied(chunk: pd.DataFrame, source: str, width: int, parted: int | None) -> pd.DataFrame:
    filled = chunk.notna().to_numpy()
    if (long := filled[:, width:].any(axis=1)).any():
        raise _too_long(source, chunk.index[long][0], width)
    kept = filled.any(axis=1)
    if chunk[0].dtype.kind not in "fiub":
        lone = filled.sum(axis=1) == 1
        kept[lone] = ~(
            filled[lone, 0] & as_text(chunk[0][lone]).str.fullmatch(r"|#( .*)?|\x1a").to_numpy(bool)
        )
    chunk = chunk.iloc[:, :width] if kept.all() else chunk.iloc[kept, :width]
    if parted is not None:
        chunk = chunk.copy()
        chunk[parted] = chunk[parted] + " " + chunk.pop(parted + 1)
    return chunk


def _gathered(chunks: Iterator[pd.DataFrame], source: str, layout: Layout) -> pd.DataFrame:
    """Join the pieces a column at a time, dropping each as it is used."""
    pieces: list[list[FloatArray | pd.Series]] = [[] for _ in layout.names]
    lines = [np.empty(0, dtype=np.int64)]
    for chunk in chunks:
        lines.append(chunk.index.to_numpy())
        check_size(source, sum(map(len, lines)), len(pieces))
        for kept, (_, cells) in zip(pieces, chunk.items(), strict=True):
            kept.append(
                cells.to_numpy(np.float64, copy=True) if cells.dtype.kind in "fiu" else cells.astype(TEXT)
            )
    columns = {}
    for position, kept in enumerate(pieces):
        if all(isinstance(cells, np.ndarray) for cells in kept):
            columns[position] = np.concatenate([np.empty(0), *kept])
        else:
            columns[position] = pd.concat([_spelled(cells, layout.decimal) for cells in kept]).array
        kept.clear()
    return pd.DataFrame(columns, index=np.concatenate(lines), copy=False)


def _spelled(cells: FloatArray | pd.Series, decimal: str | None) -> pd.Series:
    if not isinstance(cells, np.ndarray):
        return cells
    texts = as_text(pd.Series(cells))
    return texts.str.replace(".", ",", regex=False) if decimal == "," else texts
