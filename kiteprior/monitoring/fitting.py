"""Fitting a monitor. It sees the fit, training and validation rows, and never the test rows."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.stretches import runs
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import Dataset, Split
from kiteprior.errors import ConfigError
from kiteprior.language.spec import Spec
from kiteprior.language.writing import counted
from kiteprior.monitoring.causes import duration_text
from kiteprior.monitoring.episodes import Truth, any_event, steps_per_day
from kiteprior.monitoring.evidence import watched_priors, window_lengths
from kiteprior.monitoring.limits import MOST_WINDOWS
from kiteprior.monitoring.monitor import USUAL_HOLD, Monitor
from kiteprior.monitoring.risk import Trial, choose_threshold
from kiteprior.monitoring.tuning import LawAlarm, Search, Stretch, tune_laws

DEFAULT_FALSE_ALARMS_PER_DAY = 1 / 30
_OTHER_HOLDS = (2, 4, 6, 12, 16, 24, 32, 48, 64, 96)
_SAFETY_FACTOR = 1.25  # Unless a budget asks for keener limits, they stay this far above normal.


def require_valid_budget(false_alarms_per_day: float | None) -> None:
    if false_alarms_per_day is not None and not 0 <= false_alarms_per_day < math.inf:
        raise ConfigError(
            f"the false-alarm budget must be zero or more, not {false_alarms_per_day}",
            "0.1 allows one false alarm in ten days",
        )


def fit_monitor(
    spec: Spec,
    dataset: Dataset,
    split: Split,
    tensors: Sequence[SeriesTensors],
    validation_risk: Sequence[NDArray] | None,
    *,
    false_alarms_per_day: float | None = None,
    muted: Collection[str] = (),
) -> Monitor:
    """`validation_risk` holds rows × events of p(t, K) for each validation span, if there is a forecaster.

    `muted` names constraints to leave out, and "bounds" leaves out the ranges.
    """
    require_valid_budget(false_alarms_per_day)
    stretches, labelled = _stretches(spec, dataset, split, tensors)
    truths = [stretch.truth for stretch in stretches]
    search = Search(
        windows=sum(length <= max(spec.horizon, 9) for length in window_lengths(MOST_WINDOWS)),
        holds=(USUAL_HOLD, *(hold for hold in _OTHER_HOLDS if hold <= max(spec.horizon, USUAL_HOLD))),
        false_alarms=_budget(spec, truths, false_alarms_per_day),
        keenest=_SAFETY_FACTOR if false_alarms_per_day is None else 0,
        labelled=labelled,
    )
    laws = tune_laws(watched_priors(spec, muted), stretches, search)
    description = _describe_laws(spec, laws, search, truths, false_alarms_per_day)
    monitor = Monitor(laws.limits, laws.hold, {}, tuple(description))
    if validation_risk is not None:
        validation = [(tensors[span.series], span.rows) for span in split.validation]
        monitor = _with_forecasts(spec, monitor, validation, validation_risk, false_alarms_per_day)
    if laws.limits or any(threshold.raises_alarm for threshold in monitor.thresholds.values()):
        return monitor
    advice = "Nothing can raise an alarm: add a law, a rule or a range to the spec."
    return replace(monitor, description=(*monitor.description, advice))


def _with_forecasts(
    spec: Spec,
    monitor: Monitor,
    validation: Sequence[tuple[SeriesTensors, slice]],
    risks: Sequence[NDArray],
    per_day: float | None,
) -> Monitor:
    law_alarms = [monitor.judge(spec, tensors)["alarm"][rows] == 1 for tensors, rows in validation]
    thresholds, sentences = {}, []
    for column, event in enumerate(spec.events):
        trials = [
            Trial(Truth.of(tensors.events[rows, column], spec.horizon), risk[:, column], alarm)
            for (tensors, rows), risk, alarm in zip(validation, risks, law_alarms, strict=True)
        ]
        budget = _forecast_budget(spec, trials, per_day)
        threshold, reason = choose_threshold(trials, monitor.forecast_hold, spec.horizon, budget)
        thresholds[event.name] = threshold
        sentences.append(
            f"The event {event.name} counts as likely within {duration_text(spec, spec.horizon)} "
            f"from a probability of {threshold.probability:.2g}. "
            f"That {'raises' if threshold.raises_alarm else 'does not raise'} the alarm: {reason}."
        )
    return replace(monitor, thresholds=thresholds, description=(*monitor.description, *sentences))


def _stretches(
    spec: Spec, dataset: Dataset, split: Split, tensors: Sequence[SeriesTensors]
) -> tuple[list[Stretch], bool]:
    """The rows that may be seen, each once, and whether any of them is known to be normal."""
    seen = [np.zeros(len(series), dtype=bool) for series in dataset.series]
    for span in (*split.fit, *split.train, *split.validation):
        seen[span.series][span.rows] = True
    places = [(index, slice(*run)) for index, rows in enumerate(seen) for run in runs(rows).tolist()]
    states = [
        np.where(dataset.series[index].observed[rows], 0.0, np.nan)
        if dataset.series[index].normal
        else any_event(tensors[index].events[rows])
        for index, rows in places
    ]
    labelled = any(Truth.of(state, spec.horizon).quiet.any() for state in states)
    if not labelled:
        states = [np.where(dataset.series[index].observed[rows], 0.0, np.nan) for index, rows in places]
    return [
        Stretch(tensors[index], rows, Truth.of(state, spec.horizon))
        for (index, rows), state in zip(places, states, strict=True)
    ], labelled


def _quiet_days(spec: Spec, truths: Sequence[Truth]) -> float:
    return sum(int(truth.quiet.sum()) for truth in truths) / steps_per_day(spec)


def _budget(spec: Spec, truths: Sequence[Truth], per_day: float | None) -> float:
    """How many false alarms these rows may raise. Where events are frequent, one for every two is fair."""
    days = _quiet_days(spec, truths)
    if per_day is not None:
        return per_day * days
    return max(DEFAULT_FALSE_ALARMS_PER_DAY * days, sum(len(truth.events) for truth in truths) / 2)


def _forecast_budget(spec: Spec, trials: Sequence[Trial], per_day: float | None) -> float:
    """A stated budget covers both kinds of alarm, so the forecast gets what the laws leave."""
    budget = _budget(spec, [trial.truth for trial in trials], per_day)
    if per_day is None:
        return 2 * budget
    return max(budget - sum(trial.truth.false_alarms(trial.law_alarm) for trial in trials), 0)


def _describe_laws(
    spec: Spec, laws: LawAlarm, search: Search, truths: Sequence[Truth], per_day: float | None
) -> list[str]:
    if not laws.limits:
        return ["No law, rule or range is watched."]
    *shorter, longest = window_lengths(search.windows)
    quiet = duration_text(spec, sum(int(truth.quiet.sum()) for truth in truths) - laws.set_aside)
    budget = "the default budget" if per_day is None else f"the budget of {per_day:g} a day"
    sentences = [
        f"A law counts as broken when its typical residual over the last "
        f"{', '.join(map(str, shorter))} or {longest} rows is over {laws.factor:.3g} times its normal limit; "
        "a rule or range, when it fails for longer than it did in normal operation. "
        f"An alarm clears {duration_text(spec, laws.hold)} after that ends.",
        f"The limits come from {quiet} of {'normal' if search.labelled else 'unlabelled'} data, where they "
        f"raise {counted(laws.false_alarms, 'false alarm')} ({budget} allows "
        f"{math.floor(search.false_alarms)}).",
    ]
    if laws.s is not None:
        events = sum(len(truth.events) for truth in truths)
        sentences.append(
            f"They were tuned on {counted(events, 'training or validation event')}, where S is {laws.s:.3f}."
        )
    if laws.set_aside:
        sentences.append(f"{counted(laws.set_aside, 'row')} looked faulty and did not count as normal.")
    if laws.relaxed:
        sentences.append(
            f"Often broken in normal data, so slow or unable to alarm: {', '.join(laws.relaxed)}."
        )
    return sentences
