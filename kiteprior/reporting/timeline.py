"""One span drawn as lanes over a shared time axis: events, alarms, forecasts, and each law's residual."""

from dataclasses import dataclass

import numpy as np

from kiteprior.data.clock import DAY
from kiteprior.data.series import BoolArray
from kiteprior.language.spec import Equation
from kiteprior.language.written_units import shown
from kiteprior.monitoring.priors import Watched, watched_priors
from kiteprior.reporting.judged import JudgedSpan
from kiteprior.reporting.shapes import bands, envelope, surface_image, ticks
from kiteprior.runs.run import Run

_MOST_LANES = 40


@dataclass(frozen=True)
class LawLane:
    name: str
    about: str
    broken_rows: int
    broken: str  # SVG paths, as is `trace`.
    trace: str = ""  # Heights from 0 to 100, with the limits at 25 and 75; empty for a rule or a range.
    limit: str = ""


@dataclass(frozen=True)
class Lanes:
    name: str
    ticks: list[tuple[float, str]]  # Per cent across, and the label.
    events: str
    unlabelled: str
    flags: dict[str, str]  # By alarm column.
    health: dict[str, str]  # Where it is `partial`, and where `blind`.
    surfaces: dict[str, str]  # By event.
    laws: list[LawLane]  # The most often broken first.
    laws_left_out: int


def timeline(run: Run, judged: JudgedSpan) -> Lanes:
    priors = [prior for prior in watched_priors(run.spec) if prior.name in run.monitor.limits]
    broken = {
        each.prior.name: each.broken for each in run.monitor.breaches(run.spec, judged.observation.excused)
    }
    never = np.zeros(len(judged.series), dtype=bool)
    lanes = [
        _law_lane(run, judged, prior, broken.get(prior.name, never)[judged.span.rows]) for prior in priors
    ]
    lanes = sorted((lane for lane in lanes if lane.trace or lane.broken), key=lambda lane: -lane.broken_rows)
    rows, surface = len(judged.span), judged.surface
    shown = len("2000-01-01") if judged.series.dated and rows * judged.series.step > 30 * DAY else None
    flags = ["alarm", "law_broken", "drifting", *(["event_likely"] if surface is not None else [])]
    return Lanes(
        name=judged.series.name,
        ticks=[(across, judged.when(row)[:shown]) for across, row in ticks(rows)],
        events=bands(judged.truth.during),
        unlabelled=bands(~judged.truth.during & ~judged.truth.outside),
        flags={name: bands(judged.columns[name] == 1) for name in flags},
        health={state: bands(judged.columns["health"] == state) for state in ("partial", "blind")},
        surfaces={
            event.name: surface_image(surface[:, index])
            for index, event in enumerate(run.spec.events)
            if surface is not None
        },
        laws=lanes[:_MOST_LANES],
        laws_left_out=len(lanes[_MOST_LANES:]),
    )


def _law_lane(run: Run, judged: JudgedSpan, prior: Watched, broken: BoolArray) -> LawLane:
    limits, rows = run.monitor.limits[prior.name], judged.span.rows
    trace = limit = ""
    if isinstance(law := prior.subject, Equation):
        scaled = judged.tensors.scaled_residuals[rows, prior.column].astype(np.float64)
        trace = envelope(50 - 25 * np.clip(scaled / limits[0], -2, 2))
        unit = shown(law.unit)
        size = limits[0] * run.state.equations[law.name].divisor * law.unit.scale / unit.scale
        limit = f"±{size:.2g} {unit.text}"
    return LawLane(prior.name, ", ".join(prior.sensors), int(broken.sum()), bands(broken), trace, limit)
