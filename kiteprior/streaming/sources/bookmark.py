"""Where a feed has got to, in a small file beside the watcher's state."""

import hashlib
import json
from pathlib import Path
from typing import Any

from kiteprior.errors import FolderError
from kiteprior.storage import atomic_file

FORMAT_VERSION = 1


class Bookmark:
    def __init__(self, state: Path | None, *source: object) -> None:
        """It holds only for the same `source`, and for as long as the state is there."""
        self._state, self._source = state, hashlib.sha256(json.dumps(source).encode()).hexdigest()
        self._path = state and state.with_name(f"{state.name}.source.json")

    def load(self, *, without_state: bool = False) -> Any:
        if not (self._path and self._state and self._path.exists()):
            return None
        try:
            saved = json.loads(self._path.read_bytes())
            if saved["format_version"] > FORMAT_VERSION:
                raise FolderError(f"{self._path} comes from a newer kiteprior", "upgrade, or delete it")
            holds = saved["source"] == self._source and (without_state or self._state.exists())
            return saved["place"] if holds else None
        except (ValueError, KeyError, TypeError):
            raise FolderError(
                f"{self._path} is damaged", "delete it; rows that come again are passed over"
            ) from None

    def save(self, place: Any) -> None:
        if self._path:
            document = {"format_version": FORMAT_VERSION, "source": self._source, "place": place}
            with atomic_file(self._path) as draft:
                draft.write_text(json.dumps(document), encoding="utf-8")
