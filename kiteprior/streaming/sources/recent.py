"""The last rows that a query gave, by position, so that one that is inserted among them is still noticed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

_SPELLED: dict[str, Any] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "Decimal": Decimal,
}


class Found(NamedTuple):
    position: Any
    identity: int  # What tells it from the others of its position.
    cells: Mapping[str, Any]


class RecentRows:
    def __init__(self, size: int, saved: Iterable[Sequence[Any]] = ()) -> None:
        self._size = size
        # Identities of rows, in the database's own order of positions.
        self._groups: dict[Any, list[int]] = {
            _SPELLED[kind](position) if kind else position: list(sums) for kind, position, sums in saved
        }

    def to_json(self) -> list[Sequence[Any]]:
        return [
            (kind, str(position), sums)
            if (kind := type(position).__name__) in _SPELLED
            else ("", position, sums)
            for position, sums in self._groups.items()
        ]

    def __len__(self) -> int:
        return sum(map(len, self._groups.values()))

    @property
    def first(self) -> Any:
        return next(iter(self._groups), None)

    @property
    def last(self) -> Any:
        return next(reversed(self._groups), None)

    @property
    def tied_for_last(self) -> int:
        return len(self._groups.get(self.last, ()))

    def is_all(self, count: int, last: Any) -> bool:
        """Whether there is nothing new, if the database has so many rows from `first` on."""
        return (count, _comparable(last)) == (len(self), self.last)

    def news(self, rows: Sequence[Found], *, from_first: bool) -> list[Found]:
        """Of the rows that were read from `last` on, or from `first`, those that are new.

        A row that was only corrected is not: its step has been judged.
        """
        groups: dict[Any, list[Found]] = {}
        for row in rows:
            groups.setdefault(_comparable(row.position), []).append(row)
        fresh = []
        for position, group in groups.items():
            known = Counter(self._groups.get(position, ()))
            for row in group if len(group) > known.total() else ():
                known[row.identity] -= 1
                if known[row.identity] < 0:
                    fresh.append(row)
        if from_first:
            self._groups = {}
        self._groups |= {position: [row.identity for row in group] for position, group in groups.items()}
        self._forget_oldest()
        return fresh

    def _forget_oldest(self) -> None:
        spare = len(self) - self._size
        for position in list(self._groups):
            if (spare := spare - len(self._groups[position])) < 0:
                return
            del self._groups[position]


def _comparable(position: Any) -> Any:
    """Python takes both passes of the hour that occurs twice as equal, within one zone."""
    return position.astimezone(UTC) if isinstance(position, datetime) and position.tzinfo else position
