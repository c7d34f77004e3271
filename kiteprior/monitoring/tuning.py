"""Choosing the law alarm's limits and hold from the rows that training may see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kiteprior.compiler.stretches import held
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.monitoring.episodes import Truth
from kiteprior.monitoring.evidence import Watched, excess
from kiteprior.monitoring.limits import lowest_limit, normal_limits, sustained_faults
from kiteprior.monitoring.scores import s_score

# Multiples of the normal limits, from deaf to keen, 4% apart in the range that matters.
_FACTORS = np.concatenate([[1e8, 1e4, 100, 30, 15, 9, 7, 5], 1.04 ** np.arange(36, -24, -1)])
_LONGEST_FALSE_SHARE = 0.1  # An alarm that never clears counts as one, so time in alarm is capped too.
_EVENT_STRENGTHS = (1, 0.5)  # The next event may be subtler than those on record.
_COST_OF_WHOLE_BUDGET = 0.02  # In points of S.


@dataclass(frozen=True, eq=False)
class Stretch:
    """Consecutive rows of one series. With no labels at all, `truth` calls every row quiet."""

    tensors: SeriesTensors
    rows: slice
    truth: Truth


@dataclass(frozen=True)
class Search:
    windows: int
    holds: tuple[int, ...]  # The first is kept unless labelled events favour another.
    false_alarms: float  # How many the quiet rows may raise.
    keenest: float  # The lowest multiple of the normal limits to try.
    labelled: bool


@dataclass(frozen=True)
class LawAlarm:
    limits: dict[str, tuple[float, ...]]
    factor: float
    hold: int
    false_alarms: int
    s: float | None
    relaxed: tuple[str, ...]  # Priors so often broken in normal rows that they got wider limits.
    set_aside: int  # Unlabelled rows that looked like faults.


def tune_laws(priors: Sequence[Watched], stretches: Sequence[Stretch], search: Search) -> LawAlarm:
    truths = [stretch.truth for stretch in stretches]
    if not search.labelled:
        truths = _without_faults(priors, stretches, search)
    normal = [_normal(truth, search) for truth in truths]
    own_budget = replace(search, false_alarms=search.false_alarms / min(2, len(priors) or 1))
    worst = [np.zeros(len(rows)) for rows in normal]
    base, own_factor = {}, {}
    for prior in priors:
        departures = _departures(prior, stretches)
        base[prior] = normal_limits(prior, departures, normal, search.windows)
        levels = [
            np.where(departure > lowest_limit(prior), excess(departure, base[prior]), 0)
            for departure in departures
        ]
        # One noisy prior gets wider limits of its own, so that it does not deafen the rest.
        own_factor[prior] = _affordable(levels, truths, search.holds[0], own_budget)[-1]
        for highest, level in zip(worst, levels, strict=True):
            np.maximum(highest, np.where(level > own_factor[prior], level, 0), out=highest)
    factor, hold = _best_setting(worst, truths, search)
    alarms = [held(level > factor, hold) for level in worst]
    return LawAlarm(
        limits={
            prior.name: tuple(
                np.maximum(base[prior] * max(factor, own_factor[prior]), lowest_limit(prior)).tolist()
            )
            for prior in priors
        },
        factor=factor,
        hold=hold,
        false_alarms=_false_alarms(alarms, truths),
        s=_s_near_events(alarms, truths),
        relaxed=tuple(
            prior.name
            for prior in priors
            if own_factor[prior] > 2 * factor or (not prior.graded and base[prior][-1] >= 1)
        ),
        set_aside=sum(
            int((old.truth.quiet & ~new.quiet).sum()) for old, new in zip(stretches, truths, strict=True)
        ),
    )


def _normal(truth: Truth, search: Search) -> BoolArray:
    """Quiet rows, except where a window still holds an event's after-effects."""
    return truth.quiet & ~held(truth.during, 3 ** (search.windows - 1))


def _departures(prior: Watched, stretches: Sequence[Stretch]) -> list[FloatArray]:
    return [prior.departure(stretch.tensors)[stretch.rows] for stretch in stretches]


def _without_faults(priors: Sequence[Watched], stretches: Sequence[Stretch], search: Search) -> list[Truth]:
    """Rows that look like faults are neither normal nor a place for false alarms."""
    suspect = [np.zeros_like(stretch.truth.quiet) for stretch in stretches]
    for prior in priors:
        faults = sustained_faults(prior, _departures(prior, stretches), 3 ** (search.windows - 1))
        for rows, found in zip(suspect, faults, strict=True):
            rows |= found
    if np.concatenate(suspect).mean() > 0.5:  # What most rows do is normal, whatever it looks like.
        return [stretch.truth for stretch in stretches]
    return [
        replace(stretch.truth, quiet=stretch.truth.quiet & ~rows, due=rows)
        for stretch, rows in zip(stretches, suspect, strict=True)
    ]


def _false_alarms(alarms: Sequence[BoolArray], truths: Sequence[Truth]) -> int:
    return sum(truth.false_alarms(alarm) for truth, alarm in zip(truths, alarms, strict=True))


def _s_near_events(alarms: Sequence[BoolArray], truths: Sequence[Truth]) -> float | None:
    """Long event-free files are left out, or they would make a lingering alarm look free."""
    return s_score([(truth, alarm) for truth, alarm in zip(truths, alarms, strict=True) if len(truth.events)])


def _affordable(
    levels: Sequence[FloatArray], truths: Sequence[Truth], hold: int, search: Search
) -> list[float]:
    """The factors from the deafest down to the last that keeps within the budget."""
    # The alarm that an event leaves behind it is not held against a factor.
    calm = [np.where(_normal(truth, search), level, 0) for level, truth in zip(levels, truths, strict=True)]
    highest = max(level.max(initial=0) for level in calm)
    longest = _LONGEST_FALSE_SHARE * sum(int(truth.quiet.sum()) for truth in truths)
    factors = [float(_FACTORS[0])]
    for factor in _FACTORS[1:][_FACTORS[1:] >= search.keenest]:
        if factor < highest:
            count = _false_alarms([held(level > factor, hold) for level in levels], truths)
            rows = sum(int(held(level > factor, hold).sum()) for level in calm)
            if count > search.false_alarms or rows > longest:
                break
        factors.append(float(factor))
    return factors


def _best_setting(levels: Sequence[FloatArray], truths: Sequence[Truth], search: Search) -> tuple[float, int]:
    """The factor and hold with the best S, less a price for false alarms. With no events, the keenest."""
    if not any(len(truth.events) for truth in truths):
        return _affordable(levels, truths, search.holds[0], search)[-1], search.holds[0]
    versions = [
        [np.where(truth.due, strength * level, level) for level, truth in zip(levels, truths, strict=True)]
        for strength in _EVENT_STRENGTHS
    ]

    def merit(setting: tuple[float, int]) -> float:
        trials = [[held(level > setting[0], setting[1]) for level in version] for version in versions]
        spent = _false_alarms(trials[0], truths) / max(search.false_alarms, 1)
        mean_s = np.mean([_s_near_events(alarms, truths) or 0 for alarms in trials])
        return float(mean_s) - _COST_OF_WHOLE_BUDGET * spent

    keen_first = [
        (factor, hold)
        for hold in search.holds
        for factor in _affordable(levels, truths, hold, search)[::-1][:24:2]
    ]
    return max(keen_first, key=merit)
