"""One span drawn as lanes over a shared time axis: events, alarms, forecasts, and each law's residual."""

from dataclasses import dataclass

import numpy as np

from kiteprior.data.clock import DAY
from kiteprior.data.series import BoolArray
from kiteprior.language.expressions import Constant
from kiteprior.language.spec import Equation
from kiteprior.language.written_units import shown
from kiteprior.monitoring.engine import Health
from kiteprior.monitoring.priors import Watched
from kiteprior.reporting.shapes import bands, envelope, surface_image, ticks, when
from kiteprior.runs.run import Run
from kiteprior.runs.spans import JudgedSpan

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
    health: dict[str, str]  # Where it is `idle`, `partial` and `blind`.
    surfaces: dict[str, str]  # By event.
    laws: list[LawLane]  # The most often broken first.
    laws_left_out: int


def timeline(run: Run, judged: JudgedSpan) -> Lanes:
    result, own = judged.result, judged.span.rows
    lanes = [
        _law_lane(run, judged, *pair)
        for pair in zip(run.engine.priors, result.breaches.over[own].T, strict=True)
    ]
    lanes = sorted((lane for lane in lanes if lane.trace or lane.broken), key=lambda lane: -lane.broken_rows)
    rows, events = len(judged.span), run.spec.events if run.forecaster else ()
    shown = len("2000-01-01") if judged.series.dated and rows * judged.series.step > 30 * DAY else None
    flags = {"alarm": result.alarm, "law_broken": result.law_broken, "drifting": result.drifting}
    flags |= {"event_likely": np.asarray(result.likely.any(axis=1))} if events else {}
    return Lanes(
        name=judged.series.name,
        ticks=[(across, when(judged, row)[:shown]) for across, row in ticks(rows)],
        events=bands(judged.truth.during),
        unlabelled=bands(~judged.truth.during & ~judged.truth.outside),
        flags={name: bands(column[own]) for name, column in flags.items()},
        health={
            str(state): bands(result.health[own] == state)
            for state in (Health.IDLE, Health.PARTIAL, Health.BLIND)
        },
        surfaces={event.name: surface_image(judged.surface[:, index]) for index, event in enumerate(events)},
        laws=lanes[:_MOST_LANES],
        laws_left_out=len(lanes[_MOST_LANES:]),
    )


def _law_lane(run: Run, judged: JudgedSpan, prior: Watched, broken: BoolArray) -> LawLane:
    limits, rows = run.monitor.limits[prior.name], judged.span.rows
    trace = limit = ""
    if isinstance(law := prior.subject, Equation):
        scaled = judged.tensors.scaled_residuals[rows, prior.column].astype(np.float64)
        shares, unit = scaled / limits[0], shown(law.unit)
        size = limits[0] * run.state.equations[law.name].divisor * law.unit.scale / unit.scale
        limit = f"±{size:.2g} {unit.text}"
        if law.limit is not None:
            shares = np.sign(scaled) * judged.result.observation.residuals.shares[prior.column][rows]
            fixed = isinstance(law.limit, Constant) and f"{law.limit.value / unit.scale:.6g} {unit.text}"
            limit = f"±{fixed or law.limit_text}"
        trace = envelope(50 - 25 * np.clip(shares, -2, 2))
    about = ", ".join(prior.sensors) + ("; raises no alarm" if prior.silent else "")
    return LawLane(prior.name, about, int(broken.sum()), bands(broken), trace, limit)
