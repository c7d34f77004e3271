"""The rows that training may see, laid end to end so that each prior is one array."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.events import span_masks
from kiteprior.compiler.set_aside import spans_of
from kiteprior.compiler.stretches import runs
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import BoolArray, Dataset, FloatArray, Span, Split
from kiteprior.monitoring.episodes import Truth, any_event


def seen_spans(dataset: Dataset, split: Split) -> tuple[Span, ...]:
    """The fit, training and validation rows, each once."""
    seen = {index: np.zeros(len(series), dtype=bool) for index, series in enumerate(dataset.series)}
    for span in (*split.fit, *split.train, *split.validation):
        seen[span.series][span.rows] = True
    return spans_of(seen)


class SeenRows:
    """Blank rows part one span from the next, so that no window or alarm reaches across."""

    def __init__(
        self, dataset: Dataset, split: Split, tensors: Sequence[SeriesTensors], horizon: int, gap: int
    ) -> None:
        self.dataset, self.spans, self._gap = dataset, seen_spans(dataset, split), gap
        fit_rows = span_masks(dataset, split.fit)
        self.fitted = self.flags(lambda index: fit_rows.get(index, np.zeros(len(dataset.series[index]))))
        unlabelled = [np.where(series.observed, 0.0, np.nan) for series in dataset.series]
        states = [
            blank if series.normal else any_event(own.events)
            for series, own, blank in zip(dataset.series, tensors, unlabelled, strict=True)
        ]
        truths = [Truth.of(states[span.series][span.rows], horizon) for span in self.spans]
        self.labelled = any(truth.quiet.any() for truth in truths)
        if not self.labelled:
            truths = [Truth.of(unlabelled[span.series][span.rows], horizon) for span in self.spans]
        self.truth = self._joined_truth(truths)

    def parts(self, of_series: Callable[[int], NDArray]) -> list[NDArray]:
        return [of_series(span.series)[span.rows] for span in self.spans]

    def values(self, of_series: Callable[[int], NDArray]) -> FloatArray:
        return self._joined(self.parts(of_series), np.nan)

    def flags(self, of_series: Callable[[int], NDArray]) -> BoolArray:
        return self.values(of_series) == 1

    def spans_of(self, flags: BoolArray) -> list[Span]:
        """Where the true rows lie in their series."""
        return [
            Span(span.series, span.start + start, span.start + stop)
            for span, first in zip(self.spans, self._firsts(), strict=True)
            for start, stop in runs(flags[first : first + len(span)]).tolist()
        ]

    def _firsts(self) -> list[int]:
        return np.cumsum([0, *(len(span) + self._gap for span in self.spans[:-1])]).tolist()

    def _joined(self, parts: Sequence[NDArray], filling: float) -> NDArray:
        return np.concatenate([piece for part in parts for piece in (part, np.full(self._gap, filling))])

    def _joined_truth(self, truths: Sequence[Truth]) -> Truth:
        during, outside, due, quiet = (
            self._joined([getattr(truth, name) for truth in truths], False)
            for name in ("during", "outside", "due", "quiet")
        )
        placed = list(zip(truths, self._firsts(), strict=True))
        events = np.concatenate([truth.events + first for truth, first in placed])
        approaches = np.concatenate([truth.approaches + first for truth, first in placed])
        return Truth(during, outside, due, quiet, events, approaches, truths[0].horizon)
