"""What the text of one cell spells: a number, with or without digit groups, or a word for one."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kiteprior.data.series import BoolArray
from kiteprior.data.spelling.typed import as_cell, as_strings, instants_in, is_typed, typed_array

TEXT = pd.StringDtype("pyarrow")
TRUTH_WORDS = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}
PLAIN = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"  # With either mark, and no groups.
_GROUPED = {
    mark: rf"[+-]?[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+(?:[{mark}][0-9]*)?"
    for mark, group in (".,", ",.")
}
_NUMBER = re.compile("|".join([PLAIN, *_GROUPED.values()]))
_TYPOGRAPHY = str.maketrans("−–\xa0\u202f\u2009’０１２３４５６７８９．，＋－", "--   '0123456789.,+-")
_ACCOUNTANTS_MINUS = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")


def typed(text: str) -> str:
    """As a keyboard types it: spreadsheets and input methods have their own minus, spaces and digits."""
    text = text if text.isascii() else text.translate(_TYPOGRAPHY)
    text = text[0] + text[1:].lstrip() if text.startswith(("+ ", "- ")) else text
    negative = _ACCOUNTANTS_MINUS.fullmatch(text) if text.endswith((")", "-")) else None
    return f"-{negative[1] or negative[2]}" if negative else text.removeprefix("'")


def is_number(text: str) -> bool:
    return len(text) < 400 and not text.startswith("(") and bool(_NUMBER.fullmatch(typed(text)))


def to_number(text: str) -> float | None:
    """The number that a cell spells, or None. A lone mark is taken as decimal, also in 1,234."""
    if len(text) >= 400 or not _NUMBER.fullmatch(text := typed(text)):
        return None
    if re.fullmatch(PLAIN, text):
        return float(text.replace(",", "."))
    marks = [mark for mark, form in _GROUPED.items() if re.fullmatch(form, text)]
    mark = next((mark for mark in marks if mark in text), marks[0])
    return float(re.sub(rf"[^\d{mark}+-]", "", text).replace(mark, "."))


def as_array(cells: pd.Series) -> pa.Array:
    """Numbers, stamps, durations, text, or numbers among text, with null for a blank."""
    if cells.dtype == np.float64:
        return pa.array(cells.to_numpy(), from_pandas=True)
    if cells.dtype.kind in "fiub" and not isinstance(cells.dtype, pd.SparseDtype):
        array = pa.array(cells, from_pandas=True)
        return _whole(array if cells.dtype.kind in "iu" else array.cast(pa.float64()))
    if cells.dtype.kind in "Mm":
        return _whole(pa.array(cells))
    if cells.dtype == object and not {int, float}.isdisjoint(map(type, cells.dropna())):
        return typed_array(list(map(as_cell, cells.where(cells.notna(), None))))
    return _whole(pa.array(cells.astype(TEXT)).cast(pa.string()))


def _whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def texts(cells: pa.Array) -> pa.Array:
    """Stripped text, with "" for a blank and no ".0" after a whole number."""
    return pc.utf8_trim_whitespace(as_strings(cells)).fill_null("")


def as_column(cells: pa.Array) -> "pd.api.extensions.ExtensionArray | np.ndarray":
    """For a pandas Series or DataFrame."""
    if is_typed(cells):
        if not cells.field("local").null_count:  # As objects, since their offsets from UTC may differ.
            return np.array(instants_in(cells), dtype=object)
        cells = as_strings(cells)
    if pa.types.is_floating(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    return pd.array(cells, dtype=TEXT) if pa.types.is_string(cells.type) else cells.to_pandas().array


def as_text(cells: pd.Series) -> pd.Series:
    """As `texts`."""
    if cells.dtype.kind == "f":
        cells = pd.Series(pc.cast(pa.array(cells), pa.string()), index=cells.index, dtype=TEXT)
    return cells.astype(TEXT).fillna("").str.strip()


def matching(cells: pa.Array, pattern: str) -> BoolArray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)
