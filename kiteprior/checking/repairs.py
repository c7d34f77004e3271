"""The one small change that would make an equation close: a sign, a factor, a constant or a missing term."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kiteprior.checking.balance import Balance
from kiteprior.compiler.regression import ROUNDING, deviation, least_squares, root_mean_square
from kiteprior.data.series import FloatArray
from kiteprior.language.spec import Dimension
from kiteprior.language.units import parse_unit

# Noise in a term also pulls its best factor away from 1, but cannot both halve the residual and
# leave the term explaining half of the rest.
_GAIN = 2.0
_TERM_EXPLAINS = 0.5
_FACTOR_MATCH = 0.03
_CHECK_THE_TERM = "check the constants in that term, and the units of its variables"
# A factor, its usual cause, and a unit like one that the law must read for that cause to apply.
_UNIT_FACTORS = (
    (1e6, "a prefix, such as mL against m3", ""),
    (1000.0, "a prefix, such as L against m3 or W against kW", ""),
    (100.0, "a fraction against %, cm against m, or kPa against bar", ""),
    (10.0, "a prefix, such as mm against cm", ""),
    (60.0, "seconds against minutes, or minutes against hours", ""),
    (3600.0, "seconds against hours", ""),
    (24.0, "hours against days", ""),
    (86400.0, "seconds against days", ""),
    (3.6, "L/s against m3/h", "L/s"),
    (3.6, "kg/s against t/h", "kg/s"),
    (16.667, "L/min against m3/h", "L/s"),
    (15.85, "L/s against gpm", "L/s"),
    (4.403, "m3/h against gpm", "L/s"),
    (3.281, "metres against feet", "m"),
    (10.764, "m2 against ft2", "m"),
    (4.0, "a diameter taken for a radius", "m"),
    (14.504, "bar against psi", "bar"),
    (6.895, "kPa against psi", "bar"),
    (2.205, "kg against lb", "kg/s"),
    (1.8, "degC against degF", "K"),
)
_UNIT_OFFSETS = {273.15: "degC against K", 101325.0: "gauge against absolute pressure"}


class Repair(NamedTuple):
    rms: float  # SI, after the repair.
    code: str
    change: str
    hint: str


def best_repair(
    balance: Balance, others: Iterator[tuple[str, FloatArray]], dimensions: set[Dimension]
) -> Repair | None:
    """`others` are the variables that the equation does not read; `dimensions`, of those that it does."""
    if len(balance.residual) < balance.regressors.shape[1] + 3:
        return None
    candidates = sorted(
        _rescalings(balance, dimensions), key=lambda each: (each.code != "wrong-sign", each.rms)
    )
    if not balance.equation.regressors:
        candidates += [*_offset(balance), *_missing_terms(balance, others)]
    good = [repair for repair in candidates if repair.rms * _GAIN <= balance.rms]
    best = min((repair.rms for repair in good), default=0.0)
    # Among repairs that do about as well, the earlier kinds are the likelier mistakes.
    return next((repair for repair in good if repair.rms <= 1.3 * best + 1e-9 * balance.rms), None)


def _rescalings(balance: Balance, dimensions: set[Dimension]) -> Iterator[Repair]:
    total, terms = balance.terms.sum(axis=1), balance.equation.terms
    for index, term in enumerate(terms):
        values = balance.terms[:, index]
        rest = total - values
        rms, factor = balance.refit(rest, values)
        without = balance.refit(rest)[0]
        if without <= ROUNDING * root_mean_square(rest):  # The `fit` alone cancels the other terms.
            continue
        if not factor or rms >= math.sqrt(1 - _TERM_EXPLAINS) * without:
            continue
        # With two terms, either of them could be the wrong one.
        partner = terms[1 - index].text if len(terms) == 2 else None
        if factor < 0:
            which = f"`{term.text}`, or of `{partner}`," if partner else f"`{term.text}`"
            change = f"the sign of {which} reversed"
            yield Repair(balance.refit(rest - values)[0], "wrong-sign", change, "is it on the wrong side?")
        change = f"`{term.text}` multiplied by {factor:.4g}"
        change += f", or `{partner}` by {1 / factor:.4g}" if partner else ""
        # Noise biases the factor by about the share that stays unexplained.
        precise = rms**2 <= _FACTOR_MATCH * without**2
        hint = (
            _cause_of(factor, dimensions) if precise else f"noise makes that factor rough; {_CHECK_THE_TERM}"
        )
        yield Repair(rms, "wrong-factor", change, hint if factor > 0 else f"the sign is wrong too; {hint}")


def _cause_of(factor: float, dimensions: set[Dimension]) -> str:
    for known, cause, like in _UNIT_FACTORS:
        matches = abs(abs(math.log(abs(factor))) - math.log(known)) < _FACTOR_MATCH
        if matches and (not like or parse_unit(like).dimension in dimensions):
            return f"a factor of {known:g} suggests a wrong unit: {cause}"
    return _CHECK_THE_TERM


def _offset(balance: Balance) -> Iterator[Repair]:
    bias, unit = float(balance.residual.mean()), balance.equation.unit
    hint = "a steady term may be missing, or a sensor may have a zero error; `fit` can learn it"
    for offset, cause in _UNIT_OFFSETS.items():
        if math.isclose(abs(bias), offset, rel_tol=_FACTOR_MATCH):
            hint = f"that suggests a wrong unit: {cause}"
    amount = f"{bias / unit.scale:.4g} {unit.text}".strip()
    yield Repair(deviation(balance.residual), "wrong-offset", f"a constant {amount} taken off", hint)


def _missing_terms(balance: Balance, others: Iterator[tuple[str, FloatArray]]) -> Iterator[Repair]:
    for name, values in others:
        known = ~np.isnan(values)
        if known.mean() > 0.5 and deviation(values[known]) and known.sum() >= 20:
            columns = np.column_stack([np.ones(known.sum()), values[known]])
            residual = balance.residual[known]
            rms = root_mean_square(residual - columns @ least_squares(columns, residual).coefficients)
            if rms * _GAIN <= deviation(residual):
                yield Repair(rms, "missing-term", f"a term in `{name}`", f"the residual follows {name}")
