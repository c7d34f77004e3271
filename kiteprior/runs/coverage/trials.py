"""Healthy stretches of data, and what the monitor says when one sensor is spoiled in them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kiteprior.compiler.transform import lookback
from kiteprior.data.blocks import cut
from kiteprior.data.series import BoolArray, Dataset, IntArray, Series, Span
from kiteprior.monitoring.engine import Result
from kiteprior.monitoring.episodes import any_event
from kiteprior.monitoring.sensors import SensorFault
from kiteprior.runs.coverage.faults import FaultKind
from kiteprior.runs.run import Run

FAULT_ROWS = 48
_PAUSE = 48  # Rows before each fault, in which the alarm of the last one clears.
_FAULTS_AN_EXCERPT, _MOST_EXCERPTS = 4, 3


@dataclass(frozen=True)
class Outcome:
    delay: int  # Rows before the first on which it showed.
    suspects: tuple[str, ...]  # The list that stood on most of the rows where it showed.


@dataclass(frozen=True, eq=False)
class Excerpt:
    """An excerpt of a series, with several places for a fault. One pass over it tries them all."""

    run: Run
    series: Series
    starts: IntArray
    rows: int = FAULT_ROWS

    def usable(self, column: int) -> list[slice]:
        """The places where the sensor has readings and no fault of its own."""
        places = (slice(start, start + self.rows) for start in self.starts.tolist())
        return [
            rows
            for rows in places
            if not (
                np.isnan(self.series.values[rows, column]).all() or self._faulty_before[rows, column].any()
            )
        ]

    def spoiled(self, column: int, kind: FaultKind, size: float) -> Result:
        """Up and down in turn. It stays in `range`, or any offset of an idle pump would seem to show."""
        values = self.series.values.copy()
        for turn, rows in enumerate(self.usable(column)):
            spoiled = kind.readings(values[rows, column], (-1) ** turn * size)
            values[rows, column] = np.clip(spoiled, *self.run.spec.variables[column].range)
        return self.run.engine.judge(replace(self.series, values=values))

    def outcomes(self, result: Result, column: int) -> Iterator[Outcome | None]:
        flags, sensor = shown(result, column), self.run.spec.variables[column].name
        for rows in self.usable(column):
            places = (rows.start + np.flatnonzero(flags[rows])).tolist()
            # With no suspects, `sensor_faults` has named it.
            lists = [tuple(result.suspects(row)) or (sensor,) for row in places]
            first = Counter(each[0] for each in lists).most_common(1)
            usual = Counter(each for each in lists if each[0] == first[0][0]).most_common(1)
            yield Outcome(places[0] - rows.start, usual[0][0]) if lists else None

    @cached_property
    def _faulty_before(self) -> BoolArray:
        return self.run.engine.judge(self.series).sensor_faults > SensorFault.MISSING


def shown(result: Result, column: int) -> BoolArray:
    """The rows on which a law is broken, or the sensor is called faulty."""
    return result.law_broken | (result.sensor_faults[:, column] > SensorFault.MISSING)


def without_drift_tests(run: Run) -> Run:
    """Their memory is long, and would carry one fault into the next."""
    usual = {name: replace(own, drift=None) for name, own in run.monitor.usual.items()}
    return replace(run, monitor=replace(run.monitor, usual=usual))


def choose_excerpts(
    run: Run, dataset: Dataset, spans: Sequence[Span], rows: int = FAULT_ROWS, most: int = _MOST_EXCERPTS
) -> list[Excerpt]:
    """Spread evenly over the rows that hold no event and raise no alarm."""
    found = []
    for span in spans:
        result = run.engine.judge(series := dataset.series[span.series])
        healthy = ~result.law_broken & (any_event(result.observation.tensors.events) != 1)
        first = max(span.start, _PAUSE // 4)
        starts = [
            start
            for start in range(first, span.stop - rows + 1, rows + _PAUSE)
            if healthy[start : start + rows].all() and series.observed[start : start + rows].mean() > 0.5
        ]
        found += [
            (series, starts[at : at + _FAULTS_AN_EXCERPT]) for at in range(0, len(starts), _FAULTS_AN_EXCERPT)
        ]
    run, lead, excerpts = without_drift_tests(run), lookback(run.spec) + _PAUSE, []
    for place in (
        np.unique(np.linspace(0, len(found) - 1, min(most, len(found))).round()).astype(int).tolist()
    ):
        series, starts = found[place]
        first = max(starts[0] - lead, 0)
        excerpts.append(Excerpt(run, cut(series, first, starts[-1] + rows), np.array(starts) - first, rows))
    return excerpts
