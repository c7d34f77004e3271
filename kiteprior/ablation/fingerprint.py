"""Digests of everything that an ablation's scores depend on."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from kiteprior.ablation.folder import ROWS_SET_ASIDE
from kiteprior.compiler.set_aside import OUTLIERS, SET_ASIDE
from kiteprior.language.spec import ADDED_LATER
from kiteprior.learning.config import Config
from kiteprior.learning.problem import Problem

_SCORED_AS_IN = "0.2.0"  # Raise it with any release that changes what an arm scores.


def digest(value: Any, seen: dict[int, tuple[Any, str]] | None = None) -> str:
    """Of plain values, arrays and dataclasses. Fields left out of equality, such as places, are left out."""
    seen = {} if seen is None else seen
    # A `let` is shared between its uses; hashing it at each could take exponential time.
    if id(value) in seen:
        return seen[id(value)][1]
    if isinstance(value, np.ndarray):
        content = repr(value.shape).encode() + value.tobytes()
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value) if _counts(field, value)]
        content = f"{type(value).__name__} {digest(parts, seen)}".encode()
    elif isinstance(value, tuple | list):
        content = " ".join(digest(part, seen) for part in value).encode()
    else:
        content = repr(value.item() if isinstance(value, np.generic) else value).encode()
    # The value is kept so that its id cannot pass to another.
    seen[id(value)] = (value, hashlib.sha256(content).hexdigest()[:16])
    return seen[id(value)][1]


def _counts(field: dataclasses.Field, owner: Any) -> bool:
    unused = field.metadata.get(ADDED_LATER) and getattr(owner, field.name) == field.default
    return field.compare and not unused


def fingerprint(problem: Problem, config: Config, part: str) -> dict[str, str]:
    """The label fraction is no part of it: one folder holds any number of them."""
    finetune = dataclasses.replace(config.finetune, label_fraction=1.0)
    set_aside = [(note.column, note.count) for note in problem.notes if note.code in (SET_ASIDE, OUTLIERS)]
    return {
        "spec": digest(problem.spec),
        "data": digest([dataclasses.replace(series, name="") for series in problem.dataset.series]),
        "split": digest([problem.split, part]),
        "configuration": digest([config.model, config.pretrain, finetune, config.runtime.mixed_precision]),
        "release": _SCORED_AS_IN,
        # That release learned from every row.
        **({ROWS_SET_ASIDE: digest(set_aside)} if set_aside else {}),
    }
