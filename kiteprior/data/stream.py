"""Lines of a table in, grid rows out, in constant memory and with the values that `load_dataset` gives.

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

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from kiteprior.data.clock import utc_offsets
from kiteprior.data.grid.cursor import Cursor, Row, cursor_from_plain, to_plain
from kiteprior.data.grid.gridding import grid_start
from kiteprior.data.limits import longest_gap, trusted_jump
from kiteprior.data.notes import Origin
from kiteprior.data.readings.binding import channels_of
from kiteprior.data.readings.census import TagCensus
from kiteprior.data.readings.lines import Dialect, HeaderError, Line, LineReader
from kiteprior.data.readings.timing import Moments, is_dated, read_moments, unreadable_time, zone_of
from kiteprior.data.series import Series
from kiteprior.data.spelling.dates import ORDERS
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec

__all__ = ["Arrival", "HeaderError", "LateRowError", "RowStream"]

FORMAT_VERSION = 2
_LONGEST_CLOCK_CHANGE = 2 * 3600.0


class LateRowError(DataError):
    """The row's step has already been given out."""


@dataclass(frozen=True)
class Arrival:
    """A line that has been read, and not yet put on the grid."""

    key: str
    row: Row
    first_pass: float  # The row's time if it is from before the clocks went back; mostly its own.
    line: Line
    orders: tuple[str, ...]


