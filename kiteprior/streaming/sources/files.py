"""A growing file as a feed."""

from collections.abc import Iterator
from pathlib import Path

from kiteprior.errors import ConfigError
from kiteprior.streaming.sources.feed import PAUSE, Batch, Feed
from kiteprior.streaming.sources.lines import LinkDown, followed_lines, with_pauses


class FileFeed(Feed):
    def _prepare(self) -> None:
        if self._state and self._spec.time is None:
            raise ConfigError(
                f"the spec has no `time`, so after a restart the old rows of {self.label} would look new",
                "send only new rows to the standard input of `watch`, as with `tail -n 0 -F`",
            )

    def _batches(self) -> Iterator[Batch]:
        assert self._settings.file
        return with_pauses(self._lines(self._settings.file), PAUSE)

    def _lines(self, path: Path) -> Iterator[Batch]:
        encoding = self._settings.encoding or self._spec.encoding
        while not self._stopped.is_set():
            try:
                for lines in followed_lines(path, self._pause, encoding):
                    self.outage, self._patient = None, True
                    self.counts["received"] += len(lines)
                    yield lines
            except InterruptedError:
                return
            except OSError as error:
                if not self._patient:
                    raise
                self.outage = error.strerror or str(error)
                yield LinkDown(self.outage)
                self._stopped.wait(1)

    def _pause(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise InterruptedError
