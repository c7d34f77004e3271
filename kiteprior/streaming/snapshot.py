"""All that `watch` remembers, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from kiteprior.data.tables.message import Line

Arrays = dict[str, NDArray]


@dataclass(frozen=True)
class Logged:
    """A batch of lines that came after a snapshot."""

    lines: Sequence[Line]
    from_top: bool = False  # It starts at a file's first line.
    answered: bool = False  # All its records have been taken.


@dataclass(frozen=True)
class Snapshot:
    stream: dict[str, Any]
    tracks: dict[str, Arrays]  # By series.
    # Format 1 has none of these.
    timelines: dict[str, Any] = field(default_factory=dict)
    kept: dict[int, Arrays] = field(default_factory=dict)  # Tracks as they were, by bookmark.
    muster: dict[str, Any] = field(default_factory=dict)  # The rows that wait for their peers.
    log: Sequence[Logged] = ()
