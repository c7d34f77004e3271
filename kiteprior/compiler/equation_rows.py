"""An equation's numbers on the rows that it is fitted on, in SI."""

from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.regression import ROUNDING
from kiteprior.compiler.sample import Sample
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.expressions import Constant, Expression
from kiteprior.language.spec import Equation


def spread_inputs(equation: Equation) -> list[Expression]:
    """What the spread is learned along."""
    along = [each.value for curve in equation.curves for each in curve.inputs]
    return along if equation.tolerance is None else [*along, equation.tolerance]


def one_sided(equation: Equation, gap: FloatArray) -> FloatArray:
    """Zero on the side that the law allows."""
    if equation.relation == "=":
        return gap
    return (np.minimum if equation.relation == ">=" else np.maximum)(gap, 0.0)


@dataclass(frozen=True, eq=False)
class EquationRows:
    usable: BoolArray  # Which rows of the sample these are.
    total: FloatArray  # Of the terms.
    regressors: FloatArray
    factors: FloatArray  # Rows × curves.
    along: FloatArray  # Rows × spread inputs, which begin with the inputs of the curves.
    modes: IntArray  # 0 without modes.
    size: float  # Of the largest term, on most rows.

    @classmethod
    def of(cls, equation: Equation, sample: Sample) -> "EquationRows":
        total, size = np.where(sample.holds(equation.guard), 0.0, np.nan), np.zeros(len(sample))
        # In a one-sided law a stated constant is a margin, which the fit's own constant must not undo.
        margins = equation.relation != "=" and bool(equation.regressors)
        with np.errstate(all="ignore"):
            for term in equation.terms:
                if not (margins and isinstance(term.value, Constant)):
                    values = sample.value(term.value)
                    total, size = total + values, np.maximum(size, np.abs(values))
        if not equation.regressors:  # A bound has nothing to fit, so only what passes it is noise.
            total = one_sided(equation, total)
        tables = [
            sample.table([regressor.value for regressor in equation.regressors]),
            sample.table([curve.factor for curve in equation.curves]),
            sample.table(spread_inputs(equation)),
            sample.table([equation.per_modes.index if equation.per_modes else Constant(0.0)]),
        ]
        usable = np.logical_and.reduce(
            [np.isfinite(total), *(np.isfinite(each).all(axis=1) for each in tables)]
        )
        regressors, factors, along, modes = (table[usable] for table in tables)
        usual_size = float(np.quantile(size[usable], 0.9)) if usable.any() else 0.0
        return cls(
            usable, total[usable], regressors, factors, along, modes[:, 0].astype(np.int64), usual_size
        )

    @property
    def rounding(self) -> float:
        return ROUNDING * self.size

    def __len__(self) -> int:
        return len(self.total)
