"""Training on several cores. The network is too small to keep them busy, so each gets whole trainings."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError

from kiteprior.errors import KitepriorError

Item = TypeVar("Item")

_MOST_JOBS = 4  # Each holds torch and a copy of the data.
_FEWEST_STEPS = 2000  # Less work is done before another process has loaded torch.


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
