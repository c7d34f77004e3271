"""Judging a run's forecasts, and acting on the verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kiteprior.compiler.tensors import Float32Array
from kiteprior.data.series import Span
from kiteprior.evaluation.scores import stack_surfaces
from kiteprior.evaluation.strata import outcomes
from kiteprior.evaluation.verdicts import Verdict, judge_forecast, reconcile
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.thresholds.fitting import silence
from kiteprior.runs.run import Run

Judged = Mapping[str, tuple[Verdict, str]]  # By event: its verdict, and the rows that this rests on.


def judge_spans(
    run: Run, observed: Sequence[Observation], spans: Sequence[Span], surfaces: Sequence[Float32Array]
) -> dict[str, Verdict]:
    """By event. Each surface is the rows × events × horizons of one span."""
    spec, provenance, verdicts = run.spec, run.provenance, {}
    for index, event in enumerate(spec.events):
        parts = [(observed[span.series].tensors.events[:, index], span) for span in spans]
        clock = base_rate = np.array(provenance.base_rates[index], np.float32)
        if provenance.timetables:
            timetable = provenance.timetables[index]
            clock = stack_surfaces([timetable.surface(observed[s.series].series, s.rows) for s in spans])
        threshold = run.monitor.thresholds.get(event.name)
        verdict = judge_forecast(
            stack_surfaces([surface[:, index] for surface in surfaces]),
            clock,
            base_rate,
            outcomes(parts, spec.horizon, spec.context),
            threshold.probability if threshold else None,
        )
        if not provenance.timetables:
            reason = f"{verdict.reason} A run from an earlier release is not compared with the clock."
            verdict = replace(verdict, reason=reason, over_clock=None)
        verdicts[event.name] = verdict
    return verdicts


def judge_held_out(
    run: Run,
    observed: Sequence[Observation],
    validation: Sequence[Float32Array],
    test: Sequence[Float32Array],
) -> Judged:
    """From the surfaces of the run's validation and test spans."""
    split = run.provenance.split
    first = judge_spans(run, observed, split.validation, validation)
    if not split.test:
        return {name: (verdict, "validation rows") for name, verdict in first.items()}
    second = judge_spans(run, observed, split.test, test)
    both = judge_spans(run, observed, (*split.validation, *split.test), [*validation, *test])
    return {
        name: reconcile(first[name], second[name], both[name], raises_alarm=threshold.raises_alarm)
        for name, threshold in run.monitor.thresholds.items()
    }


def verdicts_document(judged: Judged) -> dict[str, Any]:
    return {
        "verdicts": {name: verdict.verdict for name, (verdict, _) in judged.items()},
        "verdict_details": {
            name: {**verdict.to_json(), "rests_on": rows} for name, (verdict, rows) in judged.items()
        },
    }


def with_verdicts(run: Run, judged: Judged) -> Run:
    """The verdicts go into the metrics, and each useless forecast is silenced."""
    monitor = run.monitor
    for name, (verdict, _) in judged.items():
        if verdict.verdict == "useless":
            monitor = silence(monitor, name)
    return replace(run, monitor=monitor, metrics=run.metrics | verdicts_document(judged))


def verdict_text(event: str, details: Mapping[str, Any]) -> str:
    """`details` is an entry of `verdict_details`."""
    return "The forecast of {} is {verdict}, judged on the {rests_on}. {reason}".format(event, **details)


def run_verdict_texts(run: Run) -> dict[str, str]:
    """By event: the verdict that training gave, and what follows from it."""
    texts = {}
    for event, details in run.metrics.get("verdict_details", {}).items():
        texts[event] = verdict_text(event, details)
        if event in run.monitor.silenced:
            texts[event] += " It will not set `event_likely` or raise the alarm."
        elif details["verdict"] == "unproven":
            texts[event] += " Do not rely on it yet."
    return texts
