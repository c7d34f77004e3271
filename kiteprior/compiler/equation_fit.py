"""Fitting one law or balance on its normal rows."""

from dataclasses import replace

import numpy as np

from kiteprior.compiler.equation_rows import EquationRows
from kiteprior.compiler.groups import GroupFitter
from kiteprior.compiler.regression import deviation
from kiteprior.compiler.residuals import FittedEquation
from kiteprior.compiler.robust import robust_least_squares
from kiteprior.compiler.sample import Sample
from kiteprior.compiler.set_aside import OUTLIERS, scattered, spans_of, times_text
from kiteprior.compiler.state import EquationFit
from kiteprior.data.series import BoolArray, Note
from kiteprior.language.spec import Equation
from kiteprior.language.writing import counted

_ROWS_FOR_A_CURVE = 10
_NEGLIGIBLE_EXCESS = 1e-3  # Of the terms, for a bound that was never passed.


def fit_equation(
    equation: Equation, normal: Sample, notes: list[Note], *, vouched: bool = False
) -> EquationFit:
    """If the rows are `vouched` for, none is left out for lying far off."""
    data = EquationRows.of(equation, normal)
    rows = len(data)
    unknowns = len(equation.regressors) + _ROWS_FOR_A_CURVE * len(equation.curves)
    if rows < unknowns:
        message = (
            f"{_subject(equation)} has {unknowns} unknowns but only {rows} normal rows "
            "where it can be checked, so it stays unchecked"
        )
        notes.append(Note("unfitted", message, rows, warning=True))
        return EquationFit(None, rows, 0.0, equation.within or 1.0)

    floor = np.inf if vouched else max(equation.within * equation.unit.scale, 1000 * data.rounding)
    if rows and (equation.curves or equation.tolerance or equation.per_series or equation.per_modes):
        fit, kept = _grouped_fit(equation, normal, data, floor)
    else:
        fit, kept = _plain_fit(equation, data, floor, notes)
    if count := int((~kept).sum()):
        left_out = data.usable.copy()
        left_out[data.usable] = ~kept
        when = times_text(normal.dataset, spans_of(scattered(normal.masks, left_out)))
        message = f"{_subject(equation)}: its fit leaves out {counted(count, 'row')} far off it, at {when}"
        notes.append(Note(OUTLIERS, message, count, column=equation.name))
    if fit.divisor:
        return fit
    if equation.relation != "=" and data.size:
        return replace(fit, divisor=_NEGLIGIBLE_EXCESS * data.size / equation.unit.scale)
    cause = "has no spread on the normal rows" if rows else "cannot be checked on any normal row"
    divisor = f"1 {equation.unit.text}".strip()
    message = (
        f"{_subject(equation)} {cause}, so it is divided by {divisor}; state its tolerance with `within`"
    )
    notes.append(Note("zero-spread", message, rows, warning=True))
    return replace(fit, divisor=1.0)


def _subject(equation: Equation) -> str:
    return f"{equation.kind} '{equation.name}'"


def _plain_fit(
    equation: Equation, data: EquationRows, floor: float, notes: list[Note]
) -> tuple[EquationFit, BoolArray]:
    solution, kept = robust_least_squares(data.regressors, -data.total, floor)
    coefficients = solution.coefficients
    if solution.rank < len(coefficients):
        message = (
            f"{_subject(equation)}: the normal rows settle only {solution.rank} of its {len(coefficients)} "
            "unknowns, because some terms are constant or move together"
        )
        notes.append(Note("underdetermined", message, len(data), warning=True))
    spread = deviation((data.total + data.regressors @ coefficients)[kept])
    spread = spread / equation.unit.scale if spread > data.rounding else 0.0
    return EquationFit(tuple(coefficients.tolist()), len(data), spread, max(spread, equation.within)), kept


def _grouped_fit(
    equation: Equation, normal: Sample, data: EquationRows, floor: float
) -> tuple[EquationFit, BoolArray]:
    assets, names = normal.assets()
    groups, kept = GroupFitter(equation, data, floor).fit(assets[data.usable], names)
    pooled = groups.nearest(None, None)
    fit = EquationFit(groups.parted(pooled)[0], len(data), pooled.spread, 0.0, groups)
    divisors = normal.gather(lambda each: FittedEquation(equation, fit, each).divisor)[data.usable]
    return replace(fit, divisor=float(np.median(divisors[divisors > 0])) if divisors.any() else 0.0), kept
