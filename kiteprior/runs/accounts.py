"""What `train` reports about the rows that it saw."""

from collections.abc import Sequence
from typing import Any

from kiteprior.compiler.stretches import runs
from kiteprior.data.clock import time_text
from kiteprior.language.writing import counted
from kiteprior.learning.problem import Problem
from kiteprior.monitoring.episodes import Truth, touching
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.thresholds.seen import seen_spans
from kiteprior.runs.run import Run
from kiteprior.runs.scoring import span_alarm

_MOST_LISTED = 1000  # Stretches for each sensor.


def seen_alarms_text(run: Run, observed: Sequence[Observation], problem: Problem) -> str:
    """Counted from the alarm column itself, so rows that were set aside count like any others."""
    alarms = at_events = false = 0
    labelled = False
    for span in seen_spans(problem.dataset, problem.split):
        truth = Truth.of(observed[span.series].tensors.events[span.rows], run.spec.horizon)
        alarm = span_alarm(run, observed[span.series], span) == 1
        alarms += len(runs(alarm))
        at_events += int(touching(runs(alarm), truth.due).sum())
        false += truth.false_alarms(alarm)
        labelled |= bool(truth.quiet.any())
    text = f"On the training and validation rows, it raises {counted(alarms, 'alarm')}"
    if not labelled and not at_events:
        return f"{text}; with no labels, true ones cannot be told from false."
    unlabelled = f", {rest} on rows with no label" if (rest := alarms - at_events - false) else ""
    return f"{text}: {at_events} at events{unlabelled} and {counted(false, 'false alarm')}."


def set_aside_table(problem: Problem) -> list[dict[str, Any]]:
    return [
        {
            "variable": name,
            "series": (series := problem.dataset.series[span.series]).name,
            "from": time_text(series, span.start),
            "to": time_text(series, span.stop - 1),
        }
        for name, spans in problem.set_aside.items()
        for span in spans[:_MOST_LISTED]
    ]
