"""Where the inputs of a `fit` leave the range that it was learned on, and what that excuses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.compiler.state import EquationFit
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.expressions import readings
from kiteprior.language.spec import Equation

_MARGIN = 0.05  # Of the learned width. New rows pass the old extremes by a little all the time.
_DOUBTED_SHARE = 0.5  # Below 1, so that an input which runs away by itself still breaks the law.
_MOST_NOISE = 3.0  # Divisors, reached one learned width outside.


@dataclass(frozen=True)
class LearnedRange:
    regressor: int
    low: float  # SI, and signed as the regressor is.
    high: float

    def beyond(self, values: FloatArray) -> FloatArray:
        """How far outside each value is, with its sign; zero inside, or where it is unknown."""
        margin = _MARGIN * (self.high - self.low) + 1e-9 * max(abs(self.low), abs(self.high))
        return np.nan_to_num(values - np.clip(values, self.low - margin, self.high + margin))


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """One entry a row."""

    allowance: FloatArray  # Added to each limit, in divisors.
    farthest: IntArray  # The regressor that is farthest outside, or -1.


def fitted_inputs(equation: Equation) -> list[int]:
    """The regressors that read a sensor. A constant or a clock cannot leave its range."""
    return [index for index, regressor in enumerate(equation.regressors) if readings(regressor.value)]


def extrapolation(
    equation: Equation,
    fit: EquationFit,
    ranges: Sequence[LearnedRange],
    evaluator: Evaluator,
    checked: BoolArray,
) -> Extrapolation | None:
    """None if every `checked` row is inside."""
    beyond = np.array(
        [each.beyond(evaluator.value(equation.regressors[each.regressor].value)) for each in ranges]
    )
    beyond[:, ~checked] = 0
    if fit.coefficients is None or not beyond.any():
        return None
    change = np.zeros(beyond.shape[1])
    with np.errstate(all="ignore"):
        for each, distance in zip(ranges, beyond, strict=True):
            change += fit.coefficients[each.regressor] * distance
        widths = np.nan_to_num(np.abs(beyond) / np.array([[each.high - each.low] for each in ranges]))
        allowance = _DOUBTED_SHARE * np.abs(change) / (equation.unit.scale * fit.divisor)
    allowance = np.nan_to_num(allowance) + _MOST_NOISE * np.minimum(widths.max(axis=0), 1)
    farthest = np.array([each.regressor for each in ranges])[widths.argmax(axis=0)]
    return Extrapolation(allowance, np.where(beyond.any(axis=0), farthest, -1))
