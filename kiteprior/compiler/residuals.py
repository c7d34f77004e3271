"""How far each row is from satisfying a law, a balance or a rule."""

from collections.abc import Sequence

import numpy as np

from kiteprior.compiler.evaluator import Evaluator, add, finite
from kiteprior.data.series import FloatArray
from kiteprior.language.spec import Equation, Rule


def equation_residual(
    equation: Equation, coefficients: Sequence[float] | None, evaluator: Evaluator
) -> FloatArray:
    """In the equation's own unit. An equation that could not be fitted is unchecked everywhere."""
    if coefficients is None:
        return np.full(len(evaluator.series), np.nan)
    total = np.where(evaluator.condition(equation.guard) == 1, 0.0, np.nan)
    with np.errstate(all="ignore"):
        for term in equation.terms:
            total = add(total, evaluator.value(term.value))
        for coefficient, regressor in zip(coefficients, equation.regressors, strict=True):
            total = add(total, coefficient * evaluator.value(regressor.value))
        return finite(total / equation.unit.scale)


def rule_residual(rule: Rule, evaluator: Evaluator) -> FloatArray:
    return np.where(evaluator.condition(rule.guard) == 1, 1 - evaluator.condition(rule.holds), np.nan)
