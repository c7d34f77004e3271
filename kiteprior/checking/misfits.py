"""Whether an equation is right at all, before any one row is held against it."""

from typing import NamedTuple

from kiteprior.checking.balance import Balance
from kiteprior.checking.repairs import best_repair
from kiteprior.checking.results import Severity
from kiteprior.checking.survey import Survey, subject
from kiteprior.compiler.regression import root_mean_square
from kiteprior.compiler.transform import variables_of
from kiteprior.data.series import BoolArray
from kiteprior.language.spec import Equation

NEGLIGIBLE = 0.05  # A residual this small beside the terms says nothing against a law.


class Misfit(NamedTuple):
    code: str
    severity: Severity
    message: str
    hint: str
    attainable: float | None = None  # The RMS that a right law would leave, in SI.


def is_exact_claim(equation: Equation) -> bool:
    """A `fit` is an approximation, so there `within` only stands for the sensors' resolution."""
    return bool(equation.within or equation.tolerance or equation.relation != "=") and not equation.regressors


def find_misfit(survey: Survey, balance: Balance, usable: BoolArray) -> Misfit | None:
    equation = balance.equation
    if equation.relation != "=":  # A bound says nothing of how its two sides move together.
        return None
    excused = 0.0 if is_exact_claim(equation) else NEGLIGIBLE * balance.variation
    for stated in filter(None, (equation.tolerance, equation.limit)):
        excused = max(excused, root_mean_square(survey.everything.value(stated)[usable]))
    if balance.rms <= max(excused, equation.within * equation.unit.scale):
        return None
    own = variables_of(equation)
    others = (
        (variable.name, survey.everything.column(index)[usable])
        for index, variable in enumerate(survey.spec.variables)
        if variable.name not in own
    )
    dimensions = {variable.unit.dimension for variable in survey.spec.variables if variable.name in own}
    if repair := best_repair(balance, others, dimensions):
        message = f"{_leaves(balance)}, but {_amount(balance, repair.rms)} with {repair.change}"
        return Misfit(repair.code, "error", message, repair.hint, repair.rms)
    # A residual that comes from a few rows points at those rows, and not at the law.
    return _poor_closure(balance) if balance.scatter > 0.3 * balance.rms else None


def _poor_closure(balance: Balance) -> Misfit | None:
    equation = balance.equation
    stated = int(balance.terms.any(axis=0).sum())
    if stated == 1 and _explains_nothing(equation):
        if equation.regressors or equation.within:
            return None
        message = f"{_leaves(balance)}, and has no second term to compare that with"
        return Misfit("no-scale", "warning", message, "state its tolerance with `within`")

    closure = balance.closure(balance.held_out_rms())
    if balance.rms <= NEGLIGIBLE * balance.size:
        # A steady plant leaves only noise to explain, which no law does.
        if closure >= 0.1 or (len(balance.moving_terms) == 1 and _explains_nothing(equation)):
            return None
        message = f"{_leaves(balance)}, which is small, but as large as the variation in its terms"
        return Misfit("weak", "warning", message, "the plant may move too little here to test it")

    message = f"{_leaves(balance)}, against terms that vary by {_amount(balance, balance.variation)}"
    hint = "check its form and look for a missing term; if it is only this rough, say so with `within`"
    systematic = balance.noise < 0.5 * balance.rms
    if closure < 0.2 if equation.regressors else closure < 0.5 or systematic:
        return Misfit("does-not-close", "error", f"{message}: it does not hold", hint, 0.0)
    return Misfit("weak", "warning", f"{message}: it explains little", hint) if closure < 0.5 else None


def _explains_nothing(equation: Equation) -> bool:
    """It states a level, and nothing that the level depends on."""
    return len(equation.regressors) <= 1 and not equation.curves


def _amount(balance: Balance, si_value: float) -> str:
    unit = balance.equation.unit
    return f"{si_value / unit.scale if si_value > 1e-9 * balance.rms else 0:.3g} {unit.text}".rstrip()


def _leaves(balance: Balance) -> str:
    return f"{subject(balance.equation)} leaves an RMS residual of {_amount(balance, balance.rms)}"
