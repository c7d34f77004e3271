"""A monitor's source. It stays open from one watcher to the next, so the swap of a run loses nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from kiteprior.language.spec import Spec
from kiteprior.streaming.sources.feed import Batch, Feed
from kiteprior.streaming.sources.lines import with_pauses
from kiteprior.streaming.sources.opening import open_feed
from kiteprior.streaming.sources.settings import SourceSettings


class Intake:
    def __init__(
        self, source: SourceSettings, state: Path, warn: Callable[[str], None], given: Iterable[Batch] | None
    ) -> None:
        """Batches that are `given` take the place of the source."""
        self.name = source.label
        self._source, self._state, self._warn = source, state, warn
        self._given = None if given is None else with_pauses(given)
        self._held = ExitStack()
        self._open: tuple[Spec, Feed, Iterator[Batch]] | None = None
        self._counted = 0

    def batches(self, spec: Spec) -> Iterator[Batch]:
        if self._given:
            return self._given
        if self._open and list(self._open[0].sources.values()) != list(spec.sources.values()):
            self.close()  # The spec decides what is subscribed to.
        if not self._open:
            feed = open_feed(self._source, spec, state=self._state, warn=self._warn, patient=True)
            self._held.enter_context(feed)
            self._open, self._counted = (spec, feed, iter(feed)), 0
        return self._open[2]

    def take_rejected(self) -> int:
        """The messages that were malformed or oversized, since the last call."""
        if not self._open:
            return 0
        before, counts = self._counted, self._open[1].counts
        self._counted = counts["malformed"] + counts["oversized"]
        return self._counted - before

    def close(self) -> None:
        self._open = None
        self._held.close()
