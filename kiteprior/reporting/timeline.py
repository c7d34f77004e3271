"""One span drawn as lanes over a shared time axis: events, alarms, forecasts, and each law's residual."""

from dataclasses import dataclass

import numpy as np

from kiteprior.data.clock import DAY
from kiteprior.language.spec import Equation
from kiteprior.monitoring.evidence import Watched, excess, watched_priors
from kiteprior.reporting.judged import JudgedSpan
from kiteprior.reporting.shapes import bands, envelope, surface_image
from kiteprior.runs.run import Run

_MOST_LANES = 40
_TICKS = 6


@dataclass(frozen=True)
class LawLane:
    name: str
    about: str
    broken_rows: int
    broken: str  # SVG paths, as is `trace`.
    trace: str = ""  # Heights from 0 to 100, with the limits at 25 and 75; empty for a rule or a range.
    limit: str = ""


@dataclass(frozen=True)
class Timeline:
    name: str
    ticks: list[tuple[float, str]]  # Per cent across, and the label.
    events: str
    unlabelled: str
    flags: dict[str, str]  # By alarm column.
    surfaces: dict[str, str]  # By event.
    laws: list[LawLane]  # The most often broken first.
    laws_left_out: int


def timeline(run: Run, judged: JudgedSpan) -> Timeline:
    priors = [prior for prior in watched_priors(run.spec) if prior.name in run.monitor.limits]
    lanes = [_law_lane(run, judged, prior) for prior in priors]
    lanes = sorted((lane for lane in lanes if lane.trace or lane.broken), key=lambda lane: -lane.broken_rows)
    rows, surface = len(judged.span), judged.surface
    tick_rows = np.unique(((np.arange(_TICKS) + 0.5) * rows / _TICKS).astype(int)).tolist()
    shown = len("2000-01-01") if judged.series.dated and rows * judged.series.step > 30 * DAY else None
    flags = ["alarm", "law_broken", *(["event_likely"] if surface is not None else [])]
    return Timeline(
        name=judged.series.name,
        ticks=[(100 * (row + 0.5) / rows, judged.when(row)[:shown]) for row in tick_rows],
        events=bands(judged.truth.during),
        unlabelled=bands(~judged.truth.during & ~judged.truth.outside),
        flags={name: bands(judged.columns[name] == 1) for name in flags},
        surfaces={
            event.name: surface_image(surface[:, index])
            for index, event in enumerate(run.spec.events)
            if surface is not None
        },
        laws=lanes[:_MOST_LANES],
        laws_left_out=len(lanes[_MOST_LANES:]),
    )


def _law_lane(run: Run, judged: JudgedSpan, prior: Watched) -> LawLane:
    limits, rows = run.monitor.limits[prior.name], judged.span.rows
    broken = excess(prior.departure(judged.tensors), limits)[rows] > 1
    trace = limit = ""
    if isinstance(law := prior.subject, Equation):
        scaled = judged.tensors.scaled_residuals[rows, prior.column].astype(np.float64)
        trace = envelope(50 - 25 * np.clip(scaled / limits[0], -2, 2))
        limit = f"±{limits[0] * run.state.equations[law.name].divisor:.2g} {law.unit.text}"
    return LawLane(prior.name, ", ".join(prior.sensors), int(broken.sum()), bands(broken), trace, limit)
