"""An equation's numbers on the rows that it is fitted on, in SI."""

from dataclasses import dataclass, replace

import numpy as np

from kiteprior.compiler.directions import TURN, unwrapped
from kiteprior.compiler.regression import ROUNDING
from kiteprior.compiler.sample import Sample
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.expressions import Constant, Expression
from kiteprior.language.spec import Equation


def spread_inputs(equation: Equation) -> list[Expression]:
    """What the spread is learned along."""
    along = [each.value for curve in equation.curves for each in curve.inputs]
    return along if equation.tolerance is None else [*along, equation.tolerance]


def as_fitted(equation: Equation) -> Equation:
    """In a one-sided law a stated constant is a margin, which the coefficients must not undo."""
    if equation.relation == "=" or not equation.regressors:
        return equation
    terms = tuple(term for term in equation.terms if not isinstance(term.value, Constant))
    return replace(equation, terms=terms, margin=1.0, relation="=")


def round_the_compass(equation: Equation, gap: FloatArray, scale: float = 1.0) -> FloatArray:
    """Less the whole turns, if it is between directions. `scale` turns it into SI.

    The constants of a one-sided law are a margin on the difference, and no part of it.
    """
    if not equation.circular:
        return gap
    constants = [term.value.value for term in equation.terms if isinstance(term.value, Constant)]
    margin = 0.0 if equation.relation == "=" else sum(constants)
    return gap - TURN / scale * np.round((gap * scale - margin) / TURN)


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
        with np.errstate(all="ignore"):
            for term in as_fitted(equation).terms:
                values = sample.value(term.value)
                total, size = total + values, np.maximum(size, np.abs(values))
        if not equation.regressors:  # A bound has nothing to fit, so only what passes it is noise.
            total = one_sided(equation, round_the_compass(equation, total))
        tables = [
            sample.table([regressor.value for regressor in equation.regressors]),
            sample.table([curve.factor for curve in equation.curves]),
            sample.table(spread_inputs(equation)),
            sample.table([equation.per_modes.index if equation.per_modes else Constant(0.0)]),
        ]
        usable = np.logical_and.reduce(
            [np.isfinite(total), *(np.isfinite(each).all(axis=1) for each in tables)]
        )
        regressors, factors, along, mode = (table[usable] for table in tables)
        total, modes = total[usable], mode[:, 0].astype(np.int64)
        if equation.circular and equation.regressors:
            total = unwrapped(
                total, regressors, sample.assets()[0][usable] * (modes.max(initial=0) + 1) + modes
            )
        usual_size = float(np.quantile(size[usable], 0.9)) if usable.any() else 0.0
        return cls(usable, total, regressors, factors, along, modes, usual_size)

    @property
    def rounding(self) -> float:
        return ROUNDING * self.size

    def __len__(self) -> int:
        return len(self.total)
