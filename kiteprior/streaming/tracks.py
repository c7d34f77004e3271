"""The track of each series, and copies from the moments that a series may go back to."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from kiteprior.data.fleets import first_step
from kiteprior.data.series import Fleet, Series
from kiteprior.runs.run import Run
from kiteprior.streaming.blocks import BLOCK_ROWS, follows, joined
from kiteprior.streaming.muster import Round
from kiteprior.streaming.schedule import Schedule
from kiteprior.streaming.snapshot import Arrays, Snapshot
from kiteprior.streaming.timekeeper import Event, Keep, Resume
from kiteprior.streaming.track import Needs, Track

Record = dict[str, Any]


class Tracks:
    def __init__(
        self,
        run: Run,
        schedule: Schedule | None,
        saved: Snapshot,
        *,
        details: bool = False,
        readings: bool = False,
    ) -> None:
        self._track = partial(Track, run, Needs.of(run), schedule, details=details, readings=readings)
        self._tracks = {name: self._track(arrays) for name, arrays in saved.tracks.items()}
        self.kept = dict(saved.kept)

    def arrays(self) -> dict[str, Arrays]:
        return {name: track.arrays() for name, track in self._tracks.items()}

    def throwaway(self, name: str) -> Track:
        return self._track(self._copy(name))

    def judged(self, events: Iterable[Event | Round]) -> Iterator[Record]:
        for event in _joined(events):
            match event:
                case Keep(number, name):
                    self.kept[number] = self._copy(name)
                case Resume(number, name, instead_of):
                    self._tracks.pop(instead_of, None)
                    arrays = None if number is None else self.kept.pop(number)
                    self._tracks[name] = self._track(arrays)
                case Series(name=name):
                    yield from self._of(name).extend(event)
                case Round():
                    yield from self._together(event)

    def keep_only(self, numbers: set[int]) -> None:
        self.kept = {number: arrays for number, arrays in self.kept.items() if number in numbers}

    def _of(self, name: str) -> Track:
        if name not in self._tracks:
            self._tracks[name] = self._track()
        return self._tracks[name]

    def _together(self, due: Round) -> list[Record]:
        """In order of time."""
        shown: dict[str, Series | None] = dict(due.rows)
        for name, rows in due.previews.items():
            shown[name] = joined(due.rows[name], rows) if name in due.rows else rows
        earliest = min(rows.start - rows.step for rows in due.rows.values())
        for name, track in self._tracks.items():
            if track.end > earliest:  # It has been judged on some of these steps already.
                shown.setdefault(name, None)
        fleet = Fleet(tuple(self._of(name).as_member(rows) for name, rows in shown.items()))
        numbered = [
            pair
            for place, (name, rows) in enumerate(due.rows.items())
            for pair in enumerate(self._tracks[name].extend(rows, fleet, place), first_step(rows))
        ]
        return [record for _, record in sorted(numbered, key=lambda pair: pair[0])]

    def _copy(self, name: str) -> Arrays:
        return deepcopy(self._tracks[name].arrays()) if name in self._tracks else {}


def _joined(events: Iterable[Event | Round]) -> Iterator[Event | Round]:
    """Neighbouring rows of one series as one block."""
    block: Series | None = None
    for event in events:
        if block and isinstance(event, Series) and follows(block, event) and len(block) < BLOCK_ROWS:
            block = joined(block, event)
            continue
        if block:
            yield block
        block = event if isinstance(event, Series) else None
        if block is None:
            yield event
    if block:
        yield block
