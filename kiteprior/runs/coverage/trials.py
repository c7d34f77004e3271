"""Healthy stretches of data, and what the monitor says when one sensor is spoiled in them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kiteprior.compiler.transform import lookback
from kiteprior.data.series import BoolArray, Dataset, IntArray, Series, Span
from kiteprior.monitoring.causes import SEPARATOR
from kiteprior.monitoring.diagnosis.signatures import excerpt
from kiteprior.monitoring.engine import Lookout
from kiteprior.monitoring.episodes import any_event
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.sensors import MISSING, SensorWatch
from kiteprior.runs.coverage.faults import FaultKind
from kiteprior.runs.run import Run

FAULT_ROWS = 48
_PAUSE = 48  # Rows before each fault, in which the alarm of the last one clears.
_FAULTS_A_BOUT, _MOST_BOUTS = 4, 3


@dataclass(frozen=True)
class Outcome:
    delay: int  # Rows before the first on which it showed.
    suspects: tuple[str, ...]  # The list that stood on most of the rows where it showed.


@dataclass(frozen=True, eq=False)
class Bout:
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

    def spoiled(self, column: int, kind: FaultKind, size: float) -> Observation:
        """Up and down in turn. It stays in `range`, or any offset of an idle pump would seem to show."""
        values = self.series.values.copy()
        for turn, rows in enumerate(self.usable(column)):
            spoiled = kind.readings(values[rows, column], (-1) ** turn * size)
            values[rows, column] = np.clip(spoiled, *self.run.spec.variables[column].range)
        return self.run.observe(replace(self.series, values=values))

    def shown(self, observation: Observation, column: int) -> BoolArray:
        """The rows on which a law is broken, or the sensor is called faulty."""
        return law_broken(observation) | self._faulty(observation.series)[:, column]

    def outcomes(self, observation: Observation, column: int) -> Iterator[Outcome | None]:
        shown = self.shown(observation, column)
        suspects = Lookout(self.run.spec, self.run.monitor).judge(observation, None, slice(None))["suspects"]
        suspects[suspects == ""] = self.run.spec.variables[column].name  # Then `sensor_faults` has named it.
        for rows in self.usable(column):
            lists = [tuple(text.split(SEPARATOR)) for text in suspects[rows][shown[rows]]]
            first = Counter(each[0] for each in lists).most_common(1)
            usual = Counter(each for each in lists if each[0] == first[0][0]).most_common(1)
            yield Outcome(int(shown[rows].argmax()), usual[0][0]) if lists else None

    @cached_property
    def _faulty_before(self) -> BoolArray:
        return self._faulty(self.series)

    def _faulty(self, series: Series) -> BoolArray:
        sensors = SensorWatch(self.run.spec.variables, self.run.monitor.habits_of(self.run.spec))
        return sensors.judge(series.values, sensors.fresh)[0] > MISSING


def law_broken(observation: Observation) -> BoolArray:
    columns = observation.monitor.judge(observation.spec, observation.excused, None, observation.applies)
    return np.asarray(columns["law_broken"] == 1)


def without_drift_tests(run: Run) -> Run:
    """Their memory is long, and would carry one fault into the next."""
    usual = {name: replace(own, drift=None) for name, own in run.monitor.usual.items()}
    return replace(run, monitor=replace(run.monitor, usual=usual))


def choose_bouts(
    run: Run, dataset: Dataset, spans: Sequence[Span], rows: int = FAULT_ROWS, most: int = _MOST_BOUTS
) -> list[Bout]:
    """Spread evenly over the rows that hold no event and raise no alarm."""
    found = []
    for span in spans:
        observation = run.observe(series := dataset.series[span.series])
        healthy = ~law_broken(observation) & (any_event(observation.tensors.events) != 1)
        first = max(span.start, _PAUSE // 4)
        starts = [
            start
            for start in range(first, span.stop - rows + 1, rows + _PAUSE)
            if healthy[start : start + rows].all() and series.observed[start : start + rows].mean() > 0.5
        ]
        found += [(series, starts[at : at + _FAULTS_A_BOUT]) for at in range(0, len(starts), _FAULTS_A_BOUT)]
    run, lead, bouts = without_drift_tests(run), lookback(run.spec) + _PAUSE, []
    for place in (
        np.unique(np.linspace(0, len(found) - 1, min(most, len(found))).round()).astype(int).tolist()
    ):
        series, starts = found[place]
        first = max(starts[0] - lead, 0)
        bouts.append(Bout(run, excerpt(series, first, starts[-1] + rows), np.array(starts) - first, rows))
    return bouts
