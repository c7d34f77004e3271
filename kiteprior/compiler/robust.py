"""Least squares on the rows that agree with one another. With no outlier, that is plain least squares."""

from collections.abc import Callable

import numpy as np

from kiteprior.compiler.outliers import MOST_FAULTY, lasting_faults, tail_end
from kiteprior.compiler.regression import Solution, least_squares
from kiteprior.data.series import BoolArray, FloatArray

_CORE = 0.65  # The share of rows that must be sound.
_MOST_SEARCHED_ROWS = 5000
_CLEARLY_CLOSER = 0.8
_ROUNDS = 3

Solver = Callable[[FloatArray, FloatArray], Solution]


def _solve(columns: FloatArray, target: FloatArray) -> Solution:
    return least_squares(columns, target) if columns.shape[1] else Solution(np.zeros(0), 0)


def robust_least_squares(
    columns: FloatArray, target: FloatArray, floor: float, solve: Solver = _solve, most: float = MOST_FAULTY
) -> tuple[Solution, BoolArray]:
    """The solution, and the rows that it rests on. Rows come in order of time.

    No residual up to `floor` makes an outlier, and lasting faults are at `most` this share of the rows.
    """
    kept = np.ones(len(target), dtype=bool)
    solution = solve(columns, target)
    # An idle plant repeats one row, which would pass for the noise of a running one.
    fresh = np.append(True, (target[1:] != target[:-1]) | (columns[1:] != columns[:-1]).any(axis=1))
    if np.count_nonzero(fresh[: len(target)]) < 20 + 5 * columns.shape[1]:
        return solution, kept
    searched = np.flatnonzero(fresh)[:: fresh.sum() // _MOST_SEARCHED_ROWS + 1]
    coefficients = _start(columns[searched], target[searched], solution.coefficients, solve)
    for _ in range(_ROUNDS):
        sizes = np.abs(target - columns @ coefficients)
        sound = ~_outliers(sizes[fresh], floor, most)[np.cumsum(fresh) - 1]
        if (sound == kept).all():
            break
        refitted = solve(columns[sound], target[sound])
        if refitted.rank < solution.rank:  # Those rows are all there is to learn some term from.
            break
        solution, kept, coefficients = refitted, sound, refitted.coefficients
    return solution, kept


def _start(columns: FloatArray, target: FloatArray, plain: FloatArray, solve: Solver) -> FloatArray:
    """Coefficients that outliers have not pulled away: the plain ones, unless others clearly fit better."""

    def misfit(coefficients: FloatArray) -> float:
        return float(np.quantile(np.abs(target - columns @ coefficients), _CORE))

    def concentrated(coefficients: FloatArray) -> FloatArray:
        for _ in range(2 * _ROUNDS):
            core = np.abs(target - columns @ coefficients) <= misfit(coefficients)
            coefficients = solve(columns[core], target[core]).coefficients
        return coefficients

    # A wild input draws the fit to itself and then has no residual, so one start sees only central rows.
    table = np.column_stack([columns, target])
    low, high = np.quantile(table, [0.1, 0.9], axis=0)
    central = (np.abs(table - (low + high) / 2) <= high - low).all(axis=1)
    starts = [plain, solve(columns[central], target[central]).coefficients] if central.any() else [plain]
    best = min(map(concentrated, starts), key=misfit)
    return best if misfit(best) < _CLEARLY_CLOSER * misfit(plain) else plain


def _outliers(sizes: FloatArray, floor: float, most: float) -> BoolArray:
    lasting = lasting_faults(sizes, floor, most=most)
    rest = sizes[~lasting]
    usual = float(np.quantile(rest, 0.9))
    end = min(tail_end(rest, max(2.5 * usual, floor), gap=1.5), max(8 * usual, floor))
    return np.where(lasting, sizes > max(2 * usual, floor), sizes > end)
