"""Lines of a table in, grid rows out, in constant memory and through the stages that `load_dataset` uses.

stream = RowStream(spec)
for line in lines:
    try:
        for rows in stream.push(line):  # Each is a short Series that follows on from the last of its name.
            ...
    except HeaderError:
        raise
    except DataError as skipped:
        ...
    report(stream.take_warnings())
for rows in stream.finish():
    ...
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from kiteprior.data import limits
from kiteprior.data.clock import utc_offsets
from kiteprior.data.grid.live import LiveCursor, Row, array_from_plain, cursor_from_plain, to_plain
from kiteprior.data.grid.shared import Pool, shared_channels
from kiteprior.data.limits import longest_gap, trusted_jump
from kiteprior.data.notes import Notebook, Origin
from kiteprior.data.readings.census import TagCensus
from kiteprior.data.readings.declared import Contents, channels_of, hints_of
from kiteprior.data.readings.reader import Batch, Reader, time_cells
from kiteprior.data.readings.timing import Moments, is_dated, read_moments, unreadable_time, zone_of
from kiteprior.data.series import Series
from kiteprior.data.sources.text import too_long, undecodable
from kiteprior.data.spelling.dates import ORDERS
from kiteprior.data.spelling.marks import DECIMAL
from kiteprior.data.tables.delimited import Splitter
from kiteprior.data.tables.table import HeaderError, Layout, Table, UnrelatedTableError
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec

__all__ = ["Arrival", "HeaderError", "LateRowError", "RowStream"]

FORMAT_VERSION = 3
_LONGEST_CLOCK_CHANGE = 2 * 3600.0


class LateRowError(DataError):
    """The row's step has already been given out."""


@dataclass(frozen=True)
class Arrival:
    """A row that has been read, and not yet put on the grid."""

    key: str
    row: Row
    first_pass: float  # The row's time if it is from before the clocks went back; mostly its own.
    orders: tuple[str, ...]


