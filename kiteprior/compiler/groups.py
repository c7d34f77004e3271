"""Fitting an equation that has curves, a relative tolerance, or a fit for each series or mode.

The pooled fit comes first. Each mode leans on it, and each series on its mode, as far as its own rows
are few or the groups are alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kiteprior.compiler.equation_rows import EquationRows
from kiteprior.compiler.outliers import MOST_FAULTY
from kiteprior.compiler.penalised import Penalised, best_smoothing, reduced_rows
from kiteprior.compiler.regression import root_mean_square
from kiteprior.compiler.robust import robust_least_squares
from kiteprior.compiler.splines import Spline
from kiteprior.compiler.spreads import Points, spread_along, spread_factors
from kiteprior.compiler.state import GroupFit, Groups
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.spec import Equation

_MOST_POOLED_ROWS = 50_000
_WEIGHINGS = 2
_SPREAD_ROWS = 10  # The weight of the pooled spread in a group's own.
_STRONGEST_LEAN = 200.0  # Rows.


@dataclass(frozen=True, eq=False)
class _Fitted:
    rows: IntArray
    coefficients: FloatArray
    residuals: FloatArray
    kept: BoolArray


class GroupFitter:
    def __init__(self, equation: Equation, data: EquationRows, floor: float) -> None:
        self._equation, self._data, self._floor = equation, data, floor
        cuts = np.cumsum([0, *(len(curve.inputs) for curve in equation.curves)]).tolist()
        self._inputs = [data.along.T[start:stop] for start, stop in pairwise(cuts)]
        self._splines = [Spline.over(list(inputs)) for inputs in self._inputs]
        self._points = tuple(Spline.over([values]).breaks[0] for values in data.along.T)
        self._weights = np.ones(len(data))
        self._sizes = np.array(
            [root_mean_square(column) or 1.0 for column in data.regressors.T]
            + [
                root_mean_square(factor) or 1.0
                for factor, own in zip(data.factors.T, self._splines, strict=True)
                for _ in range(own.size)
            ]
        )
        self._roughness = self._placed([spline.roughness() for spline in self._splines]) * self._sizes
        directions = [[each.direction for each in curve.inputs] for curve in equation.curves]
        self._rises = self._placed(list(map(Spline.rises, self._splines, directions)))
        self._smoothing = 1.0

    def fit(self, assets: IntArray, names: Sequence[str]) -> tuple[Groups, BoolArray]:
        """`assets` has each row's place in `names`. Also returns which rows the finest fits rest on."""
        everything, equation = np.arange(len(self._data)), self._equation
        pooled = self._pooled(everything)
        parents = (
            {None: pooled} if equation.per_modes is None else self._by_mode(pooled, equation.per_modes.names)
        )
        fits = [*self._described([pooled], [(None, None)])]
        if equation.per_modes:
            fits += self._described(
                list(parents.values()), [(None, mode) for mode in parents], pooled_spread=False
            )
        kept = np.ones(len(everything), dtype=bool)
        for mode, parent in parents.items():
            finest = [parent]
            if equation.per_series and len(names) > 1:
                members = _split(parent.rows, assets[parent.rows])
                finest = self._leaning(parent, list(members.values()))
                fits += self._described(finest, [(names[asset], mode) for asset in members])
            for each in finest:
                kept[each.rows] = each.kept
        return Groups(tuple(self._splines), self._points, tuple(fits)), kept

    def _placed(self, blocks: Sequence[FloatArray]) -> FloatArray:
        """Rows over each spline's weights, widened to cover all the coefficients."""
        rows, first = [np.zeros((0, len(self._sizes)))], self._data.regressors.shape[1]
        for block in blocks:
            rows.append(np.pad(block, ((0, 0), (first, len(self._sizes) - first - block.shape[1]))))
            first += block.shape[1]
        return np.vstack(rows)

    def _columns(self, rows: IntArray) -> FloatArray:
        curves = zip(self._splines, self._inputs, self._data.factors.T, strict=True)
        bases = [
            spline.basis(list(inputs[:, rows])) * factor[rows, None] for spline, inputs, factor in curves
        ]
        return np.hstack([self._data.regressors[rows], *bases])

    def _weighted(self, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        return self._columns(rows) * self._weights[rows, None], -self._data.total[rows] * self._weights[rows]

    def _solved(self, rows: IntArray, centre: FloatArray, lean: FloatArray) -> _Fitted:
        penalty = np.vstack([self._smoothing * self._roughness, lean])
        solve = Penalised(self._sizes, centre, penalty, self._rises)
        taken = _thinned(rows)
        columns, target = self._weighted(taken)
        # In a pooled fit, a whole asset or mode that differs is no fault.
        pooled = not len(lean) and (self._equation.per_series or self._equation.per_modes)
        most = MOST_FAULTY / 2 if pooled else MOST_FAULTY
        solution, kept = robust_least_squares(columns, target, self._floor, solve, most)
        coefficients, weighted = solution.coefficients, columns @ solution.coefficients - target
        if len(taken) == len(rows):
            return _Fitted(rows, coefficients, weighted / self._weights[rows], kept)
        largest = np.abs(weighted[kept]).max()
        blocks = np.array_split(rows, len(rows) // _MOST_POOLED_ROWS + 1)
        residuals = np.concatenate(
            [self._data.total[block] + self._columns(block) @ coefficients for block in blocks]
        )
        return _Fitted(
            rows, coefficients, residuals, np.abs(residuals) * self._weights[rows] <= 1.5 * largest
        )

    def _pooled(self, rows: IntArray) -> _Fitted:
        nothing = np.zeros(len(self._sizes)), np.zeros((0, len(self._sizes)))
        fitted = self._solved(rows, *nothing)
        if not self._points:
            return fitted
        # Where the scatter is wide, a row says less and must stray further to be an outlier.
        for _ in range(_WEIGHINGS):
            factors = self._factors([fitted], [1.0])
            self._weights[:] = 1 / spread_along(self._points, factors, list(self._data.along.T))
            fitted = self._solved(rows, *nothing)
        if not self._splines:
            return fitted
        columns, target = self._weighted(_thinned(rows[fitted.kept]))
        vouched = self._floor == np.inf
        self._smoothing = best_smoothing(columns, target, self._sizes, self._roughness, mixed=vouched)
        return self._solved(rows, *nothing)

    def _by_mode(self, pooled: _Fitted, names: Sequence[str]) -> dict[str | None, _Fitted]:
        members = _split(pooled.rows, self._data.modes)
        return dict(
            zip((names[mode] for mode in members), self._leaning(pooled, list(members.values())), strict=True)
        )

    def _leaning(self, parent: _Fitted, groups: list[IntArray]) -> list[_Fitted]:
        """Each group borrows so many of the parent's rows as its noise outweighs the groups' differences."""
        columns = self._weighted(_thinned(parent.rows))[0]
        one_row = reduced_rows(columns) / np.sqrt(len(columns)) if columns.size else columns[:0]
        inherited = np.zeros(len(self._data))
        inherited[parent.rows] = parent.residuals
        tried = [rows for rows in groups if len(rows) > 3 * len(self._sizes)]
        noise, gains = [], []
        for rows in tried[:: len(tried) // 20 + 1]:
            own = self._solved(rows, parent.coefficients, 1e-3 * one_row)
            weights = self._weights[rows[own.kept]]
            noise.append(np.mean((own.residuals[own.kept] * weights) ** 2))
            gains.append(np.mean((inherited[rows[own.kept]] * weights) ** 2) - noise[-1])
        borrowed = float(len(self._sizes))
        if gains:
            borrowed = min(borrowed * np.median(noise) / max(np.mean(gains), 1e-300), _STRONGEST_LEAN)
        return [self._solved(rows, parent.coefficients, np.sqrt(borrowed) * one_row) for rows in groups]

    def _factors(self, fits: Sequence[_Fitted], spreads: Sequence[float]) -> Points:
        rows, kept = (np.concatenate([getattr(each, name) for each in fits]) for name in ("rows", "kept"))
        scaled = [each.residuals / (spread or 1.0) for each, spread in zip(fits, spreads, strict=True)]
        return spread_factors(self._points, list(self._data.along[rows].T), np.concatenate(scaled), kept)

    def _described(
        self,
        fits: Sequence[_Fitted],
        keys: Sequence[tuple[str | None, str | None]],
        *,
        pooled_spread: bool = True,
    ) -> list[GroupFit]:
        """Series share the way that the spread varies along a curve. Each mode has its own."""
        counts = np.array([each.kept.sum() for each in fits])
        own = np.array([root_mean_square(each.residuals[each.kept]) for each in fits])
        free = np.maximum(counts - len(self._sizes), 0)
        common = np.sum(own**2 * counts) / free.sum() if free.any() else np.max(own) ** 2
        borrowed = _SPREAD_ROWS * (free < 10 * _SPREAD_ROWS)
        spreads = np.sqrt((own**2 * counts + borrowed * common) / (free + borrowed))
        spreads = np.where(spreads > self._data.rounding, spreads, 0.0).tolist()
        shared = self._factors(fits, spreads) if pooled_spread else None
        return [
            GroupFit(
                series,
                mode,
                tuple(each.coefficients.tolist()),
                len(each.rows),
                spread / self._equation.unit.scale,
                self._factors([each], [spread]) if shared is None else shared,
            )
            for (series, mode), each, spread in zip(keys, fits, spreads, strict=True)
        ]


def _thinned(rows: IntArray) -> IntArray:
    return rows[:: len(rows) // _MOST_POOLED_ROWS + 1]


def _split(rows: IntArray, labels: IntArray) -> dict[int, IntArray]:
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(rows[order], starts[1:]), strict=True))
