"""Trying a law: each block of time is predicted by a fit to the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from kiteprior.compiler.outliers import lasting_faults
from kiteprior.data.series import FloatArray, IntArray
from kiteprior.drafting.suggesting.groupings import Grouping
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.terms import Term

BLOCKS = 5
_ROWS_AN_UNKNOWN = 8
_RIDGE = 1e-10  # Only so that a term which is constant in the other blocks gets no weight.
_WILD = 3.0  # Times the root mean square.
_TRIMMINGS, _REWEIGHINGS = 3, 8
_SLIGHT = 0.05  # Of the target's spread. No fault is told by a smaller scatter.
_TAIL = 0.98
_BULK = 0.95  # Of the rows.


@dataclass(frozen=True, eq=False)
class Trial:
    """Numbers are in spreads of the target."""

    target: Term
    terms: tuple[Term, ...]
    grouping: Grouping
    residual: FloatArray  # Held out; NaN where the law cannot be checked.
    coefficients: FloatArray  # Groups × unknowns, the constant first.

    @cached_property
    def checked(self) -> FloatArray:
        return self.residual[~np.isnan(self.residual)]

    @cached_property
    def error(self) -> float:
        """The mean size, which a few bad rows sway less than they would a root mean square."""
        return float(np.abs(self.checked).mean())

    @cached_property
    def tail(self) -> float:
        """The size that few rows pass. Limits follow this, and not the error."""
        return float(np.quantile(np.abs(self.checked), _TAIL))

    @cached_property
    def sound(self) -> FloatArray:
        """What it checks, less the stretches that look like faults."""
        return self.checked[~lasting_faults(np.abs(self.checked), _SLIGHT)]

    @property
    def sensors(self) -> tuple[str, ...]:
        """Those that it reads beside the target's own."""
        read = [name for term in self.terms for name in term.sensors]
        read += () if self.grouping.guard else self.grouping.sensors  # A `when` explains nothing.
        return tuple(name for name in dict.fromkeys(read) if name not in self.target.sensors)


def attempt(readings: Readings, target: Term, terms: Sequence[Term], grouping: Grouping) -> Trial | None:
    """None if there are too few rows to tell."""
    parts = [readings.of(term) for term in (*terms, target)]
    known = np.logical_and.reduce([part.known for part in parts])
    groups = [rows[known[rows]] for rows in grouping.members]
    table = np.vstack([np.ones(readings.rows), *(part.values for part in parts)])
    groups = [rows for rows in groups if len(rows) >= max(_ROWS_AN_UNKNOWN * (len(table) - 1), 2 * BLOCKS)]
    if not groups:
        return None
    residual, coefficients = np.full(readings.rows, np.nan), []
    for rows in groups:
        residual[rows], own = _held_out(table if len(rows) == readings.rows else table.take(rows, axis=1))
        coefficients.append(own)
    return Trial(target, tuple(terms), grouping, residual, np.array(coefficients))


def _held_out(table: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The table's last row is the target. Also gives the coefficients of a fit to all blocks."""
    blocks = [table[:, start:stop] for start, stop in pairwise(block_edges(table.shape[1]))]
    taught, kept = blocks, np.ones(table.shape[1], dtype=bool)
    ridge = np.diag([0.0, *[_RIDGE * table.shape[1]] * (len(table) - 2)])
    tried = []
    for _ in range(_TRIMMINGS + 1):
        grams = np.array([block @ block.T for block in taught])
        others = np.concatenate([grams.sum(axis=0) - grams, grams.sum(axis=0, keepdims=True)])
        fits = np.linalg.solve(others[:, :-1, :-1] + ridge, others[:, :-1, -1:])[..., 0]
        residual = np.concatenate(
            [block[-1] - fit @ block[:-1] for block, fit in zip(blocks, fits, strict=False)]
        )
        tried.append((residual, fits[-1]))
        # Rows that are few, yet hold most of the misfit, may be a fault or garbage that bends the fit.
        squares = residual**2 * kept
        wild = squares > _WILD**2 * squares.mean()
        if 2 * squares[wild].sum() <= squares.sum():
            break
        kept &= ~wild
        taught = np.split(table * kept, block_edges(len(kept))[1:-1], axis=1)
    # They may also be all there is of a pump that seldom runs.
    return min(tried, key=lambda each: np.abs(each[0]).sum())


def sound_rows(readings: Readings, target: Term, term: Term) -> IntArray:
    """All but the stretches that lie far off the median of the target for each value of the term."""
    ours, theirs = readings.of(target), readings.of(term)
    rows = np.flatnonzero(ours.known & theirs.known)
    table, values = np.vstack([np.ones(len(rows)), theirs.values[:, rows]]), ours.values[0, rows]
    sizes = np.ones(len(rows))
    for _ in range(_REWEIGHINGS):
        weighted = table / np.maximum(sizes, _SLIGHT)
        fit = np.linalg.solve(
            weighted @ table.T + _RIDGE * readings.rows * np.eye(len(table)), weighted @ values
        )
        sizes = np.abs(values - fit @ table)
    return np.asarray(rows[~lasting_faults(sizes, _SLIGHT)] if len(rows) else rows)


def block_edges(rows: int) -> IntArray:
    return np.arange(BLOCKS + 1) * rows // BLOCKS


def error_ratio(new: Trial, old: Trial, floor: float, *, of_bulk: bool = False) -> float:
    """Of the new error to the old, on the rows that both check. Errors under `floor` are all alike.

    Rows that the new law can no longer check count against it. With `of_bulk`, the worst few have no say.
    """
    sizes = _block_errors(new, old, float(np.quantile(np.abs(old.checked), _BULK)) if of_bulk else np.inf)
    kept = min(len(new.checked) / len(old.checked), 1.0)
    if sizes is None:
        return np.inf
    return max(float(sizes[0].mean()), floor) / max(float(sizes[1].mean()), floor) / kept


def is_steadily_better(new: Trial, old: Trial, floor: float) -> bool:
    """Whether it is worse in one block at most."""
    sizes = _block_errors(new, old)
    return sizes is not None and int((sizes[0] > 1.02 * sizes[1] + floor).sum()) <= 1


def _block_errors(new: Trial, old: Trial, cap: float = np.inf) -> FloatArray | None:
    sizes = np.minimum(np.abs([new.residual, old.residual]), cap)
    if (gaps := np.isnan(sizes[0] + sizes[1])).any():
        sizes = sizes.compress(~gaps, axis=1)
    if sizes.shape[1] < 2 * BLOCKS:
        return None
    edges = block_edges(sizes.shape[1])
    return np.asarray(np.add.reduceat(sizes, edges[:-1], axis=1) / np.diff(edges))


def contributions(readings: Readings, trial: Trial) -> list[float]:
    """How far each term moves the target, in the group where it does so most."""
    sizes, first = [], 1
    for term in trial.terms:
        columns = readings.of(term)
        weights = trial.coefficients[:, first : first + len(columns.values)]
        sizes.append(float(np.std(weights @ columns.values[:, columns.known], axis=1).max()))
        first += len(columns.values)
    return sizes


def slopes(readings: Readings, trial: Trial) -> dict[Term, float]:
    """In SI, for each term of one column, in the first group."""
    widths = [len(readings.of(term).values) for term in trial.terms]
    return {
        term: float(trial.coefficients[0, place])
        * readings.of(trial.target).spread
        / readings.of(term).spread
        for term, width, place in zip(trial.terms, widths, np.cumsum([1, *widths]), strict=False)
        if width == 1
    }
