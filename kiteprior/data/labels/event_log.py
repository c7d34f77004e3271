"""Labels from a maintenance log: when each event started and ended, as times or as rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from kiteprior.data.clock import DAY, time_text, utc_offsets
from kiteprior.data.grid.gridding import Gridded, nearest_steps
from kiteprior.data.names import name_key
from kiteprior.data.notes import Notebook, quoted
from kiteprior.data.readings.timing import format_of, is_dated, place_stamps, zone_of
from kiteprior.data.series import FloatArray, Series
from kiteprior.data.sources.files import without_suffix
from kiteprior.data.spelling.dates import is_stamp, split_stamp
from kiteprior.data.spelling.numbers import as_text, to_number
from kiteprior.data.spelling.times import read_stamps
from kiteprior.data.tables.opening import RawTable, read_table, table_from_frame
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec

_DETAIL = r"[ -]?(time|date|datetime|timestamp|at|row|cycle|step|hour)?"
_START = re.compile(rf"(event |row )?(start|started|begin|from|first|onset){_DETAIL}")
_END = re.compile(rf"(event |row )?(end|ended|stop|finish|finished|to|until|last){_DETAIL}")
_INSTANT = re.compile(r"time|date|datetime|timestamp|row|cycle")
_EVENT = re.compile(r"event( name| type)?")
_HINT = (
    "a log has the columns `start` and `end` (or `start_row` and `end_row`), and may add `event` and `series`"
)


@dataclass(frozen=True)
class Entry:
    place: str
    bounds: FloatArray  # Start and end, both included.
    offsets: FloatArray  # Of each bound from UTC, where it is written and there is no `zone`.
    in_rows: bool
    whole_day: bool  # The end is a bare date.
    event: int
    series: str


def apply_log(
    spec: Spec, gridded: Sequence[Gridded], log: str | Path | pd.DataFrame, notebook: Notebook
) -> list[Series]:
    """The series, with each event true in its logged intervals and false elsewhere."""
    if not spec.events:
        raise DataError(
            "the spec declares no event for the log to label",
            "add `label logged` and `event fault = logged == 1`; the data needs no such column",
        )
    table = (
        table_from_frame(log, "the event log")
        if isinstance(log, pd.DataFrame)
        else read_table(log, expected=("start", "end"))
    )
    entries = _entries(spec, table, notebook)
    logged = [np.zeros((len(one.series), len(spec.events))) for one in gridded]
    outside = [entry for entry in entries if not _mark(entry, gridded, logged)]
    if entries and len(outside) == len(entries):
        first = gridded[0].series
        raise DataError(
            f"no entry of {table.origin.name} falls within the data",
            f"the series are {quoted(one.series.name for one in gridded)}; the first runs from "
            f"{time_text(first, 0)} to {time_text(first, len(first) - 1)}",
        )
    for entry in outside:
        notebook.count("event-outside", "logged event(s) outside the data", 1, entry.place, warning=True)
    notebook.count("events-logged", "event(s) taken from the log", len(entries) - len(outside))
    return [replace(one.series, logged_events=own) for one, own in zip(gridded, logged, strict=True)]


def _column(table: RawTable, pattern: re.Pattern[str]) -> tuple[str, pd.Series] | None:
    """The columns whose names fit, joined if a date and a time stand apart."""
    found = [at for at, name in enumerate(table.names) if pattern.fullmatch(name_key(name))]
    if not found:
        return None
    cells = as_text(table.frame.iloc[:, found[0]])
    for other in (as_text(table.frame.iloc[:, at]) for at in found[1:]):
        if other.str.fullmatch(r"(\d\d?:\d\d.*)?").all():
            cells = (cells.str.removesuffix(" 00:00:00") + " " + other).str.strip()
    return name_key(table.names[found[0]]), cells


def _bounds(table: RawTable) -> tuple[str, pd.Series, pd.Series]:
    start, end = _column(table, _START), _column(table, _END)
    if start:
        return start[0], start[1], (end or start)[1]
    texts = [as_text(cells) for _, cells in table.frame.items()]
    dated = [cells for cells in texts if len(cells) and is_stamp(cells.iloc[0])]
    if len(dated) == 2 or (not table.has_header and len(dated := dated or texts) in (1, 2)):
        return "", dated[0], dated[-1]
    if instant := _column(table, _INSTANT):
        return instant[0], instant[1], (end or instant)[1]
    raise DataError(f"{table.origin.name} has no `start` column among {quoted(table.names)}", _HINT)


def _entries(spec: Spec, table: RawTable, notebook: Notebook) -> list[Entry]:
    title, starts, ends = _bounds(table)
    if not len(starts):
        return []
    if (blank := (ends == "").to_numpy(bool)).any():
        place = table.origin.among(ends.index.to_numpy()[blank])
        notebook.count(
            "event-open",
            "logged event(s) with no end, taken as one step",
            int(blank.sum()),
            place,
            warning=True,
        )
    cells = pd.concat([starts, ends.mask(blank, starts)])
    small = bool(cells.str.fullmatch(r"\d{1,7}").all())
    in_rows = "row" in title or spec.time is None or (small and is_dated(spec))
    bounds, offsets = _read_bounds(spec, table, cells, numeric=in_rows or not is_dated(spec))
    series = _column(
        table, re.compile(f"series|file|run|{re.escape(name_key(spec.series_column or 'series'))}")
    )
    entries = []
    for at, (line, event) in enumerate(zip(starts.index, _events(spec, table), strict=True)):
        own = [at, at + len(starts)]
        stamp = split_stamp(ends.iloc[at])
        whole_day = not in_rows and stamp is not None and stamp.seconds is None
        if bounds[own[1]] + whole_day * DAY < bounds[own[0]]:
            raise DataError(
                f"{table.origin.at(line)}: the event ends before it starts", "swap or correct the two"
            )
        name = series[1].iloc[at] if series else ""
        entries.append(
            Entry(table.origin.at(line), bounds[own], offsets[own], in_rows, whole_day, event, name)
        )
    return entries


def _read_bounds(
    spec: Spec, table: RawTable, cells: pd.Series, *, numeric: bool
) -> tuple[FloatArray, FloatArray]:
    if numeric:
        bounds = np.array([to_number(cell, ".") for cell in cells], dtype=np.float64)
        bounds[np.abs(bounds) > 2**52] = np.nan
        offsets = np.full(len(cells), np.nan)
    else:
        try:
            stamps = read_stamps(cells, format_of(spec))
        except DataError as error:
            raise DataError(
                f"{table.origin.name}: {error.message}", "write its dates as year-month-day"
            ) from None
        bounds, offsets = stamps.local, stamps.offsets
        if zone_of(spec):
            bounds = place_stamps(spec, stamps, cells, table.origin, np.arange(len(cells))).positions
            offsets = np.zeros(len(cells))
    if np.isnan(bounds).any():
        bad = cells[np.isnan(bounds)]
        wanted = "a row or cycle number" if numeric else "a date and time"
        raise DataError(f"{table.origin.at(bad.index[0])}: {bad.iloc[0]!r} is not {wanted}", _HINT)
    return bounds, offsets


def _events(spec: Spec, table: RawTable) -> list[int]:
    known = {name_key(event.name): index for index, event in enumerate(spec.events)}
    column = _column(table, _EVENT)
    keys = [name_key(name) for name in column[1]] if column else [""] * len(table.frame)
    if len(known) == 1 and not known.keys() & set(keys):
        return [0] * len(keys)  # With one event, such a column only describes it.
    for line, key in zip(table.frame.index, keys, strict=True):
        if key not in known and (key or len(known) > 1):
            problem = f"the spec has no event {key!r}" if key else "it does not say which event it is"
            names = quoted(event.name for event in spec.events)
            raise DataError(
                f"{table.origin.at(line)}: {problem}", f"put one of {names} in a column named `event`"
            )
    return [known.get(key, 0) for key in keys]


def _row_steps(one: Gridded, name: str) -> np.ndarray | None:
    """The step of each row of the series or file that `name` means, or None if it means another."""
    key = name_key(without_suffix(name))
    for file, steps in one.runs:
        if key and f"/{name_key(without_suffix(Path(file).as_posix()))}".endswith(f"/{key}"):
            return steps
    if key in ("", name_key(one.series.name), name_key(one.key)):
        return np.concatenate([steps for _, steps in one.runs])
    return None


def _mark(entry: Entry, gridded: Sequence[Gridded], logged: Sequence[FloatArray]) -> bool:
    """Mark the entry in each series that it concerns, and say whether it touched any."""
    open_to_events = [one for one in gridded if not one.series.normal]
    if not entry.series and len(open_to_events) > 1 and (entry.in_rows or not gridded[0].series.dated):
        names = quoted(one.series.name for one in open_to_events)
        raise DataError(
            f"{entry.place}: it does not say which series it counts in",
            f"add a column `series` with one of {names}",
        )
    touched = False
    for one, marks in zip(gridded, logged, strict=True):
        if one.series.normal or (steps := _row_steps(one, entry.series)) is None:
            continue
        if entry.in_rows:
            chosen = steps[max(int(entry.bounds[0]) - 1, 0) : max(int(entry.bounds[1]), 0)]
            first, last = (chosen.min(), chosen.max()) if len(chosen) else (0, -1)
        else:
            first, last = _timed_steps(entry, one.series)
        interval = marks[max(first, 0) : max(last + 1, 0), entry.event]
        interval[:] = 1.0
        touched |= len(interval) > 0
    return touched


def _timed_steps(entry: Entry, series: Series) -> tuple[int, int]:
    bounds = entry.bounds + np.array([0.0, DAY if entry.whole_day else 0.0])
    if series.zone or series.utc_offsets:
        local = utc_offsets(bounds - utc_offsets(bounds, None, series.utc_offsets), None, series.utc_offsets)
        bounds = bounds - np.where(np.isfinite(entry.offsets), entry.offsets, local)
    first, last = nearest_steps(bounds, series.start, series.step)
    return int(first), int(max(first, last - entry.whole_day))
