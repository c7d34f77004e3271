"""An equation's numbers on the normal rows, and the measures of how well it closes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kiteprior.compiler.regression import ROUNDING, deviation, least_squares, root_mean_square
from kiteprior.data.series import FloatArray
from kiteprior.language.spec import BASE_DIMENSIONS, Equation

_FOLDS = 5
_ROWS_FOR_FOLDS = 20_000
_TEMPERATURE = tuple(float(name == "temperature") for name in BASE_DIMENSIONS)
_LARGE_TEMPERATURE = 20.0


@dataclass(frozen=True, eq=False)
class Balance:
    """One row for each normal row where the equation can be checked. Everything is in SI."""

    equation: Equation
    terms: FloatArray
    regressors: FloatArray
    residual: FloatArray

    @cached_property
    def rms(self) -> float:
        return root_mean_square(self.residual)

    @cached_property
    def moving_terms(self) -> list[float]:
        """The standard deviation of each term that has one."""
        return [spread for term in self.terms.T if (spread := deviation(term))]

    @property
    def variation(self) -> float:
        """How much the terms move; for constant terms, the rounding in them."""
        return float(np.hypot.reduce(self.moving_terms)) or ROUNDING * self.size

    @cached_property
    def size(self) -> float:
        size = max(root_mean_square(term) for term in self.terms.T)
        # Beside the distance to absolute zero, any error of temperature would look small.
        return min(size, _LARGE_TEMPERATURE) if self.equation.unit.dimension == _TEMPERATURE else size

    @property
    def noise(self) -> float:
        """The part of the residual that changes from row to row."""
        return root_mean_square(np.diff(self.residual)) / 2**0.5

    @property
    def scatter(self) -> float:
        """The residual's spread, whatever the worst quarter of the rows do. It is σ for Gaussian noise."""
        return float(np.quantile(np.abs(self.residual), 0.75, method="lower")) / 1.15

    def closure(self, rms: float) -> float:
        """The share of the terms' variance that cancels: 1 for an identity, 0 for unrelated signals."""
        return 1 - min(rms / self.variation, 1.0) ** 2 if self.variation else float(not rms)

    def held_out_rms(self) -> float:
        """Each stretch of rows under a fit to the others. Two slow signals always seem related in sample."""
        if len(self.residual) < _FOLDS * self.regressors.shape[1] or not self.regressors.shape[1]:
            return self.rms
        thinned = slice(None, None, len(self.residual) // _ROWS_FOR_FOLDS + 1)
        total, columns, errors = self.terms[thinned].sum(axis=1), self.regressors[thinned], []
        for fold in np.array_split(np.arange(len(total)), _FOLDS):
            solution = least_squares(np.delete(columns, fold, axis=0), -np.delete(total, fold))
            errors.append(total[fold] + columns[fold] @ solution.coefficients)
        return root_mean_square(np.concatenate(errors))

    def refit(self, total: FloatArray, extra: FloatArray | None = None) -> tuple[float, float]:
        """The RMS of `total` once the unknowns and `extra` are fitted, and the factor that `extra` got."""
        columns = self.regressors if extra is None else np.column_stack([self.regressors, extra])
        if not columns.shape[1]:
            return root_mean_square(total), 0.0
        coefficients = least_squares(columns, -total).coefficients
        return root_mean_square(total + columns @ coefficients), float(coefficients[-1])
