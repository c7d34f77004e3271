"""Telling a relation from a coincidence.

Two signals that wander always seem related in level, even on held-out rows. Their changes do not,
so a term must also explain how the target changes, from one row or one stretch of rows to the next.
"""

from collections.abc import Iterator

import numpy as np

from kiteprior.data.series import FloatArray
from kiteprior.suggesting.readings import Readings
from kiteprior.suggesting.trials import Trial

BEYOND_CHANCE = 5.0  # Standard deviations: a million terms may be tried on a large plant.
_FEWEST_CHANGES = 20


def is_beyond_chance(readings: Readings, new: Trial, old: Trial) -> bool:
    """Whether what `new` adds follows what `old` left, apart from the terms that they share."""
    shared = [readings.of(term).values for term in old.terms if term in new.terms]
    table = np.vstack([old.residual - new.residual, old.residual, *shared])
    table = table[:, ~np.isnan(table).any(axis=0)]
    return any(_agreement(changes) > BEYOND_CHANCE for changes in _changes(table))


def _changes(table: FloatArray) -> Iterator[FloatArray]:
    """Between rows, then between means of 2, 4, 8… rows, in which a slow signal rises above its noise."""
    while table.shape[1] > _FEWEST_CHANGES:
        yield np.diff(table, axis=1)
        pairs = table.shape[1] // 2
        table = (table[:, : 2 * pairs : 2] + table[:, 1 : 2 * pairs : 2]) / 2


def _agreement(changes: FloatArray) -> float:
    """The correlation of the first two rows, given the others, as a Fisher score."""
    changes = changes - changes.mean(axis=1, keepdims=True)
    pair, given = changes[:2], changes[2:]
    if len(given):
        pair = pair - np.linalg.lstsq(given @ given.T, given @ pair.T, rcond=1e-12)[0].T @ given
    lengths = np.linalg.norm(pair, axis=1)
    if lengths.min() < 1e-12:
        return 0.0
    first, second = pair / lengths[:, None]
    # Changes count for less where a few are far larger than the rest, or where each resembles the last.
    count = min(1 / max(float(np.sum((first * second) ** 2)), 1e-12), len(first) - len(given))
    memory = float(np.clip((first[1:] @ first[:-1]) * (second[1:] @ second[:-1]), 0.0, 1.0))
    count *= (1 - memory) / (1 + memory)
    return float(np.arctanh(np.clip(first @ second, -0.999, 0.999)) * np.sqrt(max(count - 3, 0.0)))
