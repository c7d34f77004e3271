"""A law's residuals as they would have been, had its fit not seen the block of time that each row is in."""

from collections.abc import Callable

import numpy as np

from kiteprior.compiler.state import EquationFit
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.expressions import Expression
from kiteprior.language.spec import Equation

BLOCKS = 5
_RIDGE = 0.02  # So that a term which only one block shows keeps the coefficient that it has.
_MOST_ROWS = 20_000


def held_out(
    law: Equation,
    fit: EquationFit,
    scaled: FloatArray,
    divisor: FloatArray,
    taught: BoolArray,
    groups: IntArray,
    value: Callable[[Expression], FloatArray],
) -> FloatArray:
    """`taught` are the sound rows that the fit saw, and `groups` numbers those that share coefficients.

    A law is linear in its coefficients, so leaving a block out is one more least-squares step.
    """
    if law.relation != "=" or not law.regressors or fit.coefficients is None:
        return scaled
    linear = [value(each.value) for each in law.regressors]
    curves = [(value(curve.factor), [value(each.value) for each in curve.inputs]) for curve in law.curves]

    def design(rows: IntArray) -> FloatArray:
        splines = zip(fit.groups.splines if fit.groups else (), curves, strict=True)
        bases = [own.basis([each[rows] for each in inputs]) * by[rows, None] for own, (by, inputs) in splines]
        return np.column_stack([*(each[rows] for each in linear), *bases]) / divisor[rows, None]

    result, rows = scaled.copy(), np.flatnonzero(taught)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    for own in np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1):
        if len(own) < BLOCKS * (len(linear) + 10 * len(curves) + 2):
            continue
        blocks = np.array_split(own, BLOCKS)
        thinned = [block[:: len(own) // _MOST_ROWS + 1] for block in blocks]
        tables = [design(block) for block in thinned]
        # Orthonormal columns give the ridge one meaning, however large or alike the terms are.
        sizes = np.linalg.norm(np.vstack(tables), axis=0) + 1e-300
        _, lengths, axes = np.linalg.svd(np.vstack(tables) / sizes, full_matrices=False)
        kept = lengths > 1e-7 * lengths[0]
        basis = axes[kept].T / lengths[kept] / sizes[:, None]
        tables = [table @ basis for table in tables]
        far = 3 * np.quantile(np.abs(scaled[own]), 0.9)
        grams = np.array([table.T @ table for table in tables])
        moments = np.array(
            [table.T @ scaled[at].clip(-far, far) for table, at in zip(tables, thinned, strict=True)]
        )
        whole = moments.sum(axis=0)
        for block, gram, moment in zip(blocks, grams, moments, strict=True):
            step = np.linalg.solve((1 + _RIDGE) * np.eye(len(gram)) - gram, gram @ whole - moment)
            result[block] -= design(block) @ (basis @ step)
    return result
