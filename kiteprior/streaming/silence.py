"""Saying that a live feed has fallen silent, and writing the lines that its rows would have had."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass

from kiteprior.compiler.wording import duration
from kiteprior.data.grid.cursor import Cursor
from kiteprior.data.limits import patience
from kiteprior.errors import ConfigError
from kiteprior.language.spec import Spec
from kiteprior.language.units import UnitError, parse_unit
from kiteprior.streaming.track import Track
from kiteprior.streaming.tracks import Record, Tracks

_SHORTEST_DEFAULT = 5.0
_TIME = parse_unit("s").dimension


def silence_limit(spec: Spec, silence: float | str | bool | None) -> float | None:
    """In seconds. True asks for the default, which counted cycles do not have."""
    if silence is None or silence is False:
        return None
    if silence is True:
        return None if spec.counted else max(patience(spec.hold) * spec.step, _SHORTEST_DEFAULT)
    seconds = _seconds(silence) if isinstance(silence, str) else float(silence)
    if not 0 < seconds < math.inf:
        raise ConfigError(
            f"the silence {silence!r} is not a length of time above zero",
            "give seconds, or a number and a unit, as in 90, 30s or '10 min'",
        )
    return seconds


def _seconds(text: str) -> float:
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([A-Za-z]*)\s*", text)
    try:
        unit = parse_unit(found[2] or "s") if found else None
    except UnitError:
        return math.nan
    return float(found[1]) * unit.scale if found and unit and unit.dimension == _TIME else math.nan


@dataclass
class _StandIn:
    """Copies to run on blanks, so that the real rows can still be judged if they come late."""

    cursor: Cursor
    track: Track
    steps: int = 0


class Silence:
    def __init__(
        self,
        spec: Spec,
        limit: float,
        cursors: Mapping[str, Cursor],
        tracks: Tracks,
        source: str,
        warn: Callable[[str], None],
    ) -> None:
        self._spec, self._limit, self._cursors, self._tracks = spec, limit, cursors, tracks
        self._source, self._warn = source, warn
        self._now = 0.0
        self._heard: dict[str, float] = {}  # When each series last spoke; until then, the start.
        self._stand_ins: dict[str, _StandIn] = {}
        self._never_spoke = False

    def wait(self, seconds: float) -> None:
        self._now += seconds

    def hear(self, key: str) -> None:
        if self._stand_ins.pop(key, None) or self._never_spoke:
            self._warn(f"{self._subject(key)} is back, after {_rounded(self._quiet_for(key))} of silence")
        self._heard[key], self._never_spoke = self._now, False

    def newly_silent(self) -> list[str]:
        """The names of the series that `records` is about to stand in for."""
        return [
            cursor.series_name
            for key, cursor in self._cursors.items()
            if key not in self._stand_ins and self._quiet_for(key) >= self._limit
        ]

    def records(self) -> Iterator[Record]:
        """A line for each step that has become overdue."""
        if not self._cursors and not self._never_spoke and self._now >= self._limit:
            self._never_spoke = True
            self._warn(f"{self._source} has sent no usable row in {_rounded(self._now)}: nothing is watched")
        for key in self._cursors:
            if (quiet := self._quiet_for(key)) >= self._limit:
                each = self._limit if self._spec.counted else min(self._limit, self._spec.step)
                yield from self._blanks(self._stand_ins.get(key) or self._stand_in(key), int(quiet / each))

    def _stand_in(self, key: str) -> _StandIn:
        cursor = self._cursors[key]
        self._warn(
            f"{self._subject(key)} is silent: no usable row for {_rounded(self._quiet_for(key))}, "
            f"since that of {cursor.time_text(self._spec, cursor.last_time(self._spec))}"
        )
        self._stand_ins[key] = _StandIn(deepcopy(cursor), self._tracks.throwaway(cursor.series_name))
        return self._stand_ins[key]

    def _blanks(self, stand_in: _StandIn, due: int) -> Iterator[Record]:
        if due > stand_in.steps:
            for rows in stand_in.cursor.emit_blanks(self._spec, due - stand_in.steps):
                yield from stand_in.track.extend(rows)
            stand_in.steps = due

    def _quiet_for(self, key: str) -> float:
        return self._now - self._heard.get(key, 0.0)

    def _subject(self, key: str) -> str:
        return f"the series {key!r} of {self._source}" if key else self._source


def _rounded(seconds: float) -> str:
    unit = 3600 if seconds >= 36_000 else 60 if seconds >= 600 else 1
    return duration(round(seconds / unit) * unit or round(seconds, 2))
