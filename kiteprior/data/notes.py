"""Collecting what was counted or repaired while reading, as one note for each kind and column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from kiteprior.data.series import IntArray, Note

_SHOWN = 5


def listing(items: Sequence[str], shown: int = _SHOWN) -> str:
    rest = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + rest


def quoted(texts: Iterable[object]) -> str:
    return listing([repr(str(text)[:60]) for text in texts])


@dataclass(frozen=True)
class Origin:
    """A table, as messages name it. Text files have lines; other tables have rows."""

    name: str
    unit: str = "line"

    def at(self, number: int) -> str:
        return f"{self.name} {self.unit} {number}"

    def among(self, numbers: IntArray) -> str:
        runs = np.split(ordered := np.unique(numbers), np.flatnonzero(np.diff(ordered) > 1)[:_SHOWN] + 1)
        texts = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_SHOWN]]
        plural = "s" if len(ordered) > 1 else ""
        return f"{self.name} {self.unit}{plural} {', '.join(texts)}{', …' if len(runs) > _SHOWN else ''}"


@dataclass
class _Spots:
    """Lines of one table, and some of the cells on them."""

    lines: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    cells: list[str] = field(default_factory=list)

    def add(self, lines: IntArray, cells: Iterable[str]) -> None:
        if np.count_nonzero(np.diff(self.lines) > 1) <= _SHOWN:  # Any more would not be shown.
            self.lines = np.append(self.lines, lines)
        self.cells = list(dict.fromkeys([*self.cells, *cells]))[:3]

    def text(self, origin: Origin) -> str:
        return (f"{quoted(self.cells)} at " if self.cells else "") + origin.among(self.lines)


@dataclass
class _Tally:
    what: str
    advice: str
    warning: bool
    count: int = 0
    places: list[str] = field(default_factory=list)
    spots: dict[Origin, _Spots] = field(default_factory=dict)


class Notebook:
    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str], _Tally] = {}
        self._remarks: dict[Note, None] = {}

    def remark(self, code: str, message: str, *, warning: bool = False, column: str = "") -> None:
        self._remarks[Note(code, message, warning=warning, column=column)] = None

    def count(
        self,
        code: str,
        what: str,
        count: int,
        place: str = "",
        *,
        column: str = "",
        advice: str = "",
        warning: bool = False,
    ) -> None:
        """Add to a tally. In `what`, "(s)" follows a noun that takes the plural of the total."""
        if count:
            tally = self._tallies.setdefault((code, column), _Tally(what, advice, warning))
            tally.count += int(count)
            tally.places += [place] if place else []

    def count_once(
        self, code: str, what: str, place: str, *, column: str, advice: str, warning: bool
    ) -> None:
        """Count a place, however often it is reported."""
        if (code, column) not in self._tallies or place not in self._tallies[code, column].places:
            self.count(code, what, 1, place, column=column, advice=advice, warning=warning)

    def mark(
        self,
        code: str,
        what: str,
        origin: Origin,
        lines: IntArray,
        cells: Iterable[str] = (),
        *,
        column: str = "",
        advice: str = "",
        warning: bool = True,
    ) -> None:
        """Count lines of a table. Its blocks add up to one place."""
        if len(lines):
            self.count(code, what, len(lines), column=column, advice=advice, warning=warning)
            self._tallies[code, column].spots.setdefault(origin, _Spots()).add(lines, cells)

    def absorb(self, other: "Notebook") -> None:
        self._remarks |= other._remarks
        for key, tally in other._tallies.items():
            if (own := self._tallies.setdefault(key, tally)) is not tally:
                own.count += tally.count
                own.places += tally.places
                own.spots |= tally.spots

    def notes(self) -> tuple[Note, ...]:
        counted = [
            Note(code, _message(column, tally), tally.count, tally.warning, column)
            for (code, column), tally in self._tallies.items()
        ]
        return (*self._remarks, *counted)

    def clear(self) -> None:
        self._tallies, self._remarks = {}, {}


def _message(column: str, tally: _Tally) -> str:
    text = f"{tally.count:,} {tally.what.replace('(s)', '' if tally.count == 1 else 's', 1)}"
    if places := [*tally.places, *(spots.text(origin) for origin, spots in tally.spots.items())]:
        rest = f"; and {len(places) - 2} more" if len(places) > 2 else ""
        text += f" ({'; '.join(places[:2])}{rest})"
    return (f"{column}: " if column else "") + text + (f"; {tally.advice}" if tally.advice else "")
