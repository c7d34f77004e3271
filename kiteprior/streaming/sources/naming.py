"""Finding a spec's column in a path: the levels of a topic, nested keys, or the folders of a server."""

from collections.abc import Iterable, Sequence

from kiteprior.data.names import name_key


class ColumnFinder:
    def __init__(self, columns: Iterable[str]) -> None:
        self._columns = dict.fromkeys(columns)
        self._by_key = {_key(column): column for column in self._columns}

    def at_end_of(self, path: Sequence[str]) -> str | None:
        """The column that the longest end of the path spells, as `Pump/Flow`, `Pump.Flow` or `Flow`."""
        if len(path) == 1 and path[0] in self._columns:
            return path[0]
        parts = ".".join(path).replace("/", ".").split(".")[-20:]
        for first in range(len(parts)):
            end = ".".join(parts[first:])
            # A plant may have both `t` and `T`.
            if column := end if end in self._columns else self._by_key.get(_key(end)):
                return column
        return None


def _key(name: str) -> str:
    return name_key(name.replace("/", "."))
