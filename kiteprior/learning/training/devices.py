"""Choosing the device and its precision."""

import os

import torch

from kiteprior.errors import ConfigError
from kiteprior.learning.hardware import require_device_name

CPU = torch.device("cpu")


def choose_device(name: str = "auto") -> torch.device:
    require_device_name(name)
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