class RowStream:
    def __init__(self, spec: Spec, saved: Mapping[str, Any] | None = None, *, name: str = "input") -> None:
        """`saved` is from `to_json`. `name` stands in messages, and names the series if no column does."""
        if saved and saved.get("format_version") not in (1, FORMAT_VERSION):
            raise DataError(
                "the saved stream is from another release of kiteprior", "upgrade, or start afresh"
            )
        saved = saved or {}
        self._spec, self.origin = spec, Origin(name)
        self._reader = LineReader(spec, name, Dialect(**saved["dialect"]) if saved else None)
        self._orders = tuple(saved.get("orders", ORDERS))
        self.cursors = {key: cursor_from_plain(cursor) for key, cursor in saved.get("series", {}).items()}
        self._warned: set[str] = set()
        self._warnings: list[str] = []
        self.line_number = 0

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "dialect": asdict(self._reader.dialect),
            "orders": list(self._orders),
            "series": {key: to_plain(cursor) for key, cursor in self.cursors.items()},
        }

    def take_warnings(self) -> list[str]:
        """What was repaired since the last call."""
        warnings, self._warnings = self._warnings, []
        return warnings

    def push(self, text: str | bytes) -> Iterator[Series]:
        """The steps that this line completes. A line that raises a DataError changes nothing."""
        arrival = self.read(text)
        if arrival is None:
            return iter(())
        done = self.take(arrival.key, arrival.row)
        self.adopt(arrival)
        return done

    def read(self, text: str | bytes) -> Arrival | None:
        """The first part of `push`, for a caller that decides whether to `take` and `adopt` the row."""
        self.line_number += 1
        line = self._read(text)
        return self._timed(line, self.cursors.get(line.key)) if line else None

    def take(self, key: str, row: Row) -> Iterator[Series]:
        if reason := self.lateness(key, row):
            raise LateRowError(f"{self.origin.at(row.line)}: {reason}")
        if key not in self.cursors:
            self.cursors[key] = Cursor.at(self._spec, key or self.origin.name, row)
        done = self._accept(key, row)
        self.cursors[key].moments[row.tag] = row.position
        return done

    def adopt(self, arrival: Arrival) -> None:
        """Learn the table's spelling from a line that has proved good."""
        self._reader.dialect, self._orders = arrival.line.dialect, arrival.orders
        for name, cell in arrival.line.unreadable:
            if name not in self._warned:
                self._warned.add(name)
                self._warn(arrival.row.line, f"{name} is {cell[:60]!r}; such text is read as missing")

    def lateness(self, key: str, row: Row) -> str:
        """Why `take` would refuse the row, if it would."""
        spec, cursor = self._spec, self.cursors.get(key)
        if cursor is None:
            return ""
        step = cursor.step_of(spec, row)
        if step < cursor.first_free_step(spec):
            return "it is late: its step has already passed"
        if cursor.doubted and not row.long and step == cursor.step_of(spec, cursor.doubted):
            return "its step already has a row"
        return ""

    def set_clock(self, key: str, row: Row) -> Iterator[Series]:
        """Move the grid so that `row` falls in its next step. The step that was open is given out."""
        spec, cursor = self._spec, self.cursors[key]
        closed = cursor.close(spec)
        cursor.start = grid_start(spec, row.position, row.offset) - cursor.next_step * spec.step
        cursor.offsets, cursor.moments = [], np.full_like(cursor.moments, np.nan)
        return closed

    def drop_doubted(self, key: str) -> None:
        cursor = self.cursors[key]
        if cursor.doubted:
            self._warn(cursor.doubted.line, "skipped, because its time is far ahead of the rows around it")
        cursor.doubted = None

    def return_to_top(self) -> None:
        """The next line is the first of a file, so titles and units may come again."""
        self.line_number = 0
        self._reader.dialect = replace(self._reader.dialect, settled=False)

    @property
    def census(self) -> TagCensus:
        return self._reader.census

    def absent_tags(self) -> DataError | None:
        """What a file would be refused for, leaving out the tags that spoke before a restart."""
        spoke = np.isfinite([cursor.moments for cursor in self.cursors.values()]).any(axis=0)
        return self.census.absence([channels_of(self._spec)[at].column for at in np.flatnonzero(spoke)])

    def finish(self) -> Iterator[Series]:
        """The steps that were waiting for a later line. Call it when no more will come."""
        done = []
        for key, cursor in list(self.cursors.items()):
            if cursor.doubted and self._is_far(cursor, cursor.doubted):
                self.drop_doubted(key)
            done += [self._confirm(key), self.cursors[key].close(self._spec)]
        return chain(*done)

    def _read(self, text: str | bytes) -> Line | None:
        place = self.origin.at(self.line_number)
        try:
            return self._reader.read(text if isinstance(text, str) else text.decode(), self.line_number)
        except UnicodeDecodeError:
            raise DataError(f"{place}: it is not UTF-8 text") from None
        except HeaderError:
            raise
        except DataError as error:
            raise DataError(f"{place}: {error.message}", error.hint) from None

    def _timed(self, line: Line, cursor: Cursor | None) -> Arrival:
        spec, long, tag = self._spec, line.tag is not None, line.tag or 0
        if spec.time is None:
            position = cursor.next_step * spec.step if cursor else 0.0
            row = Row(position, np.nan, line.readings, self.line_number, long)
            return Arrival(line.key, row, position, line, self._orders)
        moments = self._moments(line, cursor.moments[tag] if cursor else np.nan)
        position = first_pass = float(moments.positions[0])
        if np.isnan(position):
            raise unreadable_time(spec, line.time, np.array([True]), self.origin)
        before, now = utc_offsets(np.array([position - _LONGEST_CLOCK_CHANGE, position]), zone_of(spec))
        if now < before:
            first_pass = float(self._moments(line, np.nan).positions[0])
        row = Row(position, float(moments.offsets[0]), line.readings, self.line_number, long, tag)
        return Arrival(line.key, row, first_pass, line, min(moments.orders, self._orders, key=len))

    def _moments(self, line: Line, previous: float) -> Moments:
        group = np.zeros(1, dtype=np.int64)
        return read_moments(self._spec, line.time, self.origin, group, previous=previous, orders=self._orders)

    def _is_far(self, cursor: Cursor, row: Row) -> bool:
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
        return chain(confirmed, self._place(cursor, row))

    def _confirm(self, key: str) -> Iterator[Series]:
        cursor = self.cursors[key]
        row, cursor.doubted = cursor.doubted, None
        if row is None:
            return iter(())
        if not self._is_far(cursor, row):
            return self._place(cursor, row)
        self._warn(row.line, "the gap before it is so long that a new series starts")
        fresh = self.cursors[key] = Cursor.at(self._spec, cursor.name, row)
        fresh.segment = cursor.segment + 1
        return chain(cursor.close(self._spec), self._place(fresh, row))

    def _place(self, cursor: Cursor, row: Row) -> Iterator[Series]:
        spec, step = self._spec, cursor.step_of(self._spec, row)
        if cursor.open and cursor.step_of(spec, cursor.open) == step:
            first = cursor.open.readings
            cursor.open.readings = np.where(np.isnan(first), row.readings, first)
            return iter(())
        closed = cursor.close(spec)
        if not row.long:
            return chain(closed, cursor.emit(spec, row, step))
        cursor.open = replace(row)  # Later tags add to the copy, and the caller's row stays as it came.
        return closed

    def _warn(self, line: int, text: str) -> None:
        self._warnings.append(f"{self.origin.at(line)}: {text}")
