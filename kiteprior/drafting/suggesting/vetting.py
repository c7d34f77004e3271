"""Holding proposals to `lint` and `check`, on the validation rows too. One that fails gives way."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kiteprior.checking.constraints import check_constraints
from kiteprior.checking.judging import Judge
from kiteprior.checking.results import ConstraintCheck
from kiteprior.checking.survey import Survey
from kiteprior.compiler.fitting import fit_state
from kiteprior.compiler.set_aside import spans_of
from kiteprior.compiler.stretches import held, runs
from kiteprior.compiler.transform import sound_transform
from kiteprior.data.fleets import with_peers
from kiteprior.data.series import Dataset, Span, Split
from kiteprior.drafting.suggesting.document import Document
from kiteprior.drafting.suggesting.history import History
from kiteprior.drafting.suggesting.proposals import Proposal, Section
from kiteprior.drafting.suggesting.spelling import rounded_up
from kiteprior.drafting.suggesting.terms import span
from kiteprior.language import Analysis
from kiteprior.language.spec import Equation
from kiteprior.monitoring.priors import watched_priors
from kiteprior.monitoring.thresholds.laws import LawLearner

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
    """What becomes of each: it is loosened if normal rows need that. Those that hold are added to `sound`."""
    assert analysis.spec is not None
    outcomes: dict[Proposal, Proposal | None] = {}

    def settle(proposal: Proposal, held: Proposal | None) -> None:
        sound.update([held] if held else [])
        outcomes[proposal] = held or proposal.fallback
        advance()

    constraints = {each.name: each for each in analysis.spec.constraints}
    pending = {each: each for each in proposals if each.name in constraints}  # As each now stands.
    strict: dict[Proposal, ConstraintCheck] = {}
    for proposal in proposals:
        if proposal not in pending:
            settle(proposal, proposal)
    for _ in range(_MOST_LOOSENINGS):
        survey.findings.clear()
        tried, pending = pending, {}
        results = check_constraints(survey, [constraints[each.name] for each in tried])
        for (proposal, current), (result, judge) in zip(tried.items(), results, strict=True):
            law = constraints[proposal.name]
            codes = {each.code for each in survey.findings if each.subject == law.name}
            if not isinstance(law, Equation) or codes - {"broken"}:
                settle(proposal, None if codes else proposal)
            elif result.verdict != "disagrees" and result.broken <= _MOST_BROKEN * result.checked:
                first = strict.get(proposal)
                widened = current.within > proposal.within
                settle(proposal, _explained(current, first, widened) if first else proposal)
            else:
                strict.setdefault(proposal, result)
                pending[proposal], constraints[law.name] = _loosened(current, law, result, judge)
    for proposal in pending:
        settle(proposal, None)
    return outcomes


def _loosened(
    proposal: Proposal, law: Equation, result: ConstraintCheck, judge: Judge
) -> tuple[Proposal, Equation]:
    """With the `for` and the `within` that nearly all normal rows meet. Brief strays are waited out."""
    survey, tolerance = judge.survey, result.tolerance or 0.0
    # A change law sees a jump on one row only, so it cannot wait.
    needed = {
        lasts: float(
            np.nanquantile(judge.departure(replace(law, lasts=lasts))[survey.normal], 1 - 0.8 * _MOST_BROKEN)
        )
        for lasts in ((0,) if proposal.section is Section.CHANGES else _WAITS)
    }
    # Each row of waiting delays every alarm, so it has to buy a limit that is clearly narrower.
    lasts, size = min(needed.items(), key=lambda each: each[1] * (each[0] or 1))
    if lasts == law.lasts:
        size = max(size, _WIDENING * tolerance)
    units = law.unit.scale / proposal.unit.scale
    within = rounded_up(size * units) if size > tolerance else proposal.within
    return (
        replace(proposal, within=within, lasts=span(survey.spec, lasts) if lasts else ""),
        replace(law, within=within / units, lasts=lasts),
    )


def _explained(proposal: Proposal, strict: ConstraintCheck, widened: bool) -> Proposal:
    """`strict` is how it fared before it was loosened."""
    remark = f"{strict.broken / strict.checked:.0%} of rows stray far from it"
    if widened:
        remark += f", most at {strict.worst[0].time}, so `within` is wide. If those were faults, label them."
    else:
        remark += ", but briefly, so `for` waits them out."
    return replace(proposal, evidence=f"{proposal.evidence} {remark}", loosened=widened)


def rehearse(
    proposals: Sequence[Proposal], document: Document, history: History
) -> tuple[list[Proposal], Survey]:
    """Those that are worth having under the limits that `train` would learn, and the rows less its faults."""
    proposals = list(proposals)
    analysis, refused = document.analysed(proposals)
    while refused:
        proposals = [left for each in proposals if (left := each.fallback if each in refused else each)]
        analysis, refused = document.analysed(proposals)
    assert analysis.spec is not None
    spec, dataset = analysis.spec, history.survey.dataset
    fitted = spans_of(history.fit_rows)
    split = Split(fitted, fitted, tuple(Span(at, 0, len(each)) for at, each in enumerate(dataset.series)), ())
    fits = fit_state(spec, dataset, fitted)
    tensors = [sound_transform(spec, fits, history.survey.extents, each) for each in history.dataset.series]
    laws = LawLearner(spec, fits, dataset, split, tensors).learn(watched_priors(spec), None)
    seen, days = laws.seen, laws.budget.days
    worthless = set(laws.deaf)
    worthless |= {
        name for name, rows in laws.faults.items() if len(runs(held(rows, 12))) > max(3, 0.3 * days)
    }
    kept = [left for each in proposals if (left := each.fallback if each.name in worthless else each)]
    faulty = np.any(
        [np.zeros_like(seen.fitted), *(rows for name, rows in laws.faults.items() if name not in worthless)],
        axis=0,
    )
    series = [replace(each, values=each.values.copy()) for each in dataset.series]
    for own in seen.spans_of(faulty):
        series[own.series].values[own.rows] = np.nan
    return kept, Survey(history.spec, with_peers(spec, Dataset(tuple(series))), 0.0)
