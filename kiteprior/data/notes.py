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
class _Tally:
    what: str
    advice: str
    warning: bool
    count: int = 0
    places: list[str] = field(default_factory=list)


class Notebook:
    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str], _Tally] = {}
        self._remarks: list[Note] = []

    def keep(self, notes: Iterable[Note]) -> None:
        self._remarks += notes

    def remark(self, code: str, message: str, *, warning: bool = False, column: str = "") -> None:
        self._remarks.append(Note(code, message, warning=warning, column=column))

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

    def notes(self) -> tuple[Note, ...]:
        counted = [
            Note(code, _message(column, tally), tally.count, tally.warning, column)
            for (code, column), tally in self._tallies.items()
        ]
        return (*dict.fromkeys(self._remarks), *counted)


def _message(column: str, tally: _Tally) -> str:
    text = f"{tally.count:,} {tally.what.replace('(s)', '' if tally.count == 1 else 's', 1)}"
    if tally.places:
        rest = f"; and {len(tally.places) - 2} more" if len(tally.places) > 2 else ""
        text += f" ({'; '.join(tally.places[:2])}{rest})"
    return (f"{column}: " if column else "") + text + (f"; {tally.advice}" if tally.advice else "")
