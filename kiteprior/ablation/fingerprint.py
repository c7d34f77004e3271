"""Digests of everything that an ablation's scores depend on."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from kiteprior.learning.config import Config
from kiteprior.learning.problem import Problem
from kiteprior.version import __version__


def digest(value: Any, seen: dict[int, tuple[Any, str]] | None = None) -> str:
    """Of plain values, arrays and dataclasses. Fields left out of equality, such as places, are left out."""
    seen = {} if seen is None else seen
    # A `let` is shared between its uses; hashing it at each could take exponential time.
    if id(value) in seen:
        return seen[id(value)][1]
    if isinstance(value, np.ndarray):
        content = repr(value.shape).encode() + value.tobytes()
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
        content = f"{type(value).__name__} {digest(parts, seen)}".encode()
    elif isinstance(value, tuple | list):
        content = " ".join(digest(part, seen) for part in value).encode()
    else:
        content = repr(value.item() if isinstance(value, np.generic) else value).encode()
    # The value is kept so that its id cannot pass to another.
    seen[id(value)] = (value, hashlib.sha256(content).hexdigest()[:16])
    return seen[id(value)][1]


def fingerprint(problem: Problem, config: Config, part: str) -> dict[str, str]:
    """The label fraction is no part of it: one folder holds any number of them."""
    finetune = dataclasses.replace(config.finetune, label_fraction=1.0)
    return {
        "spec": digest(problem.spec),
        "data": digest([dataclasses.replace(series, name="") for series in problem.dataset.series]),
        "split": digest([problem.split, part]),
        "configuration": digest([config.model, config.pretrain, finetune, config.runtime.mixed_precision]),
        "release": __version__,
    }
