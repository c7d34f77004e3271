"""Least squares that leans towards given coefficients, and may be held to inequalities."""

from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.regression import Solution
from kiteprior.data.series import FloatArray

_RIDGE = 1e-7  # Settles what the rows leave open, such as a spline's level beside the constant.
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Penalised:
    """Minimises |columns · c - target|² + |penalty · (c - centre)|², such that rises · c ≥ 0."""

    sizes: FloatArray  # Of each column, which keeps a flow in m³/s and a pressure in Pa alike to the solver.
    centre: FloatArray
    penalty: FloatArray
    rises: FloatArray

    def __call__(self, columns: FloatArray, target: FloatArray) -> Solution:
        count = len(self.sizes)
        rows = np.vstack([columns, self.penalty]) / self.sizes
        rows = np.vstack([rows, _RIDGE * np.sqrt(len(rows) + 1) * np.eye(count)])
        wanted = np.zeros(len(rows))
        wanted[: len(target)] = target - columns @ self.centre
        reduced = reduced_rows(np.column_stack([rows, wanted]))
        inverse, aim = np.linalg.inv(reduced[:count, :count]) / self.sizes[:, None], reduced[:count, count]
        free = self.centre + inverse @ aim
        if (slack := self.rises @ free).min(initial=0) < 0:
            free = free + inverse @ _shortest_step(self.rises @ inverse, -slack)
        return Solution(free, count)


def _shortest_step(rows: FloatArray, least: FloatArray) -> FloatArray:
    """The shortest x with rows · x ≥ least, by its dual, which is non-negative least squares."""
    from scipy.optimize import nnls

    lengths = np.linalg.norm(rows, axis=1)
    size = float((least / lengths).max())
    table = np.vstack([rows.T, least / size]) / lengths
    aim = np.append(np.zeros(rows.shape[1]), 1.0)
    miss = table @ nnls(table, aim, maxiter=100 * len(least))[0] - aim
    return -size * miss[:-1] / miss[-1]


def reduced_rows(columns: FloatArray) -> FloatArray:
    """A few rows that weigh coefficients as all of these do together."""
    return np.asarray(np.linalg.qr(columns, mode="r"))


def best_smoothing(
    columns: FloatArray, target: FloatArray, sizes: FloatArray, roughness: FloatArray, *, mixed: bool = False
) -> float:
    """The weight of `roughness` that best predicts each fifth of the rows from the others.

    Fifths that are `mixed` each draw on the whole period, so a bend that only one stretch shows is kept.
    """
    table = np.column_stack([columns, target])
    parts = [table[first::_FOLDS] for first in range(_FOLDS)] if mixed else np.array_split(table, _FOLDS)
    folds = [reduced_rows(part) for part in parts if len(part)]
    none = np.zeros((0, len(sizes)))

    def error(weight: float) -> float:
        solve, total = Penalised(sizes, np.zeros(len(sizes)), weight * roughness, none), 0.0
        for held_out, fold in enumerate(folds):
            rest = np.vstack([np.zeros((0, len(sizes) + 1)), *folds[:held_out], *folds[held_out + 1 :]])
            coefficients = solve(rest[:, :-1], rest[:, -1]).coefficients
            total += float(np.sum((fold[:, :-1] @ coefficients - fold[:, -1]) ** 2))
        return total

    return min(np.geomspace(300, 0.03, 9).tolist(), key=error)
