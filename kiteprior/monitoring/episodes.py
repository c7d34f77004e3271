"""Where runs of rows stand in relation to events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.stretches import leading, runs
from kiteprior.data.labels.episodes import episodes
from kiteprior.data.series import BoolArray, IntArray
from kiteprior.language.spec import Spec

CYCLES_PER_DAY = 1000  # Counted cycles have no days, so their rates are per thousand.


def steps_per_day(spec: Spec) -> float:
    return (CYCLES_PER_DAY if spec.counted else 86400) / spec.step


def first_true(intervals: IntArray, flags: BoolArray) -> IntArray:
    """The first true row of each interval, or its stop if it has none."""
    rows = np.append(np.flatnonzero(flags), len(flags))
    return np.minimum(rows[np.searchsorted(rows, intervals[:, 0])], intervals[:, 1])


def any_event(events: NDArray) -> NDArray:
    """From rows × events to rows: 1 if any holds, 0 if all are known not to, else NaN."""
    if events.ndim == 1:
        return events
    if events.shape[1] == 0:
        return np.full(len(events), np.nan)
    return np.where((events == 1).any(axis=1), 1.0, events.max(axis=1))


@dataclass(frozen=True, eq=False)
class Truth:
    """What the labels say about one stretch of rows."""

    during: BoolArray
    outside: BoolArray  # Known to have no event.
    due: BoolArray  # An event holds now or within the horizon.
    quiet: BoolArray  # Known to have no event, and none is due: an alarm here is false.
    events: IntArray  # Start and stop of each.
    approaches: IntArray  # The horizon before each, cut short by the event before it.
    horizon: int

    @classmethod
    def of(cls, events: NDArray, horizon: int) -> "Truth":
        state = any_event(events)
        during, outside = state == 1, state == 0
        intervals = episodes(state)
        starts, previous_stops = intervals[:, 0], np.append(0, intervals[:, 1])[:-1]
        approaches = np.column_stack([np.maximum(starts - horizon, previous_stops), starts])
        due = leading(during, horizon)
        return cls(during, outside, due, outside & ~due, intervals, approaches, horizon)

    def are_false(self, alarms: IntArray) -> BoolArray:
        """Each stands on quiet rows, and no event falls due within a horizon of them."""
        due = first_true(alarms, self.due)
        waited = np.diff(np.append(0, np.cumsum(self.quiet))[np.column_stack([alarms[:, 0], due])])[:, 0]
        return waited > np.where(due < alarms[:, 1], self.horizon, 0)

    def false_alarms(self, alarm: BoolArray) -> int:
        return int(self.are_false(runs(alarm)).sum())

    def timely(self, alarm: BoolArray) -> BoolArray:
        """Without the false alarms. One that would have stood anyway catches nothing."""
        alarms, timely = runs(alarm), alarm.copy()
        for start, stop in alarms[self.are_false(alarms)].tolist():
            timely[start:stop] = False
        return timely
