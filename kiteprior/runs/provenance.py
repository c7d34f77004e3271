"""What a run remembers of its data, so that it is not scored on its training rows unawares."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from typing import Any

import numpy as np

from kiteprior.data.series import Dataset, Span, Split
from kiteprior.evaluation.cells import base_rate
from kiteprior.evaluation.timetable import Timetable, fit_timetable
from kiteprior.learning.problem import Problem
from kiteprior.serialising import from_plain, to_plain


def fingerprint(dataset: Dataset) -> str:
    """Of the readings and their places in time; labels and file names play no part."""
    digest = hashlib.sha256()
    for series in dataset.series:
        digest.update(repr((float(series.start), series.values.shape)).encode())
        for first in range(0, len(series), 10_000):
            digest.update(np.nan_to_num(series.values[first : first + 10_000]).tobytes())
    return digest.hexdigest()


def _times(dataset: Dataset, spans: Sequence[Span]) -> list[list[float]]:
    return [
        [series.start + row * series.step for row in (span.start, span.stop - 1)]
        for span in dict.fromkeys(spans)
        if (series := dataset.series[span.series]).dated
    ]


@dataclass(frozen=True)
class Provenance:
    fingerprint: str
    split: Split
    learned_times: list[list[float]]  # The first and last instant of each dated span outside the test part.
    base_rates: list[list[float]]  # Event × horizon, on the training rows.
    timetables: tuple[Timetable, ...] = ()  # By event. Earlier releases stored none.

    @classmethod
    def of(cls, problem: Problem, *, labelled: bool) -> "Provenance":
        split = problem.split
        times = _times(problem.dataset, [*split.fit, *split.train, *split.validation])
        events = range(len(problem.spec.events) if labelled else 0)
        rates = [base_rate(problem, event).tolist() for event in events]
        timetables = tuple(fit_timetable(problem, event) for event in events)
        return cls(fingerprint(problem.dataset), split, times, rates, timetables)

    def having_learned(self, dataset: Dataset, spans: Sequence[Span]) -> "Provenance":
        return replace(self, learned_times=[*self.learned_times, *_times(dataset, spans)])

    def overlaps(self, dataset: Dataset) -> bool:
        """Whether it is the run's own data, or covers times that the run learned from."""
        return fingerprint(dataset) == self.fingerprint or any(
            series.dated and series.start <= last and first <= series.start + (len(series) - 1) * series.step
            for series in dataset.series
            for first, last in self.learned_times
        )

    def to_json(self) -> dict[str, Any]:
        """A span is stored as a list."""
        split = {part: list(map(astuple, spans)) for part, spans in vars(self.split).items()}
        return to_plain(vars(self) | {"split": split})

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Provenance":
        split = {part: [asdict(Span(*span)) for span in spans] for part, spans in document["split"].items()}
        return from_plain(cls, {**document, "split": split})
