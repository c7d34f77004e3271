"""Finding a table's clock: its time columns, its series, its step and its zone."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kiteprior.data.clock import to_stamps
from kiteprior.data.readings.clocks import likeliest_clock
from kiteprior.data.series import FloatArray, IntArray
from kiteprior.data.spelling.cells import read_numbers
from kiteprior.data.spelling.dates import is_stamp, split_stamp
from kiteprior.data.spelling.numbers import as_text
from kiteprior.data.spelling.times import joined, pattern_for, read_stamps
from kiteprior.drafting.frame import round_step
from kiteprior.drafting.headers import read_header, words_of
from kiteprior.drafting.samples import sampler
from kiteprior.errors import DataError
from kiteprior.language.units import parse_unit

# One for each common set of rules for summer time.
_ZONES = ("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney")

_TIME_NAME = re.compile(
    r"(unix |epoch |elapsed |local |utc )?(t(ime)? ?stamp|date ?time|time|date|ts|epoch)( utc| m?s)?"
)
_COUNT_NAME = re.compile(r"t|(time )?(in )?(cycle|step|sample|tick)s?( no| number)?")
_SERIES_NAME = re.compile(
    r"(series|run|unit|asset|engine|machine|device|station|site|batch|turbine|meter|id)"
    r"( id| no| nr| number| name)?"
)
_DATE_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M", "second": "%S"}
_LONGEST_HOLD = 100


@dataclass(frozen=True)
class Clock:
    columns: tuple[str, ...]
    positions: FloatArray  # Seconds, or cycles when `counted`.
    counted: bool = False
    format: str | None = None
    local: bool = False  # Wall-clock times that carry no offset.
    assumed: bool = False  # That its numbers are seconds.


def find_clock(frame: pd.DataFrame, units: dict[str, str], pattern: str | None) -> Clock | None:
    if columns := _stamp_columns(frame, pattern):
        return _read_clock(frame, columns, pattern)
    named = {" ".join(words_of(name)): name for name in frame}
    if {"year", "month", "day"} <= named.keys():
        parts = [part for part in _DATE_PARTS if part in named]
        return _read_clock(
            frame, [named[part] for part in parts], " ".join(map(_DATE_PARTS.__getitem__, parts))
        )
    for name in frame:
        header = read_header(name, units.get(name, ""))
        title = " ".join(words_of(header.stem))
        timed = bool(_TIME_NAME.fullmatch(title))
        if (timed or _COUNT_NAME.fullmatch(title)) and (
            clock := _numeric_clock(frame[name], header.unit, timed)
        ):
            return clock
    return _unnamed_seconds(frame.iloc[:, 0]) if frame.shape[1] > 1 else None


def _unnamed_seconds(cells: pd.Series) -> Clock | None:
    """A first column that rises evenly from zero, by anything but one, is the time of a test rig."""
    changes = np.diff(cells.to_numpy(np.float64)) if cells.dtype.kind in "fiu" else np.empty(0)
    even = len(changes) > 8 and 0 < changes[0] != 1 and np.allclose(changes, changes[0], rtol=1e-3)
    return (
        Clock((str(cells.name),), cells.to_numpy(np.float64), assumed=True)
        if even and cells.iloc[0] == 0
        else None
    )


def _sample(cells: pd.Series) -> pd.Series:
    cells = cells.dropna()
    return as_text(cells.iloc[:: max(len(cells) // 40, 1)])


def _is_dated(name: str, cells: pd.Series, pattern: str | None) -> bool:
    if cells.dtype.kind in "Mb":
        return cells.dtype.kind == "M"
    if cells.dtype.kind in "fiu" and not {"date", "time", "timestamp", "datetime"} & set(words_of(name)):
        return False
    sample = _sample(cells)
    if (
        pattern
        and pattern != "%s"
        and len(sample)
        and np.isfinite(read_stamps(sample, pattern).local).mean() > 0.5
    ):
        return True
    return 2 * sum(map(is_stamp, sample)) > len(sample)


def _stamp_columns(frame: pd.DataFrame, pattern: str | None) -> list[str]:
    dated = [at for at, name in enumerate(frame) if _is_dated(name, frame[name], pattern)]
    return [frame.columns[at] for at in likeliest_clock(list(frame), sampler(frame), dated)]


def _read_clock(frame: pd.DataFrame, columns: list[str], pattern: str | None) -> Clock:
    cells = joined([frame[name] for name in columns])
    try:
        stamps = read_stamps(cells, pattern)
    except DataError as error:
        options = re.findall(r'`format ("[^`]*")`', error.hint)
        hint = "say which with " + " or ".join(f"--time-format {option}" for option in options)
        raise DataError(error.message, hint if options else error.hint) from None
    if not np.isfinite(stamps.local).any():
        raise DataError(
            f"no time in {columns[0]!r} can be read", 'give its spelling, as in --time-format "%d/%m/%Y"'
        )
    example = as_text(cells[np.isfinite(stamps.local)].head(1)).iloc[0]
    # Which of day and month comes first is written down, because a short file cannot settle it.
    if pattern is None and re.match(r"\d\d?[-/.]\d\d?[-/.]\d", example) and (stamp := split_stamp(example)):
        pattern = pattern_for(example, stamp.day, stamps.orders[0])
    positions = stamps.local - np.nan_to_num(stamps.offsets)
    return Clock(tuple(columns), positions, format=pattern, local=bool(np.isnan(stamps.offsets).all()))


def _numeric_clock(cells: pd.Series, unit: str, timed: bool) -> Clock | None:
    """Unix time, a spreadsheet's day count, time since the start, or a count of cycles."""
    name = str(cells.name)
    numbers = read_numbers(cells).values
    changes = np.diff(numbers[np.isfinite(numbers)])
    if len(changes) < len(numbers) / 3 or (changes < 0).mean() > 0.2 or not (changes > 0).any():
        return None
    whole = bool(np.all(changes % 1 == 0))
    if timed and (np.nanmedian(numbers) > 3e8 or not (unit or whole)):
        moments = read_stamps(cells).local
        if np.isfinite(moments).mean() > 0.5:
            return Clock((name,), moments)
    if unit and parse_unit(unit).dimension == parse_unit("s").dimension:
        return Clock((name,), numbers * parse_unit(unit).scale)
    return None if unit or not (timed or whole) else Clock((name,), numbers, counted=True)


