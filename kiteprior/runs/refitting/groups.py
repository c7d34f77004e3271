"""Refitting one asset or mode of a law, as a smooth correction to the fit that it had."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from kiteprior.compiler.equation_rows import EquationRows
from kiteprior.compiler.penalised import Penalised, best_smoothing
from kiteprior.compiler.regression import deviation, root_mean_square
from kiteprior.compiler.robust import robust_least_squares
from kiteprior.compiler.spreads import spread_along
from kiteprior.compiler.state import EquationFit, GroupFit, Groups
from kiteprior.data.series import FloatArray, IntArray
from kiteprior.language.spec import Equation

Key = tuple[str | None, str | None]  # The asset and the mode.
EVERYTHING: Key = (None, None)

_MOST_ROWS = 50_000


def title(law: str, key: Key) -> str:
    """Such as "output of T7 in mode high"."""
    asset, mode = key
    return " ".join(filter(None, [law, asset and f"of {asset}", mode and f"in mode {mode}"]))


def groups_of(fit: EquationFit) -> Groups:
    """A plain fit is one group, beside which an asset can be given its own."""
    return fit.groups or Groups(
        (), (), (GroupFit(*EVERYTHING, fit.coefficients or (), fit.rows, fit.spread, ()),)
    )


def refit_group(
    law: Equation, groups: Groups, key: Key, data: EquationRows, rows: IntArray, *, vouched: bool
) -> GroupFit:
    """The pieces of each curve, and the way that the spread varies along it, are kept."""
    old, taken = groups.nearest(*key), rows[:: len(rows) // _MOST_ROWS + 1]
    along = np.ones(len(taken)) * spread_along(groups.points, old.factors, list(data.along[taken].T))
    columns, target = _columns(groups, data, taken) / along[:, None], -data.total[taken] / along
    solve = _corrector(law, groups, np.array(old.coefficients), columns, target, vouched)
    floor = np.inf if vouched else max(law.within * law.unit.scale, 1000 * data.rounding)
    solution, kept = robust_least_squares(columns, target, floor, solve)
    count, residuals = int(kept.sum()), (columns @ solution.coefficients - target)[kept]
    # As in training, since the limits are multiples of the spread: a plain law's leaves out its bias.
    grouped = law.curves or law.tolerance or law.per_series or law.per_modes
    spread = root_mean_square(residuals) if grouped else deviation(residuals)
    spread *= (count / max(count - columns.shape[1], count / 2)) ** 0.5
    spread = spread / law.unit.scale if spread > data.rounding else 0.0
    return GroupFit(*key, tuple(solution.coefficients.tolist()), len(rows), spread, old.factors)


def with_fits(groups: Groups, fits: list[GroupFit]) -> Groups:
    by_key = {(fit.series, fit.mode): fit for fit in (*groups.fits, *fits)}
    return replace(groups, fits=tuple(by_key.values()))


def _columns(groups: Groups, data: EquationRows, rows: IntArray) -> FloatArray:
    """Each weight's own curve is its column, which goes on beyond the old range as the law does."""
    columns, inputs = list(data.regressors[rows].T), iter(data.along[rows].T)
    for spline, factor in zip(groups.splines, data.factors[rows].T, strict=True):
        own = [next(inputs) for _ in spline.breaks]
        columns += [factor * spline.value(weights, own) for weights in np.eye(spline.size).tolist()]
    return np.reshape(columns, (len(columns), len(rows))).T


def _corrector(
    law: Equation, groups: Groups, old: FloatArray, columns: FloatArray, target: FloatArray, vouched: bool
) -> Penalised:
    linear = len(law.regressors)
    sizes = np.array([root_mean_square(column) or 1.0 for column in columns.T])
    roughness, rises = [np.zeros((0, linear))], [np.zeros((0, linear))]
    for spline, curve in zip(groups.splines, law.curves, strict=True):
        own = slice(linear, linear := linear + spline.size)
        sizes[own] = root_mean_square(columns[:, own].sum(axis=1)) or 1.0
        roughness.append(spline.roughness())
        rises.append(spline.rises([each.direction for each in curve.inputs]))
    rough = block_diag(*roughness) * sizes
    smoothing = (
        best_smoothing(columns, target - columns @ old, sizes, rough, mixed=vouched) if law.curves else 0.0
    )
    return Penalised(sizes, old, smoothing * rough, block_diag(*rises))
