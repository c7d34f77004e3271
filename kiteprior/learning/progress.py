"""How a long task reports."""

from collections.abc import Callable

# Called with a task's name, how much of it is done, and its size.
Progress = Callable[[str, int, int], None]


def no_progress(task: str, done: int, total: int) -> None:
    pass
