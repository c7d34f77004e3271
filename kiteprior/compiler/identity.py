"""A cache for what follows from a spec or a fit alone. Hashing those would take longer than the work."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, TypeVarTuple

Owners = TypeVarTuple("Owners")
Result = TypeVar("Result")

_MOST_KEPT = 64


def cached_by_identity(function: Callable[[*Owners], Result]) -> Callable[[*Owners], Result]:
    kept: dict[tuple[int, ...], tuple[object, Result]] = {}

    @wraps(function)
    def cached(*owners: *Owners) -> Result:
        if (entry := kept.get(key := tuple(map(id, owners)))) is None:
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            # The owners are kept too, so that their ids cannot pass to others.
            entry = kept[key] = owners, function(*owners)
        return entry[1]

    return cached
