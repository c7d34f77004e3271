"""The known faults, as times, so that two specs with different steps are held against the same ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.events import covered_rows, event_matrix
from kiteprior.data.labels.episodes import episodes
from kiteprior.data.series import Dataset, FloatArray, Series
from kiteprior.language.spec import Spec
from kiteprior.monitoring.episodes import any_event
from kiteprior.runs.backtest.schedule import row_at


@dataclass(frozen=True)
class KnownFault:
    asset: str
    event: str
    first: float  # The times of its first and last rows.
    last: float

    def rows(self, series: Series, before: float = 0, after: float = 0) -> slice:
        """With these margins. One that falls between two rows gets the later."""
        start = row_at(series, self.first - before)
        stop = row_at(series, self.last + after + 1e-3 * series.step)
        return slice(start, max(stop, row_at(series, self.first - before + series.step)))


@dataclass(frozen=True)
class Logbook:
    faults: Sequence[KnownFault]
    labelled: bool  # Otherwise every row counts as healthy.
    before: float  # Rows so near a fault are not healthy, and an alarm that starts on one has raised it.
    after: float

    @classmethod
    def of(cls, spec: Spec, dataset: Dataset, before: float, after: float) -> "Logbook":
        faults, labelled = [], False
        for series in dataset.series:
            # A fault that silenced the logger is a fault still.
            events = event_matrix(spec, series) if series.logged_events is None else series.logged_events
            labelled |= not np.isnan(events).all()
            faults += [
                KnownFault(
                    series.name, event.name, *(series.start + row * series.step for row in (start, stop - 1))
                )
                for event, holds in zip(spec.events, events.T, strict=True)
                for start, stop in episodes(holds).tolist()
            ]
        return cls(sorted(faults, key=lambda fault: fault.first), labelled, before, after)

    def near(self, series: Series) -> Iterator[tuple[KnownFault, slice]]:
        for fault in self.faults:
            if fault.asset == series.name:
                yield fault, fault.rows(series, self.before, self.after)

    def states(self, spec: Spec, series: Series) -> FloatArray:
        """By row: 1 at or near a fault, 0 where it is healthy, NaN where there is no row or no label."""
        states = np.where(covered_rows(series), 0.0, np.nan)
        if not np.isnan(own := any_event(event_matrix(spec, series))).all():
            states[np.isnan(own)] = np.nan
        for _, rows in self.near(series):
            states[rows] = 1
        return states
