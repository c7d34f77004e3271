"""The track of each series, and copies from the moments that a series may go back to."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kiteprior.data.series import Series
from kiteprior.runs.run import Run
from kiteprior.streaming.schedule import Schedule
from kiteprior.streaming.state import Arrays, Snapshot
from kiteprior.streaming.timekeeper import Event, Keep, Resume
from kiteprior.streaming.track import Track

Record = dict[str, Any]
_BLOCK_ROWS = 128


class Tracks:
    def __init__(
        self, run: Run, schedule: Schedule | None, saved: Snapshot, *, details: bool = False
    ) -> None:
        self._track = partial(Track, run, schedule, details=details)
        self._tracks = {name: self._track(arrays) for name, arrays in saved.tracks.items()}
        self.kept = dict(saved.kept)

    def arrays(self) -> dict[str, Arrays]:
        return {name: track.arrays() for name, track in self._tracks.items()}

    def throwaway(self, name: str) -> Track:
        return self._track(self._copy(name))

    def judged(self, events: Iterable[Event]) -> Iterator[Record]:
        for event in _joined(events):
            match event:
                case Keep(number, name):
                    self.kept[number] = self._copy(name)
                case Resume(number, name, instead_of):
                    self._tracks.pop(instead_of, None)
                    arrays = None if number is None else self.kept.pop(number)
                    self._tracks[name] = self._track(arrays)
                case Series(name=name):
                    if name not in self._tracks:
                        self._tracks[name] = self._track()
                    yield from self._tracks[name].extend(event)

    def keep_only(self, numbers: set[int]) -> None:
        self.kept = {number: arrays for number, arrays in self.kept.items() if number in numbers}

    def _copy(self, name: str) -> Arrays:
        return deepcopy(self._tracks[name].arrays()) if name in self._tracks else {}


def _joined(events: Iterable[Event]) -> Iterator[Event]:
    """Neighbouring rows of one series as one block, which costs little more to compile than one row."""
    block: Event | None = None
    for event in events:
        if isinstance(block, Series) and isinstance(event, Series) and _can_join(block, event):
            values = np.concatenate([block.values, event.values])
            observed = np.concatenate([block.observed, event.observed])
            block = replace(event, start=block.start, values=values, observed=observed)
            continue
        if block is not None:
            yield block
        block = event
    if block is not None:
        yield block


def _can_join(block: Series, rows: Series) -> bool:
    follows = abs(rows.start - block.start - len(block) * block.step) < 1e-3 * block.step
    return block.name == rows.name and follows and len(block) < _BLOCK_ROWS
