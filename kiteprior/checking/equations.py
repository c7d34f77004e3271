"""A law or a balance against the data: first whether it is right at all, then on which rows it fails."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kiteprior.checking.balance import Balance
from kiteprior.checking.own_units import coefficients
from kiteprior.checking.repairs import best_repair
from kiteprior.checking.results import ConstraintCheck, Severity
from kiteprior.checking.sensors import report_gross
from kiteprior.checking.survey import Survey
from kiteprior.checking.tally import report_broken, subject, tally
from kiteprior.compiler.equation_fit import fit_equation
from kiteprior.compiler.equation_rows import as_fitted
from kiteprior.compiler.fit_summaries import FitSummaries
from kiteprior.compiler.regression import root_mean_square
from kiteprior.compiler.residuals import FittedEquation
from kiteprior.compiler.screening import blamed_zeros
from kiteprior.compiler.state import EquationFit
from kiteprior.compiler.transform import variables_of
from kiteprior.compiler.windows import lasted
from kiteprior.data.series import BoolArray, FloatArray, Note
from kiteprior.language.spec import Equation

_NEGLIGIBLE = 0.05  # A residual this small beside the terms says nothing against a law.
_NOISE_WIDTHS = 6.0
_DROPOUT_SPREADS = 10.0
_MANY_ROWS = 0.05
_EPISODE_ROWS = 6
_EPISODE_SHARE = 0.02


class _Misfit(NamedTuple):
    code: str
    severity: Severity
    message: str
    hint: str
    attainable: float | None = None  # The RMS that a right law would leave, in SI.


def check_equation(survey: Survey, equation: Equation) -> ConstraintCheck:
    notes: list[Note] = []
    fit = fit_equation(equation, survey.normal_sample, notes)
    residual = survey.everything.gather(lambda each: FittedEquation(equation, fit, each).residual)
    # How wide each row's tolerance is beside a typical row's.
    width = survey.everything.gather(lambda each: FittedEquation(equation, fit, each).divisor) / fit.divisor
    residual[_dropouts(survey, equation, np.abs(residual) > _DROPOUT_SPREADS * fit.divisor * width)] = np.nan
    usable = survey.normal & ~np.isnan(residual)
    if fit.coefficients is None or not usable.any():
        return tally(survey, equation, residual, np.zeros(len(residual), dtype=bool))
    for note in notes:
        if note.code == "underdetermined":
            survey.report(note.code, "warning", equation, note.message, "remove the terms that add nothing")

    unit = equation.unit
    balance = _balance(survey, equation, fit, usable)
    # A bound says nothing of how its two sides move together.
    misfit = _misfit(survey, balance, usable) if balance.equation.relation == "=" else None
    tolerances = _tolerances(
        survey, equation, replace(balance, residual=balance.residual / width[usable]), misfit, width
    )
    tolerance = float(np.median(tolerances[usable]))
    broken = np.abs(residual) > tolerances * (1 + 1e-6)  # A residual of exactly `within` is within it.
    if equation.lasts > 1:
        broken = (lasted(broken.astype(np.float64), equation.lasts) == 1) & survey.follows(equation.lasts - 1)
    summaries = FitSummaries(equation, fit, survey.normal_sample)
    result = replace(
        tally(survey, equation, residual, broken),
        unit=unit.text,
        tolerance=tolerance,
        bias=float(np.sum(residual[usable] / usable.sum())),
        rms=balance.rms / unit.scale,
        closure=balance.closure(balance.rms) if balance.equation.relation == "=" else None,
        curves=summaries.curves(),
        fleet=summaries.fleet(),
        coefficients=coefficients(equation, fit.coefficients),
    )
    if misfit:
        worst = result.worst[: result.broken]
        survey.report(
            misfit.code, misfit.severity, equation, misfit.message, misfit.hint, result.broken, worst
        )
    if not (misfit and misfit.severity == "error") and (
        severity := _breach(survey, equation, (residual * broken)[usable], broken[usable], tolerances[usable])
    ):
        report_broken(survey, equation, result, severity)
    return result


def _balance(survey: Survey, equation: Equation, fit: EquationFit, usable: BoolArray) -> Balance:
    """Curves and groups stand in it as one fitted column. A one-sided fit is judged without its margin."""
    equation, sample = as_fitted(equation), survey.everything
    if fit.groups and equation.regressors:
        fitted = sample.gather(lambda each: FittedEquation(equation, fit, each).fitted_part())
        columns = np.column_stack([np.ones(len(fitted)), fitted])
    else:
        columns = sample.table([regressor.value for regressor in equation.regressors])
    residual = sample.gather(lambda each: FittedEquation(equation, fit, each).residual) * equation.unit.scale
    terms = sample.table([term.value for term in equation.terms])
    return Balance(equation, terms[usable], columns[usable], residual[usable])


def _dropouts(survey: Survey, equation: Equation, far_off: BoolArray) -> BoolArray:
    """The rows that a lone zero spoils. Its sensor gets the finding, and the law does not."""
    own = variables_of(equation)
    sensors = {
        variable: survey.everything.column(index)
        for index, variable in enumerate(survey.spec.variables)
        if variable.name in own
    }
    blamed = blamed_zeros(equation, list(sensors.values()), far_off & survey.normal)
    for (variable, values), rows in zip(sensors.items(), blamed, strict=True):
        if len(positions := np.flatnonzero(rows & (values == 0))):
            reason = f"it drops to 0 for a moment, against {subject(equation)}"
            report_gross(survey, variable, positions, values, reason)
    return np.asarray(blamed.any(axis=0))


def _is_exact_claim(equation: Equation) -> bool:
    """A `fit` is an approximation, so there `within` only stands for the sensors' resolution."""
    return bool(equation.within or equation.tolerance or equation.relation != "=") and not equation.regressors


