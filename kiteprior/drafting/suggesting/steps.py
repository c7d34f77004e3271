"""Telling a progress bar how far each stage has come."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

Progress = Callable[[str, int, int], None]


class Steps:
    def __init__(self, progress: Progress | None) -> None:
        self._progress = progress

    def counter(self, task: str, total: int) -> Callable[[], None]:
        """Call the result after each step."""
        done = count(1)
        return lambda: self._progress(task, min(next(done), total), total) if self._progress else None

    def over(self, task: str, sensors: Sequence[str]) -> Iterator[str]:
        advance = self.counter(task, len(sensors))
        for sensor in sensors:
            yield sensor
            advance()
