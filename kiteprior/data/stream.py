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
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np

from kiteprior.data.cursor import Cursor, Row, cursor_from_plain, to_plain
from kiteprior.data.dates import ORDERS
from kiteprior.data.grid import grid_start, nearest_steps
from kiteprior.data.limits import longest_gap
from kiteprior.data.lines import Dialect, HeaderError, Line, LineReader
from kiteprior.data.moments import is_dated, read_moments, unreadable_time
from kiteprior.data.notes import Origin
from kiteprior.data.series import Series
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec

__all__ = ["HeaderError", "LateRowError", "RowStream"]

FORMAT_VERSION = 2
_TRUSTED_JUMP = 1000  # Steps. One mistyped date would otherwise make every later row late.


class LateRowError(DataError):
    """The row's step has already been given out."""


class RowStream:
    def __init__(self, spec: Spec, saved: Mapping[str, Any] | None = None, *, name: str = "input") -> None:
        """`saved` is from `to_json`. `name` stands in messages, and names the series if no column does."""
        if saved and saved.get("format_version") not in (1, FORMAT_VERSION):
            raise DataError(
                "the saved stream is from another release of kiteprior", "upgrade, or start afresh"
            )
        saved = saved or {}
        self._spec, self._origin = spec, Origin(name)
        self._reader = LineReader(spec, name, Dialect(**saved["dialect"]) if saved else None)
        self._orders = tuple(saved.get("orders", ORDERS))
        self._cursors = {key: cursor_from_plain(cursor) for key, cursor in saved.get("series", {}).items()}
        self._warned: set[str] = set()
        self._warnings: list[str] = []
        self.line_number = 0

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "dialect": asdict(self._reader.dialect),
            "orders": list(self._orders),
            "series": {key: to_plain(cursor) for key, cursor in self._cursors.items()},
        }

    def take_warnings(self) -> list[str]:
        """What was repaired since the last call."""
        warnings, self._warnings = self._warnings, []
        return warnings

    def push(self, text: str | bytes) -> Iterator[Series]:
        """The steps that this line completes. A line that raises a DataError changes nothing."""
        self.line_number += 1
        line = self._read(text)
        if line is None:
            return iter(())
        cursor = self._cursors.get(line.key)
        row, orders = self._timed(line, cursor)
        if cursor is None:
            start = grid_start(self._spec, row.position, row.offset)
            cursor = self._cursors[line.key] = Cursor.begin(self._spec, line.key or self._origin.name, start)
        done = self._accept(line.key, row)
        self._cursors[line.key].moments[line.tag or 0] = row.position
        self._reader.dialect, self._orders = line.dialect, orders
        for name, cell in line.unreadable:
            if name not in self._warned:
                self._warned.add(name)
                self._warn(self.line_number, f"{name} is {cell[:60]!r}; such text is read as missing")
        return done

    def finish(self) -> Iterator[Series]:
        """The steps that were waiting for a later line. Call it when no more will come."""
        done = []
        for key, cursor in list(self._cursors.items()):
            if cursor.doubted and self._is_far(cursor, cursor.doubted):
                self._drop_doubted(cursor)
            done += [self._confirm(key), self._close(self._cursors[key])]
        return chain(*done)

    def _read(self, text: str | bytes) -> Line | None:
        place = self._origin.at(self.line_number)
        try:
            return self._reader.read(text if isinstance(text, str) else text.decode(), self.line_number)
        except UnicodeDecodeError:
            raise DataError(f"{place}: it is not UTF-8 text") from None
        except HeaderError:
            raise
        except DataError as error:
            raise DataError(f"{place}: {error.message}", error.hint) from None

    def _timed(self, line: Line, cursor: Cursor | None) -> tuple[Row, tuple[str, ...]]:
        spec, long = self._spec, line.tag is not None
        if spec.time is None:
            position = cursor.next_step * spec.step if cursor else 0.0
            return Row(position, np.nan, line.readings, self.line_number, long), self._orders
        previous = cursor.moments[line.tag or 0] if cursor else np.nan
        group = np.zeros(1, dtype=np.int64)
        moments = read_moments(spec, line.time, self._origin, group, previous=previous, orders=self._orders)
        if np.isnan(moments.positions[0]):
            raise unreadable_time(spec, line.time, np.array([True]), self._origin)
        row = Row(
            float(moments.positions[0]), float(moments.offsets[0]), line.readings, self.line_number, long
        )
        return row, min(moments.orders, self._orders, key=len)

    def _step(self, cursor: Cursor, row: Row) -> int:
        return int(nearest_steps(np.array([row.position]), cursor.start, self._spec.step)[0])

    def _is_far(self, cursor: Cursor, row: Row) -> bool:
        last = (
            cursor.open.position if cursor.open else cursor.start + (cursor.next_step - 1) * self._spec.step
        )
        return row.position - last > longest_gap(self._spec.step, dated=is_dated(self._spec))

    def _accept(self, key: str, row: Row) -> Iterator[Series]:
        cursor = self._cursors[key]
        step = self._step(cursor, row)
        if step < (self._step(cursor, cursor.open) if cursor.open else cursor.next_step):
            raise LateRowError(f"{self._origin.at(row.line)}: it is late: its step has already passed")
        confirmed: Iterator[Series] = iter(())
        if cursor.doubted and step < self._step(cursor, cursor.doubted):
            self._drop_doubted(cursor)
        elif cursor.doubted:
            if step == self._step(cursor, cursor.doubted) and not row.long:
                raise LateRowError(f"{self._origin.at(row.line)}: its step already has a row")
            confirmed = self._confirm(key)
            cursor = self._cursors[key]
        if self._step(cursor, row) - cursor.next_step > _TRUSTED_JUMP or self._is_far(cursor, row):
            cursor.doubted = row
            return confirmed
        return chain(confirmed, self._place(cursor, row))

    def _drop_doubted(self, cursor: Cursor) -> None:
        if cursor.doubted:
            self._warn(cursor.doubted.line, "skipped, because its time is far ahead of the rows around it")
        cursor.doubted = None

    def _confirm(self, key: str) -> Iterator[Series]:
        cursor = self._cursors[key]
        row, cursor.doubted = cursor.doubted, None
        if row is None:
            return iter(())
        if not self._is_far(cursor, row):
            return self._place(cursor, row)
        self._warn(row.line, "the gap before it is so long that a new series starts")
        fresh = Cursor.begin(self._spec, cursor.name, grid_start(self._spec, row.position, row.offset))
        fresh.segment = cursor.segment + 1
        self._cursors[key] = fresh
        return chain(self._close(cursor), self._place(fresh, row))

    def _place(self, cursor: Cursor, row: Row) -> Iterator[Series]:
        step = self._step(cursor, row)
        if cursor.open and self._step(cursor, cursor.open) == step:
            first = cursor.open.readings
            cursor.open.readings = np.where(np.isnan(first), row.readings, first)
            return iter(())
        closed = self._close(cursor)
        if not row.long:
            return chain(closed, cursor.emit(self._spec, row, step))
        cursor.open = row
        return closed

    def _close(self, cursor: Cursor) -> Iterator[Series]:
        row, cursor.open = cursor.open, None
        return cursor.emit(self._spec, row, self._step(cursor, row)) if row else iter(())

    def _warn(self, line: int, text: str) -> None:
        self._warnings.append(f"{self._origin.at(line)}: {text}")
