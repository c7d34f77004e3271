"""Reading an xlsx workbook."""

import warnings
import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kiteprior.data.limits import MAX_WORKBOOK_BYTES, check_size
from kiteprior.data.names import name_key
from kiteprior.data.notes import quoted
from kiteprior.data.series import Note
from kiteprior.data.spelling.numbers import TEXT
from kiteprior.data.tables.layout import HEAD_LINES, Layout, Row, find_layout
from kiteprior.errors import DataError

Sheet = dict[int, Row]  # The rows that hold anything, by their numbers.


def read_workbook(
    path: Path, columns: Sequence[str], expected: Sequence[str]
) -> tuple[Layout, pd.DataFrame, tuple[Note, ...]]:
    """The sheet with most of the expected names, or the longest; and a warning if another is as good."""
    sheets = _sheets(path)
    if not sheets:
        raise DataError(f"{path} is empty", "export it again")
    keys = set(map(name_key, expected))
    heads = {title: list(sheet.values())[:HEAD_LINES] for title, sheet in sheets.items()}
    merits = {
        title: len(keys & {name_key(cell) for row in head for cell in row}) for title, head in heads.items()
    }
    chosen = max(sheets, key=lambda title: (merits[title], len(sheets[title])))
    rivals = [title for title in sheets if title != chosen and merits[title] == merits[chosen]]
    message = f"{path}: only the sheet {chosen!r} is read; save {quoted(rivals)} as other files"
    notes = (Note("other-sheets", message, len(rivals), warning=True),) if rivals else ()
    layout = find_layout(heads[chosen], str(path), columns, expected)
    numbers, width = list(sheets[chosen])[layout.first_row :], len(layout.names)
    check_size(str(path), len(numbers), width)
    rows = [(sheets[chosen][number] + [""] * width)[:width] for number in numbers]
    frame = pd.DataFrame(rows, index=np.array(numbers, dtype=np.int64), columns=range(width), dtype=TEXT)
    return layout, frame.mask(frame == "").apply(_numeric_if_all), notes


def _sheets(path: Path) -> dict[str, Sheet]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            limit = f"{MAX_WORKBOOK_BYTES:,} bytes"
            raise DataError(f"{path} unpacks to more than the limit of {limit}", "save it as CSV or Parquet")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # They are about styles.
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            return {sheet.title: rows for sheet in workbook.worksheets if (rows := _rows(sheet))}
    except (KeyError, ValueError, TypeError, SyntaxError) as error:
        raise DataError(
            f"cannot read {path} as a workbook: {error}", "save it again as xlsx or CSV"
        ) from None


def _rows(sheet: Any) -> Sheet:
    sheet.reset_dimensions()  # Formatting alone can make a sheet claim a million rows.
    rows = (["" if cell is None else str(cell).strip() for cell in row] for row in sheet.values)
    return {number: row for number, row in enumerate(rows, 1) if any(row)}


def _numeric_if_all(cells: pd.Series) -> pd.Series:
    try:
        return cells.astype(np.float64)
    except (ValueError, TypeError):
        return cells