class RowStream:
    def __init__(self, spec: Spec, saved: Mapping[str, Any] | None = None, *, name: str = "input") -> None:
        """`saved` is from `to_json`. `name` stands in messages, and names the series if no column does."""
        if saved and saved.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise DataError(
                "the saved stream is from another release of kiteprior", "upgrade, or start afresh"
            )
        saved = _upgraded(spec, saved or {})
        self._spec, self.origin, self._notebook = spec, Origin(name), Notebook()
        self._splitter = Splitter(self.origin, hints_of(spec), self._notebook, live=True)
        if layout := saved.get("layout"):
            self._splitter.layout = Layout(**layout | {key: tuple(layout[key]) for key in ("names", "units")})
        self._splitter.head = saved.get("head", [])
        self._reader = Reader(spec, name, self._notebook, saved.get("learned"))
        self._orders = tuple(saved.get("orders", ORDERS))
        self.pool = Pool(array_from_plain(saved.get("shared", [])).reshape(-1, 3))
        self.cursors = {
            key: self.resumed(cursor_from_plain(one)) for key, one in saved.get("series", {}).items()
        }
        self._warned: set[tuple[str, str]] = set()
        self._warnings: list[str] = []
        self.has_had_rows = False

    def to_json(self) -> dict[str, Any]:
        layout = self._splitter.layout
        return {
            "format_version": FORMAT_VERSION,
            "layout": layout and asdict(layout),
            "head": self._splitter.head and list(self._splitter.head),
            "learned": self._reader.learned,
            "orders": list(self._orders),
            "shared": to_plain(self.pool.table),
            "series": {key: to_plain(cursor) for key, cursor in self.cursors.items()},
        }

    def resumed(self, cursor: LiveCursor) -> LiveCursor:
        cursor.pool = self.pool
        return cursor

    def take_warnings(self) -> list[str]:
        """What was repaired since the last call."""
        warnings, self._warnings = self._warnings, []
        return warnings

    def push(self, text: str | bytes) -> Iterator[Series]:
        """The steps that this line completes. A line that raises a DataError changes no step."""
        done = []
        for arrival in self.read(text):
            done.append(self.take(arrival.key, arrival.row))
            self.adopt(arrival)
        return chain(*done)

    def read(self, text: str | bytes) -> list[Arrival]:
        """The first part of `push`, for a caller that decides whether to `take` and `adopt` each row."""
        self._notebook.clear()
        tables = list(self._splitter.feed([self._decoded(text)]))
        arrivals = [self._timed(batch, table) for table in tables for batch in self._batches(table)]
        for note in self._notebook.notes():
            if note.warning and note.code != "out-of-range" and (note.code, note.column) not in self._warned:
                self._warned.add((note.code, note.column))
                self._warnings.append(note.message)
        return [arrival for arrival in arrivals if self._is_for_series(arrival)]

    def take(self, key: str, row: Row) -> Iterator[Series]:
        if reason := self.lateness(key, row):
            raise LateRowError(f"{self.origin.at(row.line)}: {reason}")
        if key not in self.cursors:
            self.cursors[key] = self.resumed(LiveCursor.at(self._spec, key or self.origin.name, row))
        if not self.cursors[key].waits and self.cursors[key].adds(self._spec, row):
            self._warn(
                row.line, "its step has been written without it; from now on, a step waits for all its rows"
            )
        done = self._accept(key, row)
        self.cursors[key].moments[row.tag] = row.position
        return done

    def adopt(self, arrival: Arrival) -> None:
        """Learn the order of day and month from a row that has proved good."""
        self._orders = arrival.orders

    def lateness(self, key: str, row: Row) -> str:
        """Why `take` would refuse the row, if it would."""
        spec, cursor = self._spec, self.cursors.get(key)
        if cursor is None:
            return ""
        step = cursor.step_of(spec, row)
        if cursor.is_late(spec, row):
            return "it is late: its step has already passed"
        if cursor.doubted and not (row.long or spec.average) and step == cursor.step_of(spec, cursor.doubted):
            return "its step already has a row"
        return ""

    def set_clock(self, key: str, row: Row) -> Iterator[Series]:
        """Move the grid so that `row` falls in its next step. The step that was open is given out."""
        spec, cursor = self._spec, self.cursors[key]
        closed = cursor.close(spec)
        cursor.anchor(spec, row.position, row.offset)
        cursor.moments = np.full_like(cursor.moments, np.nan)
        return closed

    def drop_doubted(self, key: str) -> None:
        cursor = self.cursors[key]
        if cursor.doubted:
            self._warn(cursor.doubted.line, "skipped, because its time is far ahead of the rows around it")
        cursor.doubted = None

    def return_to_top(self) -> None:
        """The next line is the first of a file, so titles and units may come again."""
        self._splitter.count, self._splitter.head = 0, []

    def restart_numbering(self) -> None:
        self._splitter.count = 0

    @property
    def census(self) -> TagCensus:
        return self._reader.census

    def absent_tags(self) -> DataError | None:
        """What a file would be refused for, leaving out the tags that spoke before a restart."""
        spoke = np.isfinite([cursor.moments for cursor in self.cursors.values()]).any(axis=0)
        return self.census.absence(
            [*np.flatnonzero(spoke).tolist(), *self.pool.table[:, 1].astype(int).tolist()]
        )

    def finish(self) -> Iterator[Series]:
        """The steps that were waiting for a later line. Call it when no more will come."""
        done = []
        for key, cursor in list(self.cursors.items()):
            if cursor.doubted and self._is_far(cursor, cursor.doubted):
                self.drop_doubted(key)
            done += [self._confirm(key), self.cursors[key].close(self._spec)]
        return chain(*done)

    def _decoded(self, text: str | bytes) -> str:
        place = self.origin.at(self._splitter.count + 1)
        try:
            text = text if isinstance(text, str) else text.decode(self._spec.encoding or "utf-8")
            text.encode()  # It may have come from a reader that lets anything through.
            if len(text) <= limits.MAX_LINE_LENGTH:
                return re.sub("[\r\n]", " ", text.rstrip("\r\n").replace("\ufeff", ""))
            error = too_long(place)
        except UnicodeError:
            error = undecodable(place, self._spec.encoding)
        self._splitter.count += 1
        raise error

    def _batches(self, table: Table) -> list[Batch]:
        spec, reader = self._spec, self._reader
        reader.doubt, reader.untimed = None, []
        try:
            binding = reader.binding(table)
            if binding.tag is None and (len(table) or binding.columns):
                contents = Contents(self.origin.name, frozenset(binding.columns), binding.unread)
                if lacking := contents.lacking(spec):
                    raise contents.absence(lacking, HeaderError)
        except (HeaderError, UnrelatedTableError) as error:
            self._splitter.head = []
            raise HeaderError(error.message, error.hint) from None
        batches = reader.read(table)
        self.has_had_rows |= bool(len(table))
        if len(table) and self.census.is_waiting:
            with suppress(DataError):  # It is reported where the line is one of the spec's.
                self.census.note_time(self._moments(time_cells(table, binding.time), np.nan).positions[0])
        if reader.doubt:
            raise reader.doubt
        if reader.untimed:
            raise unreadable_time(spec, reader.untimed[0], np.array([True]), self.origin)
        return batches

    def _timed(self, batch: Batch, table: Table) -> Arrival:
        spec, line = self._spec, int(batch.lines[0])
        key = "" if batch.keys is None else batch.keys[0].as_py()
        cursor, readings = self.cursors.get(key), np.full(len(channels_of(spec)), np.nan)
        readings[batch.channels.ravel()] = batch.values[0]
        long = batch.channels.ndim == 2 or bool(self._reader.binding(table).clocks)
        tag = int(batch.channels.min()) if long else 0
        if spec.time is None:
            position = cursor.next_step * spec.step if cursor else 0.0
            return Arrival(key, Row(position, np.nan, readings, line, long), position, self._orders)
        moments = self._moments(batch.stamps, cursor.moments[tag] if cursor else np.nan)
        position = first_pass = float(moments.positions[0])
        before, now = utc_offsets(np.array([position - _LONGEST_CLOCK_CHANGE, position]), zone_of(spec))
        if now < before:
            first_pass = float(self._moments(batch.stamps, np.nan).positions[0])
        row = Row(position, float(moments.offsets[0]), readings, line, long, tag)
        return Arrival(key, row, first_pass, min(moments.orders, self._orders, key=len))

    def _moments(self, stamp: pd.Series, previous: float) -> Moments:
        group = np.zeros(1, dtype=np.int64)
        moments = read_moments(self._spec, stamp, self.origin, group, previous=previous, orders=self._orders)
        if np.isnan(moments.positions[0]):
            raise unreadable_time(self._spec, stamp, np.array([True]), self.origin)
        return moments

    def _is_for_series(self, arrival: Arrival) -> bool:
        """Its shared readings go to the pool. A weather mast's rows have no others."""
        spec, row, shared = self._spec, arrival.row, shared_channels(self._spec)
        if shared and not np.isnan(row.readings[shared]).all():
            self.pool.add(np.full(len(shared), row.position), np.array(shared), row.readings[shared])
            self.pool.forget(spec)
            if spec.series_column and not np.isfinite(np.delete(row.readings, shared)).any():
                return arrival.key in self.cursors
        if spec.series_column and not arrival.key:
            raise DataError(f"{self.origin.at(row.line)}: it does not name its series")
        return True

    def _is_far(self, cursor: LiveCursor, row: Row) -> bool:
        spec = self._spec
        return row.position - cursor.last_time(spec) > longest_gap(spec.step, dated=is_dated(spec))

    def _accept(self, key: str, row: Row) -> Iterator[Series]:
        spec, cursor = self._spec, self.cursors[key]
        if cursor.doubted and cursor.step_of(spec, row) < cursor.step_of(spec, cursor.doubted):
            self.drop_doubted(key)
        confirmed = self._confirm(key)
        cursor = self.cursors[key]
        jump = cursor.step_of(spec, row) - cursor.first_free_step(spec)
        if jump > trusted_jump(spec.step, spec.hold, dated=is_dated(spec)) or self._is_far(cursor, row):
            cursor.doubted = row
            return confirmed
        return chain(confirmed, cursor.place(self._spec, row))

    def _confirm(self, key: str) -> Iterator[Series]:
        cursor = self.cursors[key]
        row, cursor.doubted = cursor.doubted, None
        if row is None:
            return iter(())
        if not self._is_far(cursor, row):
            return cursor.place(self._spec, row)
        self._warn(row.line, "the gap before it is so long that a new series starts")
        fresh = self.cursors[key] = self.resumed(LiveCursor.at(self._spec, cursor.name, row))
        fresh.segment = cursor.segment + 1
        return chain(cursor.close(self._spec), fresh.place(self._spec, row))

    def _warn(self, line: int, text: str) -> None:
        self._warnings.append(f"{self.origin.at(line)}: {text}")


def _upgraded(spec: Spec, saved: Mapping[str, Any]) -> Mapping[str, Any]:
    """Formats 1 and 2 kept one decimal mark for the whole table."""
    dialect = saved.get("dialect")
    if not dialect or not dialect["separator"]:
        return saved
    names, parted = dialect["names"], dialect["parted"]
    fields = len(names) - (not names[-1]) + (parted is not None)
    layout = {
        "names": names,
        "separator": dialect["separator"],
        "units": [],
        "split_stamp": parted,
        "fewest_fields": fields,
    }
    marks = [DECIMAL.get(dialect["decimal"], 0)] * len(channels_of(spec))
    return {
        **saved,
        "layout": layout,
        "head": None if dialect["settled"] else [],
        "learned": {"marks": marks},
    }
