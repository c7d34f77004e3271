"""The track of each series, and copies from the moments that a series may go back to."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import cast

from kiteprior.data.blocks import joined
from kiteprior.data.fleets import in_fleet, step_numbers
from kiteprior.data.series import Fleet, Series
from kiteprior.monitoring.state import Needs, Track
from kiteprior.streaming.alignment import Round
from kiteprior.streaming.judge import Judge, Record
from kiteprior.streaming.snapshot import Arrays, Snapshot
from kiteprior.streaming.timekeeper import Event, Keep, Resume


class Tracks:
    def __init__(self, needs: Needs, judge: Judge, saved: Snapshot) -> None:
        self._needs, self._judge = needs, judge
        self._tracks = {name: Track(needs, arrays) for name, arrays in saved.tracks.items()}
        self.kept = dict(saved.kept)

    def arrays(self) -> dict[str, Arrays]:
        return {name: track.arrays() for name, track in self._tracks.items()}

    def throwaway(self, name: str) -> Track:
        return Track(self._needs, self._arrays_of(name))

    def judged(self, events: Iterable[Event | Round]) -> Iterator[Record]:
        for are_rows, alike in groupby(events, lambda event: isinstance(event, Series)):
            if are_rows:
                blocks = cast(Iterator[Series], alike)
                yield from self._judge.records((self._of(rows.name), rows) for rows in blocks)
                continue
            for event in alike:
                match event:
                    case Keep(number, name):
                        self.kept[number] = self._arrays_of(name)
                    case Resume(number, name, instead_of):
                        self._tracks.pop(instead_of, None)
                        self._tracks[name] = Track(
                            self._needs, None if number is None else self.kept.pop(number)
                        )
                    case Round():
                        yield from self._together(event)

    def keep_only(self, numbers: set[int]) -> None:
        self.kept = {number: arrays for number, arrays in self.kept.items() if number in numbers}

    def _of(self, name: str) -> Track:
        if name not in self._tracks:
            self._tracks[name] = Track(self._needs)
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
        news = [
            (self._of(name), in_fleet(rows, fleet, place))
            for place, (name, rows) in enumerate(due.rows.items())
        ]
        steps = [step for rows in due.rows.values() for step in step_numbers(rows).tolist()]
        numbered = zip(steps, self._judge.records(news), strict=True)
        return [record for _, record in sorted(numbered, key=lambda pair: pair[0])]

    def _arrays_of(self, name: str) -> Arrays:
        return self._tracks[name].arrays() if name in self._tracks else {}
