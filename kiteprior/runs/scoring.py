"""Scoring a run's forecasts and alarms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.loading import DataSource, load_dataset
from kiteprior.data.series import Dataset, Span
from kiteprior.errors import ConfigError
from kiteprior.evaluation.scores import ScoredSpan, score_forecasts
from kiteprior.learning.hardware import memory_advice
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.scores import score_alarms
from kiteprior.runs.folder import as_run
from kiteprior.runs.provenance import fingerprint
from kiteprior.runs.run import Run
from kiteprior.runs.verdicts import judge_spans, verdicts_document

if TYPE_CHECKING:
    from kiteprior.learning.training.forecaster import Forecaster

PARTS = ("train", "validation", "test", "all")


def span_surfaces(
    forecaster: "Forecaster | None", tensors: Sequence[SeriesTensors], spans: Sequence[Span]
) -> list[Float32Array] | None:
    return [forecaster.surface(tensors[span.series], span.rows) for span in spans] if forecaster else None


def score_spans(
    run: Run,
    observed: Sequence[Observation],
    spans: Sequence[Span],
    surfaces: list[Float32Array] | None = None,
) -> dict[str, Any]:
    """The first event's scores, with those of every event under `by_event` and the alarms' under `alarms`.

    `surfaces` spares working out the spans' forecasts again.
    """
    tensors = [observation.tensors for observation in observed]
    surfaces = surfaces or span_surfaces(run.forecaster, tensors, spans)
    by_event = {}
    for index, event in enumerate(run.spec.events):
        if surfaces is not None:
            parts = [
                ScoredSpan(tensors[span.series].events[:, index], span, surface[:, index])
                for span, surface in zip(spans, surfaces, strict=True)
            ]
            by_event[event.name] = score_forecasts(
                parts, run.spec.context, np.array(run.provenance.base_rates[index])
            )
    first = next(
        iter(by_event.values()), {"h_auroc": None, "reason": "this run monitors laws and forecasts no event"}
    )
    alarms = [
        (
            tensors[span.series].events[span.rows],
            span_alarm(run, observed[span.series], span, surfaces[index] if surfaces else None),
        )
        for index, span in enumerate(spans)
    ]
    caught = {
        event.name: score_alarms(run.spec, [(events[:, index], alarm) for events, alarm in alarms])
        for index, event in enumerate(run.spec.events)
    }
    counts = {name: {key: own[key] for key in ("events", "events_caught")} for name, own in caught.items()}
    return {**first, "by_event": by_event, "alarms": score_alarms(run.spec, alarms) | {"by_event": counts}}


def span_alarm(
    run: Run, observation: Observation, span: Span, surface: Float32Array | None = None
) -> np.ndarray:
    """The span's alarm column as `predict` gives it, so an alarm may carry over from just before."""
    start, risk = max(0, span.start - run.monitor.memory), None
    if run.forecaster and any(threshold.raises_alarm for threshold in run.monitor.thresholds.values()):
        lacking = slice(start, span.stop if surface is None else span.start)
        risk = run.forecaster.surface(observation.tensors, lacking)[..., -1]
        risk = risk if surface is None else np.concatenate([risk, surface[..., -1]])
    rows = slice(start, span.stop)
    columns = run.monitor.judge(run.spec, observation.excused.rows(rows), risk, observation.applies[rows])
    return columns["alarm"][span.start - start :]


def score_table(scores: dict[str, Any]) -> pd.DataFrame:
    """One row for each event and stratum."""
    columns = ["event", "stratum", "h_auroc", "auprc", "brier", "brier_base_rate", "rows", "events", "reason"]
    rows = [
        {**entry, "event": event, "stratum": stratum}
        for event, overall in scores["by_event"].items()
        for stratum, entry in {"overall": overall, **overall["strata"]}.items()
    ]
    return pd.DataFrame(rows, columns=columns)


@dataclass(frozen=True)
class Evaluation:
    part: str
    scores: dict[str, Any]
    warnings: list[str]
    # By event, on these rows alone. They change nothing in the run.
    verdicts: dict[str, str] = field(default_factory=dict)
    verdict_details: dict[str, Any] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        return score_table(self.scores)

    def to_json(self) -> dict[str, Any]:
        verdicts = {"verdicts": self.verdicts, "verdict_details": self.verdict_details}
        return {"part": self.part, **self.scores, "warnings": self.warnings, **verdicts}


def choose_spans(run: Run, dataset: Dataset, part: str | None) -> tuple[str, Sequence[Span]]:
    """By default the test part of the run's own data or of a built-in data set, and all of any other data."""
    if part is not None and part not in PARTS:
        raise ConfigError(f"there is no part called {part!r}", f"choose from {', '.join(PARTS)}")
    split = run.provenance.split if fingerprint(dataset) == run.provenance.fingerprint else dataset.split
    part = part or ("test" if split and split.test else "all")
    if part == "all":
        return part, [Span(index, 0, len(series)) for index, series in enumerate(dataset.series)]
    if split is None:
        raise ConfigError(
            f"this is not the data that the run was trained on, so it has no {part} part", "leave out --part"
        )
    return part, getattr(split, part)


@memory_advice()
def evaluate(
    run: Run | str | Path,
    data: DataSource,
    *,
    part: str | None = None,
    events: str | Path | pd.DataFrame | None = None,
    device: str = "auto",
) -> Evaluation:
    run = as_run(run, device)
    dataset = load_dataset(run.spec, data, events=events)
    part, spans = choose_spans(run, dataset, part)
    observed = [run.observe(series) for series in dataset.series]
    seen = part == "all" and run.provenance.overlaps(dataset)
    warnings = (
        ["these rows cover times that the run learned from, so the scores may flatter it"] if seen else []
    )
    surfaces = span_surfaces(run.forecaster, [each.tensors for each in observed], spans)
    verdicts = judge_spans(run, observed, spans, surfaces) if surfaces else {}
    rows = "rows given" if part == "all" else f"{part} rows"
    document = verdicts_document({name: (verdict, rows) for name, verdict in verdicts.items()})
    return Evaluation(part, score_spans(run, observed, spans, surfaces), warnings, **document)
