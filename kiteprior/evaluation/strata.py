"""Which cells of a forecast surface each stratum scores, and which episode each row leads up to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kiteprior.data.labels.episodes import episode_starts
from kiteprior.data.series import BoolArray, IntArray, Span
from kiteprior.evaluation.ranking import Values
from kiteprior.learning.targets import targets

OVERALL = "overall"
STRATA = ("onset", "silent_onset", "ongoing")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What really happened after each row of some spans, laid end to end."""

    targets: Values  # Rows × horizons; NaN is censored.
    now: Values  # Whether the event holds at the row itself.
    silent: BoolArray  # The event is known not to hold now, and was not seen in the context.
    next_episode: IntArray  # The episode of the first event after the row in its span, or -1.
    episodes: int

    def select(self, rows: IntArray) -> "Outcomes":
        return Outcomes(
            self.targets[rows], self.now[rows], self.silent[rows], self.next_episode[rows], self.episodes
        )

    def stratum_target(self, stratum: str, target: Values) -> Values:
        """One horizon's targets, with NaN outside the stratum."""
        if stratum == OVERALL:
            return target
        # `ongoing` ranks rows whose event goes on against rows with none now and none ahead.
        kept = {"onset": self.now == 0, "silent_onset": self.silent, "ongoing": self.now == target}[stratum]
        return np.where(kept, target, np.nan)


def _next_episode(events: Values, first_number: int) -> IntArray:
    event_rows = np.flatnonzero(events == 1)
    numbers = first_number - 1 + np.cumsum(episode_starts(events))[event_rows]
    return np.append(numbers, -1)[event_rows.searchsorted(np.arange(len(events)), "right")]


def _silent(events: Values, span: Span, context: int) -> BoolArray:
    seen_before = np.concatenate([[0], np.cumsum(events == 1)])
    rows = np.arange(span.start, span.stop)
    in_context = seen_before[rows + 1] - seen_before[np.maximum(rows + 1 - context, 0)]
    return (in_context == 0) & (events[span.rows] == 0)


def outcomes(parts: Sequence[tuple[Values, Span]], horizon: int, context: int) -> Outcomes:
    """Each part is the event over a whole series, and the span of it to score."""
    rows = sum(len(span) for _, span in parts)
    cells = np.empty((rows, horizon), dtype=np.float32, order="F")
    now = np.empty(rows, dtype=np.float32)
    silent = np.empty(rows, dtype=bool)
    next_episode = np.empty(rows, dtype=np.int64)
    episodes = start = 0
    for events, span in parts:
        place, inside = slice(start, start + len(span)), events[span.rows]
        cells[place] = targets(inside, horizon)
        now[place] = inside
        silent[place] = _silent(events, span, context)
        next_episode[place] = _next_episode(inside, episodes)
        episodes += int(episode_starts(inside).sum())
        start = place.stop
    return Outcomes(cells, now, silent, next_episode, episodes)
