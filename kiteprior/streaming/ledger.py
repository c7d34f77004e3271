"""Which rows a series has sent before, in bounded memory. It tells a resent row from a clock set back."""

import base64
import zlib
from typing import Any

import numpy as np

from kiteprior.data.series import FloatArray

Entry = tuple[float, int]  # A row's time, and a checksum of its readings.
_PACKED = np.dtype([("position", "<f8"), ("checksum", "<u4")])
_SIZE = 1024


def entry_of(position: float, tag: int, readings: FloatArray) -> Entry:
    # NaN has several spellings in memory, and so has zero.
    plain = np.where(np.isfinite(readings), readings, np.inf) + 0.0
    return position, zlib.crc32(plain.astype("<f8").tobytes(), tag)


class Ledger:
    """All recent rows, an even sample of the older ones, and those whose time is still to come."""

    def __init__(self, saved: dict[str, Any] | None = None) -> None:
        saved = saved or {}
        self._recent, self._sample, self._ahead = (
            dict.fromkeys(np.frombuffer(base64.b64decode(saved.get(name, "")), _PACKED).tolist())
            for name in ("recent", "sample", "ahead")
        )
        self._spacing, self._aged = int(saved.get("spacing", 1)), int(saved.get("aged", 0))
        self._horizon: float | None = saved.get("horizon")  # Every row after this time is remembered.

    def to_json(self) -> dict[str, Any]:
        parts = {"recent": self._recent, "sample": self._sample, "ahead": self._ahead}
        packed = {name: base64.b64encode(np.array(list(part), _PACKED).data) for name, part in parts.items()}
        return {"spacing": self._spacing, "aged": self._aged, "horizon": self._horizon} | {
            name: text.decode() for name, text in packed.items()
        }

    def __contains__(self, entry: Entry) -> bool:
        return entry in self._recent or entry in self._sample or entry in self._ahead

    def add(self, entry: Entry) -> None:
        self._recent[entry] = None
        if len(self._recent) <= _SIZE:
            return
        oldest = _pop_first(self._recent)
        if oldest[0] > entry[0]:  # Forgotten, it would pass for news when a file is read again.
            self._ahead[oldest] = None
            if len(self._ahead) > _SIZE:
                _pop_first(self._ahead)
            return
        self._horizon = oldest[0] if self._horizon is None else max(self._horizon, oldest[0])
        if self._aged % self._spacing == 0:
            self._sample[oldest] = None
        self._aged += 1
        if len(self._sample) > _SIZE:
            self._sample, self._spacing = dict.fromkeys(list(self._sample)[::2]), 2 * self._spacing

    def is_complete_at(self, position: float) -> bool:
        return self._horizon is None or position > self._horizon

    def times_between(self, first: float, last: float) -> int:
        entries = (*self._recent, *self._sample, *self._ahead)
        return len({position for position, _ in entries if first <= position <= last})


def _pop_first(entries: dict[Entry, None]) -> Entry:
    first = next(iter(entries))
    del entries[first]
    return first
