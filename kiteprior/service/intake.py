"""A monitor's source. It stays open from one watcher to the next, so a swap loses nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from kiteprior.runs.run import Run
from kiteprior.service.config import MonitorConfig, ServiceConfig
from kiteprior.streaming.sources import followed_lines, with_pauses

Batch = Sequence[str | bytes]


class Intake:
    def __init__(self, monitor: MonitorConfig, service: ServiceConfig, given: Iterable[Batch] | None) -> None:
        self._given = given and with_pauses(given)
        self._path = service.base / monitor.source["file"]
        self.name = self._path.name
        self._open: Iterator[Batch] | None = None

    def check(self, run: Run) -> None:
        pass

    def batches(self, run: Run, warn: Callable[[str], None]) -> Iterator[Batch]:
        self._open = self._open or self._given or with_pauses(followed_lines(self._path, encoding=run.spec.encoding))
        return self._open

    def take_rejected(self) -> int:
        return 0

    def close(self) -> None:
        self._open = None
