"""Telling which records the journal has had before a restart.

The journal is written before the watcher marks a batch as answered, so a stop between the two repeats
that batch. Times alone cannot tell a repeat, since a plant's clock may be set back.
"""

import math
from collections.abc import Sequence


class Repeats:
    """For one asset. It remembers the times that the last batch spanned, and the one that it ended on."""

    def __init__(self, saved: Sequence[float] = ()) -> None:
        self._span = list(saved)
        self._may_repeat, self._batch = bool(saved), -1

    def to_json(self) -> list[float]:
        return self._span

    def expect_everything(self) -> None:
        """The watcher has no state, and the source may send its whole history again."""
        if self._span:
            self._span[:2] = -math.inf, self._span[2]

    def expect_none_unless_before(self, moment: float) -> None:
        self._may_repeat = self._may_repeat and self._span[2] < moment

    def is_repeat(self, moment: float, batch: int) -> bool:
        same_batch, self._batch = batch == self._batch, batch
        if self._may_repeat and self._span[0] <= moment <= self._span[1]:
            self._may_repeat = moment != self._span[2]
            return True
        earliest, latest = self._span[:2] if same_batch else (moment, moment)
        self._may_repeat, self._span = False, [min(earliest, moment), max(latest, moment), moment]
        return False
