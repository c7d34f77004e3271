"""The file that lets a restarted `watch` carry on: a NumPy archive of plain arrays, one of them JSON."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiteprior.errors import FolderError
from kiteprior.runs.migration import lasting_settings
from kiteprior.runs.run import Run
from kiteprior.storage import atomic_file

FORMAT_VERSION = 3
_AFRESH = "give --state another file to start afresh"

Arrays = dict[str, NDArray]


@dataclass(frozen=True)
class Snapshot:
    stream: dict[str, Any]
    tracks: dict[str, Arrays]  # By series.
    # Format 1 has none of these.
    timelines: dict[str, Any] = field(default_factory=dict)
    kept: dict[int, Arrays] = field(default_factory=dict)  # Tracks as they were, by bookmark.
    unanswered: Sequence[str | bytes] = ()  # Lines that were read after all the others here.
    muster: dict[str, Any] = field(default_factory=dict)  # The rows that wait for their peers.


class StateFile:
    def __init__(self, path: Path, run: Run) -> None:
        self._path = path
        settings = lasting_settings(run.config)
        learned = [run.state.to_json(), run.monitor.to_json(), settings, run.seed, run.without]
        texts = sorted(run.spec.sources.values())
        self._run = hashlib.sha256(json.dumps([learned, texts], sort_keys=True).encode()).hexdigest()

    def save(self, snapshot: Snapshot) -> None:
        index = {
            "format_version": FORMAT_VERSION,
            "run": self._run,
            "stream": snapshot.stream,
            "series": [[name, list(arrays)] for name, arrays in snapshot.tracks.items()],
            "timelines": snapshot.timelines,
            "muster": snapshot.muster,
            "kept": [[number, list(arrays)] for number, arrays in snapshot.kept.items()],
            # Latin-1 spells any bytes, and the list tells them from text.
            "unanswered": [
                line if isinstance(line, str) else [line.decode("latin-1")] for line in snapshot.unanswered
            ],
        }
        members: dict[str, Any] = {
            f"{number}.{key}": array
            for number, arrays in enumerate([*snapshot.tracks.values(), *snapshot.kept.values()])
            for key, array in arrays.items()
        }
        with atomic_file(self._path) as draft, draft.open("wb") as file:
            np.savez(file, index=np.frombuffer(json.dumps(index).encode(), dtype=np.uint8), **members)

    def load(self) -> Snapshot | None:
        """None if nothing has been saved yet."""
        if not self._path.exists() or self._path.stat().st_size == 0:
            return None
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                index = json.loads(archive["index"].tobytes())
                self._check(index)
                groups = [
                    (name, {key: archive[f"{number}.{key}"] for key in keys})
                    for number, (name, keys) in enumerate([*index["series"], *index.get("kept", [])])
                ]
                lines = [
                    line if isinstance(line, str) else line[0].encode("latin-1")
                    for line in index.get("unanswered", [])
                ]
                tracks, kept = dict(groups[: len(index["series"])]), dict(groups[len(index["series"]) :])
                timelines, muster = index.get("timelines", {}), index.get("muster", {})
                return Snapshot(index["stream"], tracks, timelines, kept, lines, muster)
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError, NotImplementedError):
            raise FolderError(f"{self._path} is damaged, or is not a state of `watch`", _AFRESH) from None

    def _check(self, index: dict[str, Any]) -> None:
        if index["format_version"] > FORMAT_VERSION:
            raise FolderError(f"{self._path} comes from a newer kiteprior", f"upgrade, or {_AFRESH}")
        if index["run"] != self._run:
            raise FolderError(f"{self._path} was saved while watching with another run", _AFRESH)
