"""Holding proposals to `lint` and `check`, on the validation rows too. One that fails gives way."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kiteprior.checking.constraints import check_constraint
from kiteprior.checking.survey import Survey
from kiteprior.language import Analysis
from kiteprior.language.spec import Constraint, Equation
from kiteprior.suggesting.document import Document
from kiteprior.suggesting.proposals import Proposal
from kiteprior.suggesting.spelling import rounded_up

# Far enough under what `check` refuses for the law to pass on later rows as well.
_MOST_BROKEN = 0.015
_WIDENING = 1.5
_MOST_WIDENINGS = 20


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
    """The proposal, with a wider `within` if normal rows need one; None if the data does not bear it out."""
    widened = proposal
    for _ in range(_MOST_WIDENINGS):
        survey.findings.clear()
        result = check_constraint(survey, constraint)
        codes = {each.code for each in survey.findings if each.subject == constraint.name}
        if not isinstance(constraint, Equation):
            return None if codes else proposal
        if codes - {"broken"}:
            return None
        if result.verdict != "disagrees" and result.broken <= _MOST_BROKEN * result.checked:
            return widened
        if widened is proposal:
            evidence = (
                f"{proposal.evidence} `within` allows for {result.broken / result.checked:.0%} of rows "
                "that stray far from it; if those were faults, label them."
            )
        within = rounded_up(_WIDENING * (result.tolerance or 0) * constraint.unit.scale / proposal.unit.scale)
        widened = replace(proposal, within=within, evidence=evidence)
        constraint = replace(constraint, within=within * proposal.unit.scale / constraint.unit.scale)
    return None