def _tolerances(
    survey: Survey, equation: Equation, balance: Balance, misfit: _Misfit | None, width: FloatArray
) -> FloatArray:
    """One for each row."""
    stated = np.full(len(width), equation.within)
    if equation.tolerance is not None:
        stated = survey.everything.value(equation.tolerance) / equation.unit.scale
    if _is_exact_claim(equation):
        return stated
    # A wrong law must not widen its own tolerance.
    noise = misfit.attainable if misfit and misfit.attainable is not None else balance.scatter
    negligible = min(_NEGLIGIBLE * balance.variation / equation.unit.scale, 10 * equation.within or np.inf)
    return np.maximum(np.maximum(stated, negligible), _NOISE_WIDTHS * noise / equation.unit.scale * width)


def _misfit(survey: Survey, balance: Balance, usable: BoolArray) -> _Misfit | None:
    equation = balance.equation
    excused = 0.0 if _is_exact_claim(equation) else _NEGLIGIBLE * balance.variation
    if equation.tolerance is not None:
        excused = max(excused, root_mean_square(survey.everything.value(equation.tolerance)[usable]))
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
        return _Misfit(repair.code, "error", message, repair.hint, repair.rms)
    # A residual that comes from a few rows points at those rows, and not at the law.
    return _poor_closure(balance) if balance.scatter > 0.3 * balance.rms else None


def _poor_closure(balance: Balance) -> _Misfit | None:
    equation = balance.equation
    stated = int(balance.terms.any(axis=0).sum())
    if stated == 1 and _explains_nothing(equation):
        if equation.regressors or equation.within:
            return None
        message = f"{_leaves(balance)}, and has no second term to compare that with"
        return _Misfit("no-scale", "warning", message, "state its tolerance with `within`")

    closure = balance.closure(balance.held_out_rms())
    if balance.rms <= _NEGLIGIBLE * balance.size:
        # A steady plant leaves only noise to explain, which no law does.
        if closure >= 0.1 or (len(balance.moving_terms) == 1 and _explains_nothing(equation)):
            return None
        message = f"{_leaves(balance)}, which is small, but as large as the variation in its terms"
        return _Misfit("weak", "warning", message, "the plant may move too little here to test it")

    message = f"{_leaves(balance)}, against terms that vary by {_amount(balance, balance.variation)}"
    hint = "check its form and look for a missing term; if it is only this rough, say so with `within`"
    systematic = balance.noise < 0.5 * balance.rms
    if closure < 0.2 if equation.regressors else closure < 0.5 or systematic:
        return _Misfit("does-not-close", "error", f"{message}: it does not hold", hint, 0.0)
    return _Misfit("weak", "warning", f"{message}: it explains little", hint) if closure < 0.5 else None


def _explains_nothing(equation: Equation) -> bool:
    """It states a level, and nothing that the level depends on."""
    return len(equation.regressors) <= 1 and not equation.curves


def _amount(balance: Balance, si_value: float) -> str:
    unit = balance.equation.unit
    return f"{si_value / unit.scale if si_value > 1e-9 * balance.rms else 0:.3g} {unit.text}".rstrip()


def _leaves(balance: Balance) -> str:
    return f"{subject(balance.equation)} leaves an RMS residual of {_amount(balance, balance.rms)}"


def _breach(
    survey: Survey, equation: Equation, residual: FloatArray, broken: BoolArray, tolerance: FloatArray
) -> Severity | None:
    """Noise has tails, so a few scattered rows just past the tolerance are counted and no more."""
    count, rows = int(broken.sum()), len(broken)
    edges = np.flatnonzero(np.diff(np.r_[False, broken, False]))
    lengths = edges[1::2] - edges[::2]
    in_episodes = int(lengths[lengths >= _EPISODE_ROWS].sum())
    exact = _is_exact_claim(equation)
    gross = int((np.abs(residual) > (3 if exact else 10) * tolerance).sum())
    if count > _MANY_ROWS * rows or in_episodes > _EPISODE_SHARE * rows or (exact and gross):
        return survey.severity(count, rows)
    return "warning" if in_episodes or gross or (exact and count) else None
