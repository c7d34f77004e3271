"""Choosing the device, and what to say when it runs out of memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from kiteprior.errors import ConfigError, KitepriorError

CPU = torch.device("cpu")


def choose_device(name: str = "auto") -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise ConfigError(f"there is no device {name!r}", "choose auto, cpu or cuda")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    if not torch.cuda.is_available():
        raise ConfigError("PyTorch finds no CUDA device here", "use --device cpu, or install a CUDA build")
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    torch.cuda.set_device(device)
    return device


def mixed_precision(device: torch.device, wanted: bool) -> torch.autocast:
    enabled = wanted and device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda" if enabled else "cpu", dtype=torch.bfloat16, enabled=enabled)


@contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # The CPU allocator raises a plain RuntimeError.
        on_cpu = "allocate memory" in str(error)
        if not (on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)):
            raise
        raise KitepriorError(
            "the device ran out of memory",
            "lower pretrain.batch, pretrain.channels, finetune.batch or finetune.max_rows in --config, "
            "shorten `context` in the spec, or use --device cpu",
        ) from None
