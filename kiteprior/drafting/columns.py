"""What a column's cells say: numbers or words, markers of a missing reading, a label, a totaliser."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kiteprior.data.series import FloatArray
from kiteprior.data.spelling.dates import is_stamp
from kiteprior.data.spelling.numbers import TRUTH_WORDS, as_text, is_number, read_numbers
from kiteprior.drafting.headers import read_header, words_of
from kiteprior.drafting.text import Signal, number
from kiteprior.language.spec import Column
from kiteprior.language.writing import quote

_SENTINELS = (
    *(-999999, -99999, -32768, -32767, -9999, -999.99, -999.9, -999.25, -999, -99.9, -99),
    *(999, 999.9, 9999, 32767, 65535, 99999, 999999),
)
_STATE_WORDS = TRUTH_WORDS | {
    **dict.fromkeys(("running", "run", "started", "start", "open", "opened", "active", "enabled"), 1.0),
    **dict.fromkeys(("stopped", "stop", "closed", "close", "shut", "inactive", "disabled"), 0.0),
}
_COMPASS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw"
_BEARINGS = {point: 22.5 * index for index, point in enumerate(_COMPASS.split())}
_COMPLAINT = re.compile(
    r"[#?*-].*|bad.*|n/a|.*time ?out|no ?data|comm.* fail.*|err(or)?|invalid|unknown|missing|[+-]?inf(inity)?"
)
_ALL_CLEAR = ("normal", "ok", "good", "healthy", "nominal", "no fault", "benign", "false", "no", "off")
_LABEL_WORDS = re.compile(
    r"(label|anomal|attack|fault|failure|event|alarm|trip|leak|outlier)(s|y|ies|ous)?"
    r"|att|flag|class|target|occupancy|occupied|changepoint|broken|failed"
)
_ANSWER_WORDS = ("rul", "ttf")  # Remaining life is computed from the future.
_NUMBER_AND_UNIT = r"^[+-]?[\d.,]*\d\s*([^\d\s.,:/-].{0,11})$"
_MOST_WORDS = 24
_MOST_MARKERS = 6


class UnusableColumnError(Exception):
    """Its argument says why the column is left out."""


def describe(
    column: str, cells: pd.Series, unit: str, decimal: str | None, others: Collection[str] = ()
) -> tuple[Signal, bool]:
    """The column's declaration, still to be given a valid name, and whether it is a label."""
    if cells.dtype.kind == "M" or any(
        is_stamp(text) and not is_number(text) for text in as_text(cells.head(1))
    ):
        raise UnusableColumnError("it holds times")
    read = read_numbers(cells, Column(name=column, column=column), decimal)
    numbers, words = read.values[np.isfinite(read.values)], as_text(cells[read.unreadable])
    if not len(numbers) and not len(words):
        raise UnusableColumnError("it is empty")
    if not len(numbers) and (suffix := _common_unit(words)):
        return describe(column, as_text(cells).str.removesuffix(suffix), suffix, decimal)
    header = read_header(column, unit, others)
    signal = Signal(name=header.stem, column=column, kind=header.kind, unit=header.unit, remark=header.remark)
    sentinels = _sentinels(numbers)
    numbers = numbers[~np.isin(numbers, sentinels)]
    distinct, spellings = set(np.unique(numbers)[: 2 * _MOST_WORDS].tolist()), _spellings(words)
    complaints = [word for word in spellings if _COMPLAINT.fullmatch(word.casefold())]
    states = [word for word in spellings if word not in complaints]
    named = not header.unit and _sounds_like_label(column, distinct, states)
    if distinct - {0.0, 1.0} or (
        distinct and not named and not _STATE_WORDS.keys() & map(str.casefold, states)
    ):
        complaints, states = spellings, []
    markers = [*map(number, sentinels), *map(quote, complaints[:_MOST_MARKERS])]
    signal = replace(signal, options=(f"missing {', '.join(markers)}",) if markers else ())
    if named:
        return _label(signal, distinct, states), True
    if states:
        return _worded(signal, states), False
    if not distinct:
        raise UnusableColumnError("it holds no reading")
    if not signal.unit and (distinct == {0.0, 1.0} or _is_truth_word(cells)):
        return replace(signal, kind="status"), False
    return (replace(signal, remark="constant in this data") if len(distinct) == 1 else signal), False


