"""What a refit does to the alarms of the past, and the harm for which it is refused."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from kiteprior.compiler.residuals import FittedEquation
from kiteprior.compiler.sample import Sample
from kiteprior.compiler.set_aside import scattered, spans_of, times_text
from kiteprior.compiler.stretches import held, leading, runs, touching
from kiteprior.data.clock import time_text
from kiteprior.data.notes import listing
from kiteprior.data.series import BoolArray, FloatArray, IntArray, Span
from kiteprior.language.alarming import is_silent
from kiteprior.language.spec import Equation
from kiteprior.monitoring.engine import Result
from kiteprior.monitoring.limits import LONGEST_HOLD
from kiteprior.runs.refitting.changes import LIMIT, Change
from kiteprior.runs.refitting.fits import Scope
from kiteprior.runs.refitting.groups import title
from kiteprior.runs.refitting.replay import Replay
from kiteprior.runs.run import Run

_BLIND = 4.0  # Times the old limit.
_STANDING = 0.9  # Of the rows.


@dataclass(frozen=True)
class Episode:
    """An alarm, or a real fault."""

    series: str
    start: str
    end: str
    rows: int
    causes: tuple[str, ...]  # The laws, ranges and forecasts that raised it.

    def __str__(self) -> str:
        return " ".join(filter(None, [self.series, " to ".join(dict.fromkeys([self.start, self.end]))]))


@dataclass(frozen=True)
class Review:
    """Over all the rows that were given. An alarm that only shrinks counts as kept."""

    alarms_gone: list[Episode] = field(default_factory=list)
    alarms_kept: list[Episode] = field(default_factory=list)
    alarms_new: list[Episode] = field(default_factory=list)
    faults_caught: list[Episode] = field(default_factory=list)
    faults_lost: list[Episode] = field(default_factory=list)
    faults_missed: list[Episode] = field(default_factory=list)  # Before, as after.


def review(before: Replay, after: Replay, faults: Sequence[BoolArray]) -> Review:
    found, spec = Review(), before.run.spec
    for at, faulty in enumerate(faults):
        old, new = before.result(at), after.result(at)
        alarms, fresh = runs(_bridged(old.alarm)), runs(_bridged(new.alarm))
        kept = touching(alarms, new.alarm)
        found.alarms_gone.extend(_episodes(old, alarms[~kept]))
        found.alarms_kept.extend(_episodes(new, fresh[touching(fresh, old.alarm)]))
        found.alarms_new.extend(_episodes(new, fresh[~touching(fresh, old.alarm)]))
        logged = runs(faulty)
        due = np.maximum(logged - [spec.horizon, 0], 0)
        alarmed, drifted = (_raised(flags, due, faulty, spec.horizon) for flags in (old.alarm, old.drifting))
        caught = touching(due, new.alarm) | (~alarmed & touching(due, new.drifting))
        found.faults_caught.extend(_episodes(new, logged[caught], spec.horizon))
        found.faults_lost.extend(_episodes(old, logged[~caught & (alarmed | drifted)], spec.horizon))
        found.faults_missed.extend(_episodes(old, logged[~caught & ~alarmed & ~drifted]))
    return found


def _raised(flags: BoolArray, due: IntArray, faulty: BoolArray, horizon: int) -> BoolArray:
    """By fault. An alarm that stood long before it, and long after, would have stood anyway."""
    alarms, margin = runs(flags), horizon + 4 * LONGEST_HOLD
    clear = ~leading(held(faulty, margin), margin)
    # One that stands up to the edge of the rows may go on beyond it.
    early, late = clear[alarms[:, 0]], clear[alarms[:, 1] - 1]
    anyway = (early & (late | (alarms[:, 1] == len(flags)))) | (late & (alarms[:, 0] == 0))
    timely = flags.copy()
    for start, stop in alarms[anyway].tolist():
        timely[start:stop] = False
    return touching(due, timely)


def _episodes(result: Result, intervals: IntArray, lead: int = 0) -> Iterator[Episode]:
    series, engine = result.blocks[0], result.engine
    for start, stop in intervals.tolist():
        rows = slice(max(start - lead, 0), stop)
        causes = [engine.priors[at].name for at in np.flatnonzero(result.broken[rows].any(axis=0))]
        likely = np.flatnonzero(result.forecast_alarms[rows].any(axis=0))
        causes += [f"the forecast of {engine.spec.events[at].name}" for at in likely]
        if not causes and len(drifting := np.flatnonzero(result.drifting[rows])):
            causes = [engine.laws[at].name for at, _ in result.drifts(rows.start + int(drifting[0]))]
        ends = time_text(series, start), time_text(series, stop - 1)
        yield Episode(series.asset if engine.spec.series_column else "", *ends, stop - start, tuple(causes))


def lost_faults(found: Review) -> Iterator[str]:
    for fault in found.faults_lost:
        yield f"{listing(list(fault.causes))} would no longer catch the real fault of {fault}"


def widening(old: Run, new: Run, scope: Scope, sample: Sample) -> float:
    """How many times as wide its limit has become on a typical row, for the group that fares worst."""
    law = scope.law
    if (
        not isinstance(law, Equation)
        or law.limit is not None
        or old.state.equations[law.name].coefficients is None
    ):
        return 1.0

    def widths(run: Run) -> FloatArray:
        fit = run.state.equations[law.name]
        divisors = sample.gather(lambda each: FittedEquation(law, fit, each).divisor)
        return run.monitor.limits[law.name][0] * divisors

    ratios = widths(new) / widths(old)
    return max((float(np.nanmedian(ratios[rows])) for rows in scope.rows.values()), default=1.0)


def blinded(
    scope: Scope, times: float, changes: Sequence[Change], before: Replay, after: Replay
) -> Iterator[str]:
    """`times` is its `widening`."""
    law, where = scope.law, scope.law.name
    if _is_deaf(before.run, law.name) or is_silent(before.run.spec, law):
        return
    for change in changes if isinstance(law, Equation) else ():
        limit = change.figure(LIMIT)
        if limit.before and limit.after and limit.after / limit.before > times:
            times, where = limit.after / limit.before, title(law.name, (change.asset, change.mode))
    if _is_deaf(after.run, law.name):
        harm = "could no longer raise an alarm"
    elif times > _BLIND:
        harm = f"would get a limit {times:.0f} times as wide"
    else:
        return
    spans = _worst_rows(scope, before, after)
    yield f"{where} {harm}, because of the rows of {times_text(after.normal.dataset, spans)}"


def _is_deaf(run: Run, name: str) -> bool:
    return bool(run.engine.deaf[[law.name for law in run.engine.laws].index(name)])


def _worst_rows(scope: Scope, before: Replay, after: Replay) -> Sequence[Span]:
    """Those on which it was broken; or, if that is everywhere, those that stray from the rest."""
    old, own = before.trace(scope.law), np.zeros(len(after.normal), dtype=bool)
    own[np.concatenate(list(scope.rows.values()))] = True
    worst = own & old.broken
    if isinstance(scope.law, Equation) and worst.sum() > _STANDING * own.sum():
        offset = after.trace(scope.law).offset
        worst = own & (np.abs(offset - np.nanmedian(offset[own])) > old.limit)
    worst = worst if worst.any() else own
    return spans_of(scattered(after.normal.masks, _bridged(worst)))


def _bridged(flags: BoolArray) -> BoolArray:
    """What comes back soon is one stretch."""
    filled, stretches = flags.copy(), runs(flags)
    for start, stop in np.column_stack([stretches[:-1, 1], stretches[1:, 0]]).tolist():
        filled[start:stop] = stop - start <= 2 * LONGEST_HOLD
    return filled
