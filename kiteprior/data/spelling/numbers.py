"""Cells to numbers: decimal marks, digit groups, words, and markers of a missing reading."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.errors import DataError
from kiteprior.language.spec import Column, Variable

TEXT = pd.StringDtype("pyarrow")
TRUTH_WORDS = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}
_BLANK_WORDS = {"", "na", "nan", "null", "none"}

_TYPOGRAPHY = str.maketrans("−–\xa0\u202f\u2009’０１２３４５６７８９．，＋－", "--   '0123456789.,+-")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def _plain(mark: str) -> str:
    return rf"[+-]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_SPELLINGS = {
    mark: re.compile(rf"{_plain(mark)}|[+-]?[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+(?:[{mark}]\d*)?")
    for mark, group in (".,", ",.")
}


def _typed(text: str) -> str:
    """As a keyboard types it: spreadsheets and input methods have their own minus, spaces and digits."""
    return text if text.isascii() else text.translate(_TYPOGRAPHY)


def is_number(text: str) -> bool:
    text = _typed(text)
    return len(text) < 400 and any(spelling.fullmatch(text) for spelling in _SPELLINGS.values())


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of the numbers must be using, or None if none of them settles it."""
    votes = dict.fromkeys(_SPELLINGS, 0)
    for text in texts:
        if len(text) < 400 and ("." in text or "," in text):
            fits = [mark for mark, form in _SPELLINGS.items() if form.fullmatch(_typed(text))]
            if len(fits) == 1:
                votes[fits[0]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def to_number(text: str, decimal: str | None) -> float | None:
    """The number that a cell spells, or None. `decimal` settles 1,234 and 1.234."""
    text = _typed(text)
    if decimal is None and "," in text and _EITHER_WAY.fullmatch(text):
        raise DataError(
            f"{text!r} could be {text.replace(',', '.')} or {text.replace(',', '')}",
            "export the numbers with a decimal point and no thousands separator",
        )
    for mark in ",." if decimal == "," else ".,":
        if len(text) < 400 and _SPELLINGS[mark].fullmatch(text):
            return float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(mark, "."))
    return None


class CellReader:
    """Reads the cells of one declared column."""

    def __init__(self, column: Column) -> None:
        markers = [marker for marker in column.missing if isinstance(marker, str)]
        self._words = (
            dict.fromkeys(_BLANK_WORDS, math.nan)
            | TRUTH_WORDS
            | {word.strip().casefold(): value for word, value in column.text_values}
            | {marker.strip().casefold(): math.nan for marker in markers}
        )
        self._exact_words = dict(column.text_values)
        self.missing_numbers = [marker for marker in column.missing if not isinstance(marker, str)]
        self.numbered_words = {
            number: value
            for word, value in self._words.items()
            if is_number(word) and (number := to_number(word, ".")) is not None
        } | dict.fromkeys(self.missing_numbers, math.nan)
        self._unit = column.unit.text if isinstance(column, Variable) else ""

    def read(self, text: str, decimal: str | None) -> float | None:
        """NaN for a blank or a declared marker; None for text that means nothing here."""
        text = text.strip()
        word = self._exact_words.get(text, self._words.get(text.casefold()))
        if word is not None:
            return word
        number = to_number(text.removeprefix("'").removesuffix(self._unit).strip(), decimal)
        if number is None or not math.isfinite(number):
            return None
        return self.numbered_words.get(number, number)


@dataclass(frozen=True)
class Numbers:
    values: FloatArray
    unreadable: BoolArray


def as_text(cells: pd.Series) -> pd.Series:
    """Stripped text, with "" for a blank and no ".0" after a whole number."""
    if cells.dtype.kind == "f":
        cells = pd.Series(pc.cast(pa.array(cells), pa.string()), index=cells.index, dtype=TEXT)
    return cells.astype(TEXT).fillna("").str.strip()


def read_numbers(cells: pd.Series, column: Column, decimal: str | None = None) -> Numbers:
    """A whole column at once. Only its distinct unusual cells pass through Python."""
    reader = CellReader(column)
    if cells.dtype.kind in "fiub":
        return _screened(cells.to_numpy(np.float64, na_value=np.nan), reader)
    texts = as_text(cells)
    decimal = decimal_mark(texts.iloc[:: max(len(texts) // 500, 1)]) or decimal
    mark = decimal or "."
    plain = texts.str.fullmatch(_plain(mark)).to_numpy(bool)
    numbers = np.full(len(texts), np.nan)
    spelled = texts[plain] if mark == "." else texts[plain].str.replace(",", ".", regex=False)
    numbers[plain] = pc.cast(pa.array(spelled), pa.float64()).to_numpy(zero_copy_only=False)
    result = _screened(numbers, reader)
    codes, others = pd.factorize(texts[~plain])
    decimal = decimal or decimal_mark(texts)
    read = [reader.read(text, decimal) for text in others]
    result.values[~plain] = np.array(read, dtype=np.float64)[codes]
    result.unreadable[~plain] = np.array([value is None for value in read], dtype=bool)[codes]
    return result


def _screened(numbers: FloatArray, reader: CellReader) -> Numbers:
    infinite = np.isinf(numbers)
    values = np.where(infinite, np.nan, numbers) if infinite.any() else numbers
    for number, meaning in reader.numbered_words.items():
        # A marker that was once stored in single precision is still the marker.
        values = np.where(np.isclose(numbers, number, rtol=1e-7, atol=0), meaning, values)
    return Numbers(values, infinite)