def _common_unit(words: pd.Series) -> str:
    """The unit that cells such as `45 %` carry."""
    endings = words.head(200).str.extract(_NUMBER_AND_UNIT)[0].value_counts()
    common = len(endings) and 2 * endings.iloc[0] > min(len(words), 200)
    return endings.index[0] if common and read_header("", endings.index[0]).unit == endings.index[0] else ""


def _spellings(words: pd.Series) -> list[str]:
    """The commonest words, one spelling of each."""
    common = words.value_counts().index[: 4 * _MOST_WORDS]
    return list(common[~common.str.casefold().duplicated()])


def _sentinels(numbers: FloatArray) -> list[float]:
    """Well-known stand-ins for a missing reading, where they lie far from every real one."""
    suspect = np.isin(numbers, _SENTINELS)
    real = numbers[~suspect]
    found = np.unique(numbers[suspect]).tolist()
    if not len(real):
        return [one for one in found if one < 0]
    low, high = real.min(), real.max()
    return [one for one in found if max(low - one, one - high) > max(high / 2 - low / 2, abs(one) / 4)]


def _is_truth_word(cells: pd.Series) -> bool:
    first = as_text(cells.dropna().head(1)).iloc[0]
    return not is_number(first) and first.casefold() in TRUTH_WORDS


def _sounds_like_label(column: str, distinct: set[float], states: Sequence[str]) -> bool:
    words = words_of(column)
    if any(word in _ANSWER_WORDS for word in words):
        return True
    few = len(distinct) + len(states) <= _MOST_WORDS and all(value % 1 == 0 for value in distinct)
    return few and any(_LABEL_WORDS.fullmatch(word) for word in words)


def _label(signal: Signal, distinct: set[float], states: Sequence[str]) -> Signal:
    if any(word in _ANSWER_WORDS for word in words_of(signal.column)):
        return replace(signal, kind="<= 0", remark="remaining life gives the answer away")
    codes = {word: _STATE_WORDS.get(word.casefold(), word.casefold() not in _ALL_CLEAR) for word in states}
    test = "== 1" if distinct <= {-1.0, 0.0, 1.0} else "> 0"
    remark = "a guess: if it is a sensor, make it a `var`"
    return replace(signal, kind=test, options=(*signal.options, *_mapping(codes)), remark=remark)


def _worded(signal: Signal, states: Sequence[str]) -> Signal:
    if len(states) > _MOST_WORDS or max(map(len, states)) > 40:
        raise UnusableColumnError("it is free text")
    keys = {word: word.casefold() for word in sorted(states)}
    codes: dict[str, float]
    if set(keys.values()) <= _STATE_WORDS.keys():
        kind, unit, codes = "status", "", {word: _STATE_WORDS[key] for word, key in keys.items()}
    elif len(states) == 1:
        raise UnusableColumnError(f"it always says {quote(states[0])}")
    elif len(states) > 3 and set(keys.values()) <= _BEARINGS.keys():
        bearings = sorted((_BEARINGS[key], word) for word, key in keys.items())
        kind, unit, codes = "angle", "deg", {word: bearing for bearing, word in bearings}
    else:
        kind, unit, codes = "category", "", {word: index for index, word in enumerate(keys)}
    return replace(signal, kind=kind, unit=unit, options=(*signal.options, *_mapping(codes)))


def _mapping(codes: dict[str, float]) -> list[str]:
    entries = [f"{quote(word)} = {number(code)}" for word, code in codes.items()]
    return [f"map {', '.join(entries)}"] if entries else []


def is_totaliser(series: Sequence[FloatArray]) -> bool:
    """It climbs unevenly, and falls only to start again."""
    readings = [values[np.isfinite(values)] for values in series]
    changes = np.concatenate([np.diff(values) for values in readings])
    before = np.concatenate([values[:-1] for values in readings])
    rises, falls = changes[changes > 0], changes < 0
    if len(rises) < max(30, len(changes) / 20) or before.min() < 0:
        return False
    return bool(falls.sum() <= len(rises) / 20 and np.all(-changes[falls] > before[falls] / 2))
