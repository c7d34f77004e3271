"""The two ways to divide data in three: along time, and by whole series."""

from collections.abc import Sequence

import numpy as np

from kiteprior.data.clock import FIRST_MONDAY, positions, wall_clock
from kiteprior.data.labels.episodes import episode_starts
from kiteprior.data.series import BoolArray, Dataset, FloatArray, Span
from kiteprior.errors import ConfigError

Parts = tuple[tuple[Span, ...], tuple[Span, ...], tuple[Span, ...]]


def onsets(events: np.ndarray) -> BoolArray:
    """Rows × events: where an event starts."""
    return np.array([episode_starts(holds) for holds in events.T], dtype=bool).reshape(events.T.shape).T


def whole(dataset: Dataset, chosen: Sequence[int]) -> tuple[Span, ...]:
    return tuple(Span(index, 0, len(dataset.series[index])) for index in sorted(chosen))


def by_series(
    dataset: Dataset, events: Sequence[np.ndarray], chosen: Sequence[int], shares: Sequence[float]
) -> Parts:
    """Series with events and series without are each dealt out in order, so every part gets both."""
    eventful = [index for index in chosen if (events[index] == 1).any()]
    parts: tuple[list[int], ...] = ([], [], [])
    for group in (eventful, sorted(set(chosen) - set(eventful))):
        count = len(group)
        test = min(max(round(count * (1 - shares[1])), shares[1] < 1), max(count - 2, 0))
        validation = min(max(round(count * (shares[1] - shares[0])), 1), max(count - test - 1, 0))
        if group is not eventful and len(chosen) >= 3:  # Too few series have events to fill every part.
            validation = validation or int(not parts[1] and count > 0)
            test = test or int(not parts[2] and count > validation and shares[1] < 1)
        cuts = (0, count - validation - test, count - test, count)
        for part, start, stop in zip(parts, cuts, cuts[1:], strict=False):
            part += group[start:stop]
    return whole(dataset, parts[0]), whole(dataset, parts[1]), whole(dataset, parts[2])


class TimeAxis:
    """The rows of several series on one axis: time if they have dates, else the share of each series.

    Assets that ran side by side are thus cut at the same moment, and none trains on another's test period.
    """

    def __init__(self, dataset: Dataset, chosen: Sequence[int], horizon: int, gap: int | None) -> None:
        self._series = {index: dataset.series[index] for index in chosen}
        self.dated = all(series.dated for series in self._series.values())
        self._axes = {
            index: positions(series) if self.dated else np.arange(len(series)) / len(series)
            for index, series in self._series.items()
        }
        self._filled = np.sort(
            np.concatenate([axis[self._series[index].observed] for index, axis in self._axes.items()])
        )
        longest = max(map(len, self._series.values()))
        self._gap = min(horizon, longest // 20) if gap is None else gap

    def at_share(self, share: float) -> float:
        row = int(share * len(self._filled) + 1e-9)
        return float(self._filled[row]) if row < len(self._filled) else np.inf

    def at_dates(self, local_times: Sequence[float]) -> list[float]:
        if not self.dated:
            raise ConfigError("--split gives dates, but the data has none", "give shares, such as 60/20/20")
        clocks = {index: wall_clock(series) + FIRST_MONDAY for index, series in self._series.items()}
        return [
            min(float(axis[clocks[index] >= local].min(initial=np.inf)) for index, axis in self._axes.items())
            for local in local_times
        ]

    def cut(self, validation: float, test: float) -> Parts:
        """The gap is taken from the start of the later part."""
        parts: tuple[list[Span], ...] = ([], [], [])
        for index, axis in self._axes.items():
            cuts = [0, *np.searchsorted(axis, [validation, test]).tolist(), len(axis)]
            for part, start, stop in zip(parts, cuts, cuts[1:], strict=False):
                if (start := start + (self._gap if start else 0)) < stop:
                    part.append(Span(index, start, stop))
        return tuple(parts[0]), tuple(parts[1]), tuple(parts[2])

    def best_cuts(self, events: Sequence[np.ndarray], usual: Sequence[float]) -> tuple[float, float]:
        """The cuts nearest the usual shares at which most events start in training, validation and test."""
        shares = np.arange(20, 97) / 100
        cuts = np.array([self.at_share(share) for share in shares])
        first, second = np.meshgrid(np.arange(len(shares)), np.arange(len(shares)), indexing="ij")
        allowed = (shares[first] <= 0.8) & (second >= first + 8)
        merit = np.where(
            allowed, -np.abs(shares[first] - usual[0]) - np.abs(shares[second] - usual[1]), -np.inf
        )
        for starts, leads in self._event_starts(events):
            before = np.searchsorted(starts, cuts)
            # An event counts for a later part only if the gap leaves a row there from which to foresee it.
            too_early = np.searchsorted(leads, cuts)
            merit += 1000 * (before[first] > 0) + 30 * (before[second] > too_early[first])
            merit += 10 * (too_early[second] < len(starts))
        best = np.unravel_index(np.argmax(merit), merit.shape)
        return float(cuts[best[0]]), float(cuts[best[1]])

    def _event_starts(self, events: Sequence[np.ndarray]) -> list[tuple[FloatArray, FloatArray]]:
        """For each event, in order: where it starts, and the latest cut that leaves each start usable."""
        started = {index: onsets(events[index]) for index in self._axes}
        found = []
        for event in range(next(iter(started.values())).shape[1]):
            rows = {index: np.flatnonzero(own[:, event]) for index, own in started.items()}
            starts = [self._axes[index][own] for index, own in rows.items()]
            leads = [self._axes[index][np.maximum(own - self._gap - 1, 0)] for index, own in rows.items()]
            found.append((np.sort(np.concatenate(starts)), np.sort(np.concatenate(leads))))
        return found
