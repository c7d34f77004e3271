"""The alarms, drifts and blind stretches that the report lists."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.stretches import runs
from kiteprior.monitoring.causes import duration_text, leading_cause
from kiteprior.monitoring.episodes import touching
from kiteprior.monitoring.priors import watched_priors
from kiteprior.reporting.closeup import Closeup, closeup
from kiteprior.reporting.judged import JudgedSpan


@dataclass(frozen=True, eq=False)
class Stretch:
    """Rows on end that share a state. They count from the span's first row."""

    judged: JudgedSpan
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start

    @property
    def series(self) -> str:
        return self.judged.series.name

    @property
    def began(self) -> str:
        return self.judged.when(self.start)

    @property
    def length(self) -> str:
        return duration_text(self.judged.observation.spec, self.rows)

    def column(self, name: str) -> NDArray:
        return self.judged.columns[name][self.start : self.stop]

    def commonest(self, name: str) -> Any:
        return Counter(self.column(name).tolist()).most_common(1)[0][0]


@dataclass(frozen=True, eq=False)
class AlarmRow(Stretch):
    outcome: str  # "event", "false" or "unlabelled".

    @cached_property
    def cause(self) -> str:
        """The one that led on most of its rows."""
        return Counter(map(leading_cause, self.column("cause"))).most_common(1)[0][0]

    @property
    def detail(self) -> str:
        """From the first row on which that cause led."""
        rows = zip(self.column("cause"), self.column("detail"), strict=True)
        return next(detail for cause, detail in rows if leading_cause(cause) == self.cause)

    @property
    def suspects(self) -> str:
        """The list that stood on most of its rows."""
        return next(iter(Counter(filter(None, self.column("suspects"))).most_common(1)), [""])[0]

    @property
    def closeup(self) -> Closeup:
        priors = watched_priors(self.judged.observation.spec)
        priors += [replace(prior, jointly=True) for prior in priors]
        prior = next((prior for prior in priors if leading_cause(prior.cause) == self.cause), None)
        return closeup(self.judged, self.start, self.stop, prior)


_Listed = TypeVar("_Listed", bound=Stretch)


def longest(stretches: Sequence[_Listed], most: int) -> list[_Listed]:
    """In their own order."""
    kept = sorted(range(len(stretches)), key=lambda index: -stretches[index].rows)[:most]
    return [stretches[index] for index in sorted(kept)]


def stretches(spans: Sequence[JudgedSpan], column: str, value: object) -> list[Stretch]:
    return [
        Stretch(judged, *run) for judged in spans for run in runs(judged.columns[column] == value).tolist()
    ]


def alarm_rows(judged: JudgedSpan) -> list[AlarmRow]:
    alarms = runs(judged.columns["alarm"] == 1)
    outcomes = np.select(
        [touching(alarms, judged.truth.due), touching(alarms, judged.truth.quiet)],
        ["event", "false"],
        "unlabelled",
    )
    return [
        AlarmRow(judged, start, stop, str(outcome))
        for (start, stop), outcome in zip(alarms.tolist(), outcomes, strict=True)
    ]
