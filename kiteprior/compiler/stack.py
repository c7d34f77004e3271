"""Short stretches of many series, laid end to end. numpy takes little longer over them all than over one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kiteprior.data.series import Carried, IntArray, Series


@dataclass(frozen=True, eq=False)
class Stack(Series):
    """No row reads another part's. Only the parts have times, names and peers."""

    parts: tuple[Series, ...] = ()


def stacked(parts: Sequence[Series]) -> Stack:
    """What the parts carry must cover all their rows."""
    values, labels, observed = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "labels", "observed")
    )
    calls = parts[0].carried.tables
    tables = {call: np.concatenate([part.carried.tables[call] for part in parts]) for call in calls}
    stack = Stack("", np.nan, parts[0].step, values, labels, observed, parts=tuple(parts))
    return replace(stack, carried=Carried(tables))


def parts_of(series: Series) -> Iterator[tuple[Series, slice]]:
    """Each with its rows. A plain series is its own one part."""
    start = 0
    for part in series.parts if isinstance(series, Stack) else (series,):
        yield part, slice(start, start := start + len(part))


def ages(series: Series) -> IntArray:
    """How many rows of its own part come before each row."""
    lengths = np.array([len(part) for part, _ in parts_of(series)])
    return np.arange(len(series)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
