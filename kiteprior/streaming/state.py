"""The files that let a restarted `watch` carry on.

The state is a NumPy archive of plain arrays, one of them JSON. Writing it costs as much for one new row as
for a thousand, so in between the lines go to a log beside it, and a restart reads them again.
"""

import hashlib
import json
import uuid
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kiteprior.data.stream import StreamState
from kiteprior.errors import FolderError
from kiteprior.runs.migration import lasting_settings
from kiteprior.runs.run import Run
from kiteprior.serialising import from_plain, to_plain
from kiteprior.storage import atomic_file
from kiteprior.streaming.adoption import Legacy, adopted, legacy_of
from kiteprior.streaming.alignment import AlignmentState
from kiteprior.streaming.clock_history import ClockHistory
from kiteprior.streaming.log import Log, Logged
from kiteprior.streaming.migration import upgraded_index, upgraded_log
from kiteprior.streaming.snapshot import Snapshot

FORMAT_VERSION = 5
_AFRESH = "give --state another file to start afresh"
_LOG_SHARE = 1 / 16  # Of the archive's size. It bounds both the cost of saving and the time of a restart.
_SMALLEST_LOG = 1 << 16


@dataclass(frozen=True)
class _Index:
    """The archive's JSON."""

    format_version: int
    run: str  # A mark of the run that was watched with.
    legacy: Legacy | None
    stamp: str  # The log beside it counts only if it starts with this.
    stream: StreamState
    clocks: dict[str, ClockHistory]
    alignment: AlignmentState
    # The tracks, and the names of their arrays, which follow in this order.
    series: list[tuple[str, list[str]]]
    kept: list[tuple[int, list[str]]]


class StateFile:
    def __init__(self, path: Path, run: Run) -> None:
        self._path, self._run, self._legacy = path, run, legacy_of(run)
        self._log, self._stamp, self._size = Log(path.with_name(f"{path.name}.log")), "", 0
        settings = lasting_settings(run.config)
        learned = [run.state.to_json(), run.monitor.to_json(), settings, run.seed, run.without]
        texts = sorted(run.spec.sources.values())
        self._mark = hashlib.sha256(json.dumps([learned, texts], sort_keys=True).encode()).hexdigest()

    @property
    def has_log(self) -> bool:
        return self._log.size > 0

    @property
    def is_due(self) -> bool:
        """Whether to `save` before any more is logged."""
        return not self._stamp or self._log.size > max(_SMALLEST_LOG, _LOG_SHARE * self._size)

    def log(self, batch: Logged) -> None:
        self._log.add(self._stamp, batch)

    def mark_answered(self) -> None:
        self._log.mark_answered()

    def save(self, snapshot: Snapshot) -> None:
        stamp = uuid.uuid4().hex
        index = _Index(
            FORMAT_VERSION,
            self._mark,
            self._legacy,
            stamp,
            snapshot.stream,
            snapshot.clocks,
            snapshot.alignment,
            series=[(name, list(arrays)) for name, arrays in snapshot.tracks.items()],
            kept=[(number, list(arrays)) for number, arrays in snapshot.kept.items()],
        )
        members: dict[str, Any] = {
            f"{number}.{key}": array
            for number, arrays in enumerate([*snapshot.tracks.values(), *snapshot.kept.values()])
            for key, array in arrays.items()
        }
        with atomic_file(self._path) as draft, draft.open("wb") as file:
            np.savez(file, index=np.frombuffer(json.dumps(to_plain(index)).encode(), np.uint8), **members)
            self._size = file.tell()
        self._stamp = stamp
        self._log.clear()

    def load(self, warn: Callable[[str], None], *, adopt: bool = False) -> Snapshot | None:
        """None if nothing has been saved yet."""
        if not self._path.exists() or self._path.stat().st_size == 0:
            return None
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                index, log = self._read(json.loads(archive["index"].tobytes()))
                groups = (
                    {key: archive[f"{number}.{key}"] for key in keys}
                    for number, (_, keys) in enumerate([*index.series, *index.kept])
                )
                tracks = {name: next(groups) for name, _ in index.series}
                kept = {number: next(groups) for number, _ in index.kept}
        except (zipfile.BadZipFile, EOFError, LookupError, TypeError, ValueError, NotImplementedError):
            raise FolderError(f"{self._path} is damaged, or is not a state of `watch`", _AFRESH) from None
        saved = Snapshot(index.stream, index.clocks, index.alignment, tracks, kept, log)
        if index.run == self._mark:
            return saved
        another = f"{self._path} was saved while watching with another run"
        if not adopt:
            raise FolderError(another, f"add --adopt to carry on with this one, or {_AFRESH}")
        if not index.legacy:
            raise FolderError(
                f"{another}, by a release that did not record its variables",
                f"start `watch` once more with that run, or {_AFRESH}",
            )
        return adopted(saved, index.legacy, self._run, warn)

    def _read(self, plain: dict[str, Any]) -> tuple[_Index, list[Logged]]:
        if plain["format_version"] > FORMAT_VERSION:
            raise FolderError(f"{self._path} comes from a newer kiteprior", f"upgrade, or {_AFRESH}")
        is_old = plain["format_version"] < FORMAT_VERSION
        index = from_plain(_Index, upgraded_index(plain, self._run.spec) if is_old else plain)
        log = self._log.read(index.stamp)
        return index, upgraded_log(plain, log) if is_old else log
