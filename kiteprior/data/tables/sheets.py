"""An xlsx workbook's sheet, as lines of text parted by tabs."""

import re
import warnings
import zipfile
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from kiteprior.data.limits import MAX_WORKBOOK_BYTES
from kiteprior.data.names import name_key
from kiteprior.data.notes import Notebook, quoted
from kiteprior.data.tables.layout import Hints
from kiteprior.data.tables.table import HEAD_LINES
from kiteprior.errors import DataError


def sheet_lines(path: Path, hints: Hints, notebook: Notebook) -> tuple[str, list[str]]:
    """The stated sheet, or the one with most of the expected names, or the longest; and its title."""
    sheets = _sheets(path)
    if not sheets:
        raise DataError(f"{path} is empty", "export it again")
    if stated := hints.stated.sheet:
        if chosen := next((title for title in sheets if name_key(title) == name_key(stated)), ""):
            return chosen, sheets[chosen]
        raise DataError(f"{path} has no sheet {stated!r}", f"its sheets are {quoted(sheets)}")
    merits = {
        title: len(set(hints.keys).intersection(map(name_key, "\t".join(lines[:HEAD_LINES]).split("\t"))))
        for title, lines in sheets.items()
    }
    chosen = max(sheets, key=lambda title: (merits[title], sum(map(bool, sheets[title]))))
    if rivals := [title for title in sheets if title != chosen and merits[title] == merits[chosen]]:
        message = f"{path}: only the sheet {chosen!r} is read; save {quoted(rivals)} as other files"
        notebook.remark("other-sheets", f'{message}, or choose one with `layout sheet "NAME"`', warning=True)
    return chosen, sheets[chosen]


def _sheets(path: Path) -> dict[str, list[str]]:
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
            return {sheet.title: lines for sheet in workbook.worksheets if any(lines := _lines(sheet))}
    except (KeyError, IndexError, ValueError, TypeError, SyntaxError) as error:
        raise DataError(
            f"cannot read {path} as a workbook: {error}", "save it again as xlsx or CSV"
        ) from None


def _lines(sheet: Any) -> list[str]:
    """Every row has as many fields, since a sheet does not store the blanks at the end of one."""
    sheet.reset_dimensions()  # Formatting alone can make a sheet claim a million rows.
    lines = ["\t".join(map(_text, row)).rstrip("\t") for row in sheet.iter_rows()]
    width = max((line.count("\t") for line in lines), default=0)
    return [line and line + "\t" * (width - line.count("\t")) for line in lines]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        text = " ".join(value.split())
        return '"' + text.replace('"', '""') + '"' if '"' in text else text
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    if _shows_percent(cell.number_format):
        return f"{100 * value:.15g}%"
    # A stored number has a decimal point, and a fourth decimal says so.
    return (
        f"{value}0"
        if isinstance(value, float) and f"{value}"[-4:-3] == "." and "e" not in f"{value}"
        else f"{value}"
    )


@cache
def _shows_percent(number_format: str) -> bool:
    return "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^\]]*\]', "", number_format)
