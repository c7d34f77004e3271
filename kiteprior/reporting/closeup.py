"""One alarm from near by: measured beside expected, and the traces of the sensors behind them."""

from dataclasses import dataclass

import numpy as np

from kiteprior.data.series import FloatArray
from kiteprior.language.expressions import readings
from kiteprior.monitoring.engine import Health
from kiteprior.monitoring.priors import Watched
from kiteprior.reporting.shapes import bands, line, ticks, when
from kiteprior.runs.spans import JudgedSpan

_LEAST_MARGIN = 24  # Rows on each side.
_MOST_SENSORS = 12
_SENSORS_OF_A_FORECAST = 4


@dataclass(frozen=True)
class Trace:
    name: str
    unit: str
    low: str
    high: str
    measured: str  # SVG paths with heights from 0 to 100, as is `expected`.
    expected: str = ""


@dataclass(frozen=True)
class Closeup:
    ticks: list[tuple[float, str]]
    alarm: str
    unseen: str
    traces: list[Trace]


def closeup(judged: JudgedSpan, start: int, stop: int, prior: Watched | None) -> Closeup:
    """`start` and `stop` count from the span's first row. With no `prior`, a forecast raised the alarm."""
    observation, margin = judged.result.observation, max(stop - start, _LEAST_MARGIN)
    near = slice(max(start - margin, 0), min(stop + margin, len(judged.span)))
    rows = slice(judged.span.start + near.start, judged.span.start + near.stop)
    traces = []
    if prior and prior.graded:
        side = observation.equation(prior.column).measured
        both = observation.measured(prior.column, rows), observation.expected(prior.column, rows)
        traces.append(_trace(f"{prior.name}: {side.text}", side.unit.text, *both))
    names = prior.sensors[:_MOST_SENSORS] if prior else _behind_forecast(judged, rows)
    traces += [
        _trace(variable.name, variable.unit.text + " a step" * variable.counter, values[rows])
        for variable, values in zip(observation.spec.variables, judged.series.values.T, strict=True)
        if variable.name in names
    ]
    return Closeup(
        [(across, when(judged, near.start + row)) for across, row in ticks(near.stop - near.start)],
        bands(judged.alarm[near]),
        bands(judged.result.health[rows] != Health.OK),
        traces,
    )


def _behind_forecast(judged: JudgedSpan, rows: slice) -> tuple[str, ...]:
    """The sensors that the events read, and those farthest from their usual level."""
    spec = judged.result.observation.spec
    strayed = np.abs(np.nan_to_num(judged.tensors.scaled_values[rows])).mean(axis=0)
    farthest = [spec.variables[column].name for column in np.argsort(-strayed)[:_SENSORS_OF_A_FORECAST]]
    return (*(name for event in spec.events for name in readings(event.condition)), *farthest)


def _trace(name: str, unit: str, *curves: FloatArray) -> Trace:
    present = np.concatenate([curve[~np.isnan(curve)] for curve in curves])
    if not len(present):
        return Trace(name, unit, "", "", "")
    low, high = float(present.min()), float(present.max())
    heights = [95 - 90 * (curve - low) / (high - low) if high > low else 50 + 0 * curve for curve in curves]
    digits = next((digits for digits in range(4, 12) if f"{low:.{digits}g}" != f"{high:.{digits}g}"), 4)
    return Trace(name, unit, f"{low:.{digits}g}", f"{high:.{digits}g}", *map(line, heights))
