"""Training across the processes that `torchrun` starts. With one process, each function is the identity."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TypeVar

import torch
from torch import Tensor, distributed

from kiteprior.errors import ConfigError

Value = TypeVar("Value")

_meetings = itertools.count()


def meet() -> tuple[distributed.Store, int, int]:
    """A store with no keys of an earlier meeting, this process's rank, and the number of processes."""
    try:
        store, mine, size = next(distributed.rendezvous("env://"))
    except (ValueError, distributed.DistError) as error:
        raise ConfigError(f"WORLD_SIZE is set, but the ranks cannot meet: {error}", "use torchrun") from None
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return distributed.PrefixStore(f"kiteprior/{attempt}/{next(_meetings)}", store), mine, size


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or distributed.is_initialized():
        yield
        return
    # Imported later, as DDP would, it keeps the group in default arguments, and gloo's threads then
    # outlive the group and can abort the process as it exits.
    import_module("torch.distributed.nn")
    store, mine, size = meet()
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=mine, world_size=size)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def global_batch(wanted: int) -> int:
    """The batch, rounded up so that every process gets the same share."""
    return wanted + -wanted % world_size()


def my_share(batch: Tensor) -> Tensor:
    return batch.chunk(world_size())[rank()]


def from_all_ranks(mine: Tensor) -> Tensor:
    """Every process's rows, for a statistic over the global batch."""
    if world_size() == 1:
        return mine
    shares = [torch.empty_like(mine) for _ in range(world_size())]
    distributed.all_gather(shares, mine.detach().contiguous())
    # Each process sends gradient through its own rows only, and DDP averages; the factor makes that a sum.
    shares[rank()] = mine.detach() + world_size() * (mine - mine.detach())
    return torch.cat(shares)


def from_leader(value: Value) -> Value:
    """Rank 0's value, in every process."""
    box = [value]
    if world_size() > 1:
        distributed.broadcast_object_list(box)
    return box[0]
