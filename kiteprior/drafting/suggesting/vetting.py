"""Holding proposals to `lint` and `check`, on the validation rows too. One that fails gives way."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kiteprior.checking.constraints import check_constraint
from kiteprior.checking.results import ConstraintCheck
from kiteprior.checking.survey import Survey
from kiteprior.compiler.equation_fit import fit_equation
from kiteprior.compiler.residuals import FittedEquation
from kiteprior.compiler.windows import lowest
from kiteprior.drafting.suggesting.document import Document
from kiteprior.drafting.suggesting.proposals import Proposal, Section
from kiteprior.drafting.suggesting.spelling import rounded_up
from kiteprior.drafting.suggesting.terms import span
from kiteprior.language import Analysis
from kiteprior.language.spec import Constraint, Equation

# Far enough under what `check` refuses for the law to pass on later rows as well.
_MOST_BROKEN = 0.015
_WAITS = (0, 2, 3, 5)  # Rows.
_MOST_LOOSENINGS = 5
_WIDENING = 1.25


def vet(
    proposals: Sequence[Proposal], document: Document, survey: Survey, advance: Callable[[], None]
) -> list[Proposal]:
    current, sound = list(proposals), set[Proposal]()
    while True:
        analysis, refused = document.analysed(current)
        if not refused and sound.issuperset(current):
            return current
        outcomes = {each: each.fallback for each in refused} or _checked(
            [each for each in current if each not in sound], analysis, survey, sound, advance
        )
        current = [kept for each in current if (kept := outcomes.get(each, each))]


def _checked(
    proposals: Sequence[Proposal],
    analysis: Analysis,
    survey: Survey,
    sound: set[Proposal],
    advance: Callable[[], None],
) -> dict[Proposal, Proposal | None]:
    """What becomes of each. Those that hold are added to `sound`."""
    assert analysis.spec is not None
    constraints = {each.name: each for each in analysis.spec.constraints}
    outcomes = {}
    for proposal in proposals:
        held = (
            _held(proposal, constraints[proposal.name], survey) if proposal.name in constraints else proposal
        )
        sound.update([held] if held else [])
        outcomes[proposal] = held or proposal.fallback
        advance()
    return outcomes


def _held(proposal: Proposal, constraint: Constraint, survey: Survey) -> Proposal | None:
    """The proposal, loosened if normal rows need that; None if the data does not bear it out."""
    current, first = proposal, None
    for _ in range(_MOST_LOOSENINGS):
        survey.findings.clear()
        result = check_constraint(survey, constraint)
        codes = {each.code for each in survey.findings if each.subject == constraint.name}
        if not isinstance(constraint, Equation):
            return None if codes else proposal
        if codes - {"broken"}:
            return None
        if result.verdict != "disagrees" and result.broken <= _MOST_BROKEN * result.checked:
            return _explained(current, first, current.within > proposal.within) if first else proposal
        first, tolerance = first or result, result.tolerance or 0.0
        # A change law sees a jump on one row only, so it cannot wait.
        lasts, size = _needed(constraint, survey, may_wait=proposal.section is not Section.CHANGES)
        if lasts == constraint.lasts:
            size = max(size, _WIDENING * tolerance)
        units = constraint.unit.scale / proposal.unit.scale
        within = rounded_up(size * units) if size > tolerance else current.within
        current = replace(current, within=within, lasts=span(survey.spec, lasts) if lasts else "")
        constraint = replace(constraint, within=within / units, lasts=lasts)
    return None


def _explained(proposal: Proposal, strict: ConstraintCheck, widened: bool) -> Proposal:
    """`strict` is how it fared before it was loosened."""
    remark = f"{strict.broken / strict.checked:.0%} of rows stray far from it"
    if widened:
        remark += f", most at {strict.worst[0].time}, so `within` is wide. If those were faults, label them."
    else:
        remark += ", but briefly, so `for` waits them out."
    return replace(proposal, evidence=f"{proposal.evidence} {remark}", loosened=widened)


def _needed(equation: Equation, survey: Survey, may_wait: bool) -> tuple[int, float]:
    """The `for` and the `within` that nearly all normal rows meet. Brief strays are better waited out."""
    fit = fit_equation(equation, survey.normal_sample, [])
    sizes = np.abs(survey.normal_sample.gather(lambda each: FittedEquation(equation, fit, each).residual))
    sizes = sizes[~np.isnan(sizes)]
    needed = {
        lasts: float(np.nanquantile(lowest(sizes, lasts or 1), 1 - 0.8 * _MOST_BROKEN))
        for lasts in (_WAITS if may_wait else (0,))
    }
    # Each row of waiting delays every alarm, so it has to buy a limit that is clearly narrower.
    return min(needed.items(), key=lambda each: each[1] * (each[0] or 1))