def cycle_clock(frame: pd.DataFrame) -> Clock | None:
    """In a table with no header: a leading column that counts up, and may start again."""
    for name in frame.columns[:3]:
        if frame[name].dtype.kind in "fiu" and len(frame) > 3 and (frame[name].diff() == 1).mean() > 0.7:
            return Clock((name,), frame[name].to_numpy(np.float64), counted=True)
    return None


def names_series(column: str) -> bool:
    return bool(_SERIES_NAME.fullmatch(" ".join(words_of(column))))


def find_series(frame: pd.DataFrame, clock: Clock | None, groups: IntArray) -> str | None:
    """A column that tells rows of the same time apart, or that is named like an asset and keeps to blocks."""
    candidates = [name for name in frame if clock is None or name not in clock.columns]
    named = [name for name in candidates if names_series(name)]
    rows = pd.DataFrame({"group": groups, "time": clock.positions if clock else np.arange(len(frame))})
    crowded = rows.dropna().duplicated().mean() > 0.2
    for name in [*named, *(candidates[:20] if crowded else ())]:
        codes, distinct = pd.factorize(frame[name])
        if not 0 < len(distinct) <= len(frame) / 3 or (distinct.dtype.kind == "f" and (distinct % 1).any()):
            continue
        if crowded and rows.assign(key=codes).dropna().duplicated().mean() < 0.02:
            return name
        if not crowded and np.count_nonzero(np.diff(codes)) < len(distinct):
            return name
    return None


def find_step(clock: Clock, groups: IntArray) -> tuple[float, int]:
    """The step, and for how many steps a reading must be held to cover the usual pauses."""
    rows = pd.DataFrame({"group": groups, "time": clock.positions}).dropna().sort_values(["group", "time"])
    rows["gap"] = rows.groupby("group")["time"].diff().round(6)
    rows = rows[rows["gap"] > 0]
    if rows.empty:
        raise DataError(
            f"{clock.columns[0]!r} holds only one time, so the step is unknown", "export more rows"
        )
    gaps = rows["gap"].to_numpy()
    step = float(np.quantile(gaps, 0.5, method="lower"))
    if not clock.counted:
        usual = round_step(step)
        steady = np.mean(np.abs(gaps / step - 1) < 0.05) > 0.5
        step = float(f"{step:.4g}") if steady and abs(usual / step - 1) > 0.05 else usual
    pause = rows.groupby("group")["gap"].quantile(0.97, interpolation="lower").max()
    return step, min(max(round(pause / step) - 1, 0), _LONGEST_HOLD)


def likely_zone(local: FloatArray, groups: IntArray, step: float) -> str | None:
    """A zone whose clocks change just where these times repeat or jump."""
    if step > 3600:
        return None
    rows = pd.DataFrame({"group": groups, "time": local}).dropna().sort_values(["group", "time"])
    gaps = rows.groupby("group")["time"].diff()
    repeats = np.unique(rows["time"][gaps == 0])
    skipped = np.unique(rows["time"][(gaps - 3600 - step).abs() < step / 2]) - 1800
    moments = np.unique(rows["time"])
    for zone in _ZONES:
        shown = len(repeats) and _changes(repeats, zone, "shift_forward", "NaT").sum() >= 1800 / step
        shown = shown or (len(skipped) and _changes(skipped, zone, "NaT", True).any())
        if shown and not _changes(moments, zone, "NaT", True).any():
            return zone
    return None


def _changes(local: FloatArray, zone: str, nonexistent: str, ambiguous: str | bool) -> np.ndarray:
    """Which times fall in the kind of hour, skipped or repeated, that is given as "NaT"."""
    return to_stamps(local).tz_localize(zone, ambiguous, nonexistent).isna()
