"""How good an alarm column is: events caught, how early, false alarms, and the S of BATADAL."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.stretches import runs, touching
from kiteprior.data.series import BoolArray, IntArray
from kiteprior.language.spec import Spec
from kiteprior.monitoring.episodes import Truth, first_true, steps_per_day

Judged = tuple[Truth, BoolArray]


def score_alarms(spec: Spec, parts: Sequence[tuple[NDArray, NDArray]]) -> dict[str, Any]:
    """Score (events, alarm) pairs, one for each stretch of rows; `events` is rows or rows × events.

    Delay and lead are in steps. A score that is undefined is None, and `undefined` says why.
    """
    judged = [(Truth.of(events, spec.horizon), np.asarray(alarm) == 1) for events, alarm in parts]
    timely = [(truth, truth.timely(alarm)) for truth, alarm in judged]
    delay, duration, seen_to_begin = _delays(timely)
    lead = _joined([_leads(truth, alarm) for truth, alarm in timely])
    detected, warned = delay < duration, lead > 0
    false_alarms = sum(truth.false_alarms(alarm) for truth, alarm in judged)
    days = sum(int(truth.quiet.sum()) for truth, _ in judged) / steps_per_day(spec)
    rate_name = "false_alarms_per_1000_cycles" if spec.counted else "false_alarms_per_day"
    return {
        "alarms": sum(len(runs(alarm)) for _, alarm in judged),
        "events": len(delay),
        "events_caught": int((detected | warned).sum()),
        "events_warned": int(warned.sum()),
        "mean_delay_steps": _mean(delay[detected & seen_to_begin]),
        "mean_lead_steps": _mean(lead[warned]),
        "false_alarms": false_alarms,
        rate_name: false_alarms / days if days else None,
        "true_positive_rate": _true_positive_rate(judged),
        "true_negative_rate": _true_negative_rate(judged),
        "s": s_score(judged),
        "undefined": _why_undefined(judged),
        **_burden(spec, judged),
    }


def _burden(spec: Spec, judged: Sequence[Judged]) -> dict[str, float | None]:
    """What the alarms cost a healthy plant. With no label anywhere, every row counts as healthy."""
    if not any((truth.during | truth.outside).any() for truth, _ in judged):
        judged = [(Truth.of(np.zeros(len(alarm)), spec.horizon), alarm) for _, alarm in judged]
    healthy = _joined([alarm[truth.quiet] for truth, alarm in judged])
    false, months = (
        sum(truth.false_alarms(alarm) for truth, alarm in judged),
        len(healthy) / steps_per_day(spec) / 30,
    )
    return {
        "healthy_rows_in_alarm": _mean(healthy),
        "false_alarms_per_30_days": false / months if months else None,
    }


def s_score(judged: Sequence[Judged]) -> float | None:
    """Half for a short delay, a quarter each for the true positive and true negative rates."""
    positive, negative = _true_positive_rate(judged), _true_negative_rate(judged)
    delay, duration, seen_to_begin = _delays(judged)
    if positive is None or negative is None or not seen_to_begin.any():
        return None
    return float((1 - np.mean((delay / duration)[seen_to_begin])) / 2 + (positive + negative) / 4)


def _delays(judged: Sequence[Judged]) -> tuple[IntArray, IntArray, BoolArray]:
    """Each event's delay and duration, equal if it was missed, and whether it began in these rows."""
    delays = _joined([first_true(truth.events, alarm) - truth.events[:, 0] for truth, alarm in judged])
    starts, stops = (_joined([truth.events[:, end] for truth, _ in judged]) for end in (0, 1))
    return delays, stops - starts, starts > 0


def _leads(truth: Truth, alarm: BoolArray) -> IntArray:
    """Steps of warning before each event. An alarm left over from an earlier event warns of nothing."""
    fresh = alarm.copy()
    alarms = runs(alarm)
    alarms = alarms[touching(alarms, truth.during)]
    for met, stop in zip(first_true(alarms, truth.during), alarms[:, 1], strict=True):
        fresh[met:stop] = False
    return truth.approaches[:, 1] - first_true(truth.approaches, fresh)


def _true_positive_rate(judged: Sequence[Judged]) -> float | None:
    return _mean(_joined([alarm[truth.during] for truth, alarm in judged]))


def _true_negative_rate(judged: Sequence[Judged]) -> float | None:
    return _mean(_joined([~alarm[truth.outside] for truth, alarm in judged]))


def _why_undefined(judged: Sequence[Judged]) -> str | None:
    has_events = any(truth.during.any() for truth, _ in judged)
    has_normal_rows = any(truth.outside.any() for truth, _ in judged)
    if has_events and has_normal_rows and not _delays(judged)[2].any():
        return "every event began before these rows"
    if has_events:
        return None if has_normal_rows else "no row is known to be free of events"
    return "there is no event in these rows" if has_normal_rows else "these rows have no labels"


def _joined(arrays: Sequence[NDArray]) -> NDArray:
    return np.concatenate(arrays) if arrays else np.zeros(0, dtype=np.int64)


def _mean(values: NDArray) -> float | None:
    return float(values.mean()) if len(values) else None
