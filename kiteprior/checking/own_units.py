"""Laws and their coefficients in the units that the user wrote."""

from collections.abc import Sequence
from dataclasses import replace

from kiteprior.checking.results import Coefficient
from kiteprior.language.expressions import Constant
from kiteprior.language.spec import Constraint, Equation, Spec
from kiteprior.language.written_units import shown


def in_own_units(spec: Spec) -> Spec:
    return replace(spec, constraints=tuple(map(_in_own_unit, spec.constraints)))


def _in_own_unit(law: Constraint) -> Constraint:
    if not isinstance(law, Equation):
        return law
    unit = shown(law.unit)
    return replace(law, unit=unit, within=law.within * (law.unit.scale / unit.scale))


def coefficients(law: Equation, fitted: Sequence[float]) -> tuple[Coefficient, ...]:
    """`fitted` is in SI, where temperatures and pressures count from absolute zero."""
    pairs = list(zip(law.regressors, fitted, strict=True))
    zeros = sum(term.zero for term in law.terms) + sum(one.zero * value for one, value in pairs)
    found = []
    for regressor, value in pairs:
        unit = shown(regressor.unit)
        if regressor.text == "1":
            if law.curves:  # A curve's level is its own.
                continue
            if law.kind == "law" and isinstance(regressor.value, Constant):
                value += zeros / regressor.value.value
                unit = law.measured.unit if law.measured.unit.offset else unit
        found.append(Coefficient(regressor.text, value / unit.scale, unit.text))
    return tuple(found)
