"""The files that let a restarted `watch` carry on.

The state is a NumPy archive of plain arrays, one of them JSON. Writing it costs as much for one new row as
for a thousand, so in between the lines go to a log beside it, and a restart reads them again.
"""

import hashlib
import json
import uuid
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kiteprior.data.tables.message import Line
from kiteprior.errors import FolderError
from kiteprior.runs.migration import lasting_settings
from kiteprior.runs.run import Run
from kiteprior.storage import atomic_file
from kiteprior.streaming.adoption import adopted, legacy_of
from kiteprior.streaming.log import Log, from_plain
from kiteprior.streaming.snapshot import Logged, Snapshot

FORMAT_VERSION = 5
_AFRESH = "give --state another file to start afresh"
_LOG_SHARE = 1 / 16  # Of the archive's size. It bounds both the cost of saving and the time of a restart.
_SMALLEST_LOG = 1 << 16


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
        index = {
            "format_version": FORMAT_VERSION,
            "run": self._mark,
            "legacy": self._legacy,
            "stamp": stamp,
            "stream": snapshot.stream,
            "series": [[name, list(arrays)] for name, arrays in snapshot.tracks.items()],
            "timelines": snapshot.timelines,
            "muster": snapshot.muster,
            "kept": [[number, list(arrays)] for number, arrays in snapshot.kept.items()],
        }
        members: dict[str, Any] = {
            f"{number}.{key}": array
            for number, arrays in enumerate([*snapshot.tracks.values(), *snapshot.kept.values()])
            for key, array in arrays.items()
        }
        with atomic_file(self._path) as draft, draft.open("wb") as file:
            np.savez(file, index=np.frombuffer(json.dumps(index).encode(), dtype=np.uint8), **members)
            self._size = file.tell()
        self._stamp = stamp
        self._log.clear()

    def load(self, warn: Callable[[str], None], *, adopt: bool = False) -> Snapshot | None:
        """None if nothing has been saved yet."""
        if not self._path.exists() or self._path.stat().st_size == 0:
            return None
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                index = json.loads(archive["index"].tobytes())
                self._check(index, adopt)
                groups = [
                    (name, {key: archive[f"{number}.{key}"] for key in keys})
                    for number, (name, keys) in enumerate([*index["series"], *index.get("kept", [])])
                ]
            tracks, kept = dict(groups[: len(index["series"])]), dict(groups[len(index["series"]) :])
            timelines, muster = index.get("timelines", {}), index.get("muster", {})
            saved = Snapshot(index["stream"], tracks, timelines, kept, muster, self._logged(index))
        except (zipfile.BadZipFile, EOFError, LookupError, TypeError, ValueError, NotImplementedError):
            raise FolderError(f"{self._path} is damaged, or is not a state of `watch`", _AFRESH) from None
        return saved if index["run"] == self._mark else adopted(saved, index["legacy"], self._run, warn)

    def _logged(self, index: dict[str, Any]) -> list[Logged]:
        log = self._log.read(index["stamp"]) if "stamp" in index else []
        if lines := index.get("unanswered"):  # Formats 2 and 3 had no log.
            log = [Logged(list(map(from_plain, lines)))]
        if index["format_version"] < 5:
            log = [replace(batch, lines=list(map(_unmarked, batch.lines))) for batch in log]
        return log

    def _check(self, index: dict[str, Any], adopt: bool) -> None:
        if index["format_version"] > FORMAT_VERSION:
            raise FolderError(f"{self._path} comes from a newer kiteprior", f"upgrade, or {_AFRESH}")
        if index["run"] == self._mark:
            return
        another = f"{self._path} was saved while watching with another run"
        if not adopt:
            raise FolderError(another, f"add --adopt to carry on with this one, or {_AFRESH}")
        if "legacy" not in index:
            raise FolderError(
                f"{another}, by a release that did not record its variables",
                f"start `watch` once more with that run, or {_AFRESH}",
            )


def _unmarked(line: Line) -> Line:
    """Up to format 4 a message was a line: a mark, and then its cells as text, in JSON."""
    return from_plain(json.loads(line[1:])) if isinstance(line, str) and line.startswith("\x1e{") else line
