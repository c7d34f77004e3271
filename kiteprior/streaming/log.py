"""The lines that have come since a state was last saved whole. Each entry is a line of JSON, appended."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kiteprior.streaming.snapshot import Logged

_ANSWERED = "answered"


def to_plain(lines: Sequence[str | bytes]) -> list[Any]:
    """Latin-1 spells any bytes, and the list tells them from text."""
    return [line if isinstance(line, str) else [line.decode("latin-1")] for line in lines]


def from_plain(plain: list[Any]) -> list[str | bytes]:
    return [line if isinstance(line, str) else line[0].encode("latin-1") for line in plain]


class Log:
    """Its first entry is the stamp of the snapshot that it follows. Beside any other, it is void."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = 0

    def read(self, stamp: str) -> list[Logged]:
        # What follows the last end of a line was cut off in the writing.
        *texts, _ = self._path.read_bytes().split(b"\n") if self._path.exists() else [b""]
        if texts[:1] != [json.dumps(stamp).encode()]:
            return []
        batches: list[Logged] = []
        for entry in map(json.loads, texts[1:]):
            if entry == _ANSWERED:
                batches[-1] = replace(batches[-1], answered=True)
            else:
                batches.append(Logged(from_plain(entry["lines"]), entry["from_top"]))
        return batches

    def add(self, stamp: str, batch: Logged) -> None:
        entry = {"lines": to_plain(batch.lines), "from_top": batch.from_top}
        self._append([entry] if self.size else [stamp, entry], sync=True)

    def mark_answered(self) -> None:
        """If a power cut takes this mark, records are only repeated."""
        self._append([_ANSWERED], sync=False)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
        self.size = 0

    def _append(self, entries: list[Any], *, sync: bool) -> None:
        with self._path.open("ab") as file:
            self.size += file.write("".join(json.dumps(entry) + "\n" for entry in entries).encode())
            if sync:
                file.flush()
                os.fsync(file.fileno())
