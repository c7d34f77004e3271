"""Telling a relation from a coincidence.

Two signals that wander always seem related in level, even on held-out rows. Their changes do not,
so a term must also explain how the target changes, from one row or one stretch of rows to the next.
"""

from collections.abc import Iterator

import numpy as np

from kiteprior.data.series import FloatArray
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.trials import BLOCKS, Trial, block_edges

BEYOND_CHANCE = 5.0  # Standard deviations: a million terms may be tried on a large plant.
_FEWEST_CHANGES = 20


def is_beyond_chance(readings: Readings, new: Trial, old: Trial) -> bool:
    """Whether what `new` adds follows what `old` left, apart from the terms that they share."""
    shared = [readings.of(term).values for term in old.terms if term in new.terms]
    table = np.vstack([_blocks(new) + _blocks(old), old.residual - new.residual, old.residual, *shared])
    table = table[:, np.concatenate(new.grouping.members)]
    table = table[:, ~np.isnan(table).any(axis=0)]
    return any(_agreement(changes) > BEYOND_CHANCE for changes in _changes(table))


def _blocks(trial: Trial) -> FloatArray:
    """For each row, the number of the fit that predicted it."""
    numbers = np.full(len(trial.residual), np.nan)
    for group, rows in enumerate(trial.grouping.members):
        rows = rows[~np.isnan(trial.residual[rows])]
        numbers[rows] = group * BLOCKS + np.repeat(np.arange(BLOCKS), np.diff(block_edges(len(rows))))
    return numbers


def _changes(table: FloatArray) -> Iterator[FloatArray]:
    """Between rows, then between means of 2, 4, 8… rows, in which a slow signal rises above its noise.

    The first row numbers the blocks. A change from one block to the next is the fit's, and is left out.
    """
    while len(inside := np.flatnonzero(np.diff(table[0]) == 0)) >= _FEWEST_CHANGES:
        yield np.diff(table[1:], axis=1)[:, inside]
        pairs = table.shape[1] // 2
        table = (table[:, : 2 * pairs : 2] + table[:, 1 : 2 * pairs : 2]) / 2


def softened(changes: FloatArray) -> FloatArray:
    """Columns of length 1 about a mean of 0, in which a few large changes no longer carry all the weight."""
    roots = np.sign(changes) * np.sqrt(np.abs(changes))
    roots -= roots.mean(axis=0)
    return np.asarray(roots / np.maximum(np.linalg.norm(roots, axis=0), 1e-300))


def _agreement(changes: FloatArray) -> float:
    """The correlation of the first two rows, given the others, as a Fisher score."""
    changes = changes - np.median(changes, axis=1, keepdims=True)
    pair, given = changes[:2], changes[2:]
    if len(given):
        pair = pair - np.linalg.lstsq(given @ given.T, given @ pair.T, rcond=1e-12)[0].T @ given
    if np.linalg.norm(pair, axis=1).min() < 1e-9:
        return 0.0
    first, second = softened(pair.T).T
    # Changes count for less where a few are far larger than the rest, or where each resembles the last.
    count = min(1 / max(float(np.sum((first * second) ** 2)), 1e-12), len(first) - len(given))
    memory = float(np.clip((first[1:] @ first[:-1]) * (second[1:] @ second[:-1]), 0.0, 1.0))
    count *= (1 - memory) / (1 + memory)
    return float(np.arctanh(np.clip(first @ second, -0.999, 0.999)) * np.sqrt(max(count - 3, 0.0)))
