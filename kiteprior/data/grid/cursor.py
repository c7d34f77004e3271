"""The step grid of one series, built as its rows arrive. It gives what `grid.put_on_grid` gives."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Any

import numpy as np

from kiteprior.data.clock import time_text
from kiteprior.data.grid.counters import Counter
from kiteprior.data.grid.gridding import calibrate, grid_start, nearest_steps
from kiteprior.data.readings.binding import channels_of
from kiteprior.data.readings.timing import is_dated, zone_of
from kiteprior.data.series import FloatArray, Series
from kiteprior.language.spec import Spec

_BLOCK_ROWS = 512  # A long gap is given out in pieces of this size.


@dataclass
class Row:
    """The readings of one step that have not been given out yet."""

    position: float
    offset: float
    readings: FloatArray
    line: int
    long: bool
    tag: int = 0  # In a long table, the first channel that the row is for.


@dataclass
class Cursor:
    name: str
    start: float
    latest: FloatArray  # Of each channel: its last reading,
    latest_step: FloatArray  # the step of that reading,
    previous: FloatArray  # and its value, after `hold`, in the last step given out.
    moments: FloatArray  # When each tag last spoke; it settles the hour that occurs twice.
    offsets: list[list[float]]
    next_step: int = 0
    segment: int = 1
    open: Row | None = None  # In a long table, the step that more tags may still add to.
    doubted: Row | None = None  # A row far ahead, which the next row must confirm.
    counters: dict[int, Counter] = field(default_factory=dict)  # By variable.

    @classmethod
    def begin(cls, spec: Spec, name: str, start: float) -> "Cursor":
        latest, latest_step, previous, moments = np.full((4, len(channels_of(spec))), np.nan)
        return cls(name, start, latest, latest_step, previous, moments, offsets=[])

    @classmethod
    def at(cls, spec: Spec, name: str, first: Row) -> "Cursor":
        return cls.begin(spec, name, grid_start(spec, first.position, first.offset))

    @property
    def series_name(self) -> str:
        return self.name if self.segment == 1 else f"{self.name} ({self.segment})"

    def step_of(self, spec: Spec, row: Row) -> int:
        return int(nearest_steps(np.array([row.position]), self.start, spec.step)[0])

    def first_free_step(self, spec: Spec) -> int:
        """The earliest step that a row can still go to."""
        return self.step_of(spec, self.open) if self.open else self.next_step

    def last_time(self, spec: Spec) -> float:
        """Of the last step that has had a row."""
        return self.start + (self.first_free_step(spec) - (not self.open)) * spec.step

    def time_text(self, spec: Spec, position: float) -> str:
        nothing = np.empty((0, 0))
        return time_text(self._series(spec, position, nothing, nothing, nothing), 0)

    def close(self, spec: Spec) -> Iterator[Series]:
        row, self.open = self.open, None
        return self.emit(spec, row, self.step_of(spec, row)) if row else iter(())

    def emit_blanks(self, spec: Spec, count: int) -> Iterator[Series]:
        """The open step, and what the next `count` would be if each had a row of blanks."""
        blank = Row(np.nan, np.nan, np.full_like(self.latest, np.nan), 0, long=False)
        blanks = (self.emit(spec, blank, self.next_step) for _ in range(count))
        return chain(self.close(spec), chain.from_iterable(blanks))

    def emit(self, spec: Spec, row: Row, step: int) -> Iterator[Series]:
        """Move past `step` at once, and give the steps up to it lazily, so that a gap takes no memory."""
        before = copy(self)
        if np.isfinite(row.offset) and (not self.offsets or self.offsets[-1][1] != row.offset):
            self.offsets = [*self.offsets, [self.start + (step - 0.5) * spec.step, row.offset]]
        present = np.isfinite(row.readings)
        if not row.long:
            present[len(spec.variables) :] = True  # A label left blank is unknown, not held.
        self.latest = np.where(present, row.readings, self.latest)
        self.latest_step = np.where(present, step, self.latest_step)
        self.previous = self._held(spec, np.array([step]))[0]
        self.next_step = step + 1
        return copy(self)._blocks(spec, before, self._count(spec, before))

    def _count(self, spec: Spec, before: "Cursor") -> dict[int, dict[int, float]]:
        """The increments of each counter, in those steps since `before` that can have a reading."""
        last, added = self.next_step - 1, {}
        for index, variable in enumerate(spec.variables):
            if variable.counter:
                # A state of format 1 kept only the last total.
                known = Counter(variable.wraps, float(before.previous[index]), before.next_step - 1)
                counter = self.counters.setdefault(index, known)
                steps = np.arange(before.next_step, min(last, before.next_step + spec.hold))
                totals = [*before._held(spec, steps)[:, index].tolist(), float(self.previous[index])]
                added[index] = {
                    step: counter.add(step, total)[0]
                    for step, total in zip([*steps.tolist(), last], totals, strict=True)
                    if np.isfinite(total)
                }
        return added

    def _held(self, spec: Spec, steps: np.ndarray) -> FloatArray:
        return np.where(steps[:, None] - self.latest_step <= spec.hold, self.latest, np.nan)

    def _blocks(self, spec: Spec, before: "Cursor", added: dict[int, dict[int, float]]) -> Iterator[Series]:
        count = len(spec.variables)
        for first in range(before.next_step, self.next_step, _BLOCK_ROWS):
            steps = np.arange(first, min(first + _BLOCK_ROWS, self.next_step))
            arrived = steps == self.next_step - 1
            held = np.where(arrived[:, None], self.previous, before._held(spec, steps))
            values = held[:, :count].copy()
            for index, increments in added.items():
                values[:, index] = [increments.get(step, np.nan) for step in steps.tolist()]
            calibrate(spec, values)
            observed = arrived | (steps < before.next_step + spec.hold)
            yield self._series(spec, self.start + first * spec.step, values, held[:, count:], observed)

    def _series(
        self, spec: Spec, start: float, values: FloatArray, labels: FloatArray, observed: np.ndarray
    ) -> Series:
        return Series(
            self.series_name,
            start,
            spec.step,
            values,
            labels,
            observed,
            is_dated(spec),
            zone_of(spec),
            utc_offsets=tuple((since, offset) for since, offset in self.offsets),
            numbered=spec.time is None,
            key=self.name,
        )


def to_plain(value: Any) -> Any:
    """A cursor as strict JSON holds it, with null for NaN."""
    if isinstance(value, Cursor | Row | Counter):
        return {part.name: to_plain(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, dict):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return [to_plain(number) for number in value.tolist()]
    return None if isinstance(value, float) and np.isnan(value) else value


def cursor_from_plain(document: dict[str, Any]) -> Cursor:
    values = dict(document)
    for key in ("latest", "latest_step", "previous", "moments"):
        values[key] = np.array(values[key], dtype=np.float64)
    for key in ("open", "doubted"):
        values[key] = values[key] and row_from_plain(**values[key])
    values["counters"] = {
        int(index): _counter_from_plain(**counter) for index, counter in values.get("counters", {}).items()
    }
    return Cursor(**values)


def _counter_from_plain(wraps: float | None, **rest: Any) -> Counter:
    numbers: dict[str, Any] = {name: np.nan if value is None else value for name, value in rest.items()}
    return Counter(wraps, **numbers)


def row_from_plain(offset: float | None, readings: list[float | None], **rest: Any) -> Row:
    return Row(
        offset=np.nan if offset is None else offset, readings=np.array(readings, dtype=np.float64), **rest
    )
