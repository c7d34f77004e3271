"""Progress bars on standard error."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn


def is_leader() -> bool:
    """Under `torchrun`, only the first process speaks."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    bars = Progress(*columns, console=Console(stderr=True), refresh_per_second=2, redirect_stdout=False)
    tasks: dict[str, TaskID] = {}

    def advance(task: str, done: int, total: int) -> None:
        if not is_leader():
            return
        if task not in tasks:
            bars.start()
            tasks[task] = bars.add_task(task)
        bars.update(tasks[task], completed=done, total=total)

    try:
        yield advance
    finally:
        if tasks:
            bars.stop()
