"""Counting the rows on which a law or a rule is broken."""

import numpy as np

from kiteprior.checking.results import ConstraintCheck, Severity
from kiteprior.checking.survey import Survey
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.language.spec import Constraint, Equation
from kiteprior.language.writing import counted


def subject(constraint: Constraint) -> str:
    return f"{constraint.kind} '{constraint.name}'"


def tally(survey: Survey, constraint: Constraint, residual: FloatArray, broken: BoolArray) -> ConstraintCheck:
    checked = ~np.isnan(residual)
    imperfect = np.flatnonzero(survey.normal & checked & (residual != 0))
    worst = imperfect[np.argsort(-np.abs(residual[imperfect]), kind="stable")]
    return ConstraintCheck(
        name=constraint.name,
        kind=constraint.kind,
        verdict="untested",
        rows=int(survey.normal.sum()),
        checked=int((checked & survey.normal).sum()),
        broken=int((broken & survey.normal).sum()),
        event_checked=int((checked & survey.in_event).sum()),
        event_broken=int((broken & survey.in_event).sum()),
        worst=survey.places(worst, residual if isinstance(constraint, Equation) else None),
    )


def report_broken(
    survey: Survey, constraint: Constraint, result: ConstraintCheck, severity: Severity
) -> None:
    amount = (
        "" if result.tolerance is None else f" by more than {result.tolerance:.3g} {result.unit}".rstrip()
    )
    message = (
        f"{subject(constraint)} is broken{amount} on {result.broken:,} of "
        f"{counted(result.checked, 'normal row')} ({result.broken / result.checked:.2%})"
    )
    hint = "if the plant was at fault then, label those rows; if not, correct the spec"
    if isinstance(constraint, Equation):
        hint += " or widen `within`" if constraint.within else " or state a tolerance with `within`"
    survey.report("broken", severity, constraint, message, hint, result.broken, result.worst[: result.broken])
