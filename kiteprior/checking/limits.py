"""The limits that `check` holds rows to. With no training, they follow from `within` and the noise."""

from dataclasses import replace

import numpy as np

from kiteprior.checking.balance import Balance
from kiteprior.checking.judging import Limit
from kiteprior.checking.misfits import NEGLIGIBLE, Misfit, is_exact_claim
from kiteprior.checking.survey import Survey
from kiteprior.compiler.residuals import stated_limit
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.language.spec import Equation

_NOISE_WIDTHS = 6.0
_ROUNDING = 1e-6  # A residual of exactly `within` is within it.

RULE_LIMIT = Limit(0.5, 1.0)
NO_LIMIT = Limit(np.inf, 1.0)


def row_tolerances(
    survey: Survey,
    law: Equation,
    balance: Balance,
    misfit: Misfit | None,
    width: FloatArray,
    usable: BoolArray,
) -> FloatArray:
    """`width` is each row's divisor beside a typical row's."""
    if law.limit is not None:
        return stated_limit(law, survey.everything.value)
    stated = np.full(len(width), law.within)
    if law.tolerance is not None:
        stated = survey.everything.value(law.tolerance) / law.unit.scale
    if is_exact_claim(law):
        return stated
    # A wrong law must not widen its own tolerance.
    if (noise := misfit.attainable if misfit else None) is None:
        noise = replace(balance, residual=balance.residual / width[usable]).scatter
    negligible = min(NEGLIGIBLE * balance.variation / law.unit.scale, 10 * law.within or np.inf)
    return np.maximum(np.maximum(stated, negligible), _NOISE_WIDTHS * noise / law.unit.scale * width)


def limit_of(tolerances: FloatArray, typical: float, divisor: float) -> Limit:
    """Where all rows have the `typical` tolerance, their divisors are the fit's own `divisor`."""
    size = typical / divisor or 1.0
    return Limit(size * (1 + _ROUNDING), tolerances / size)
