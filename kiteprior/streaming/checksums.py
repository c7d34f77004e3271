"""Which rows a series has sent before, in bounded memory. It tells a resent row from a clock set back."""

import base64
import struct
import zlib
from typing import Any

import numpy as np

from kiteprior.data.series import FloatArray

Entry = bytes  # A row's time, and a checksum of its readings.
_ENTRY = struct.Struct("<dI")
_PACKED = np.dtype([("position", "<f8"), ("checksum", "<u4")])
_SIZE = 1024


def entry_of(position: float, tag: int, readings: FloatArray) -> Entry:
    # NaN has several spellings in memory, and so has zero.
    plain = np.where(np.isfinite(readings), readings, np.inf) + 0.0
    return _ENTRY.pack(position, zlib.crc32(plain.astype("<f8", copy=False).tobytes(), tag))


class RowChecksums:
    """All recent rows, an even sample of the older ones, and those whose time is still to come.

    Entries lie end to end, oldest first. As objects they would take fifteen times the room.
    """

    def __init__(self, saved: dict[str, Any] | None = None) -> None:
        saved = saved or {}
        self._recent, self._sample, self._ahead = (
            bytearray(base64.b64decode(saved.get(name, ""))) for name in ("recent", "sample", "ahead")
        )
        self._spacing, self._aged = int(saved.get("spacing", 1)), int(saved.get("aged", 0))
        self._horizon: float | None = saved.get("horizon")  # Every row after this time is remembered.

    def to_json(self) -> dict[str, Any]:
        parts = {"recent": self._recent, "sample": self._sample, "ahead": self._ahead}
        return {"spacing": self._spacing, "aged": self._aged, "horizon": self._horizon} | {
            name: base64.b64encode(part).decode() for name, part in parts.items()
        }

    def __contains__(self, entry: Entry) -> bool:
        return entry in self._recent or entry in self._sample or entry in self._ahead

    def add(self, entry: Entry) -> None:
        if entry not in self._recent:
            self._recent += entry
        if not _is_overfull(self._recent):
            return
        oldest = _pop_first(self._recent)
        position = _ENTRY.unpack(oldest)[0]
        if position > _ENTRY.unpack(entry)[0]:  # Forgotten, it would pass for news when a file is read again.
            self._ahead += oldest
            if _is_overfull(self._ahead):
                _pop_first(self._ahead)
            return
        self._horizon = position if self._horizon is None else max(self._horizon, position)
        if self._aged % self._spacing == 0:
            self._sample += oldest
        self._aged += 1
        if _is_overfull(self._sample):
            self._sample = bytearray(np.frombuffer(self._sample, _PACKED)[::2].tobytes())
            self._spacing *= 2

    def is_complete_at(self, position: float) -> bool:
        return self._horizon is None or position > self._horizon

    def times_between(self, first: float, last: float) -> int:
        times = np.frombuffer(self._recent + self._sample + self._ahead, _PACKED)["position"]
        return len(np.unique(times[(first <= times) & (times <= last)]))


def _is_overfull(entries: bytearray) -> bool:
    return len(entries) > _SIZE * _ENTRY.size


def _pop_first(entries: bytearray) -> Entry:
    first = bytes(entries[: _ENTRY.size])
    del entries[: _ENTRY.size]
    return first
