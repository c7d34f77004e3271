"""Sharing trainings among cores, and among the ranks that `torchrun` starts.

The network is too small to keep several busy, so each gets whole trainings. Ranks meet at a key-value store
and form no process group, because training would split each batch over one.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError
from torch import distributed

from kiteprior.errors import ConfigError, KitepriorError
from kiteprior.learning.training.distributed import meet

Item = TypeVar("Item")

_MOST_JOBS = 4  # Each holds torch and a copy of the data.
_FEWEST_STEPS = 2000  # Less work is done before another process has loaded torch.
# A rank that finishes early waits for the slowest, which may take days.
_PATIENCE = timedelta(days=20)


def usual_jobs(steps: int) -> int:
    """For so many optimiser steps in all."""
    return min(joblib.cpu_count(), _MOST_JOBS) if steps >= _FEWEST_STEPS else 1


def in_workers(work: Callable[[Item], Item], items: Iterable[Item], jobs: int) -> Iterator[Item]:
    """Each result as it is ready. With one job, the work is done in this process."""
    # joblib shares the threads out, and unlike multiprocessing it does not run the caller's script again.
    parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1, mmap_mode="c")
    try:
        yield from parallel(map(joblib.delayed(work), items))
    except TerminatedWorkerError:
        raise KitepriorError(
            "a training process was killed, perhaps for lack of memory",
            "what was finished is kept; repeat the command with --jobs 1",
        ) from None


@dataclass(frozen=True)
class Team:
    store: distributed.Store | None = None
    rank: int = 0
    size: int = 1

    def wait(self, stage: str) -> None:
        """Return once every rank has reached the stage."""
        if self.store is None:
            return
        arrived, left = (
            [f"{stage}/{verb}/{rank}" for rank in range(self.size)] for verb in ("arrived", "left")
        )
        self.store.set(arrived[self.rank], "")
        self.store.wait(arrived, _PATIENCE)
        # The store may live in rank 0, which therefore leaves last.
        self.store.set(left[self.rank], "")
        if self.rank == 0:
            self.store.wait(left, _PATIENCE)

    def claim(self, items: Sequence[Item]) -> Iterator[Item]:
        """Each item goes to one rank: the first that is free."""
        if self.store is None:
            yield from items
            return
        while (index := self.store.add("claimed", 1) - 1) < len(items):
            yield items[index]


def join_team() -> Team:
    if distributed.is_initialized() and distributed.get_world_size() > 1:
        raise ConfigError("an ablation cannot run inside a process group", "call it before making the group")
    if os.environ.get("WORLD_SIZE", "1") == "1":
        return Team()
    return Team(*meet())
