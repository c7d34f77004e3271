"""What a run makes of some spans of a data set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.series import BoolArray, Dataset, Series, Span
from kiteprior.errors import ConfigError
from kiteprior.monitoring.engine import Result
from kiteprior.monitoring.episodes import Truth
from kiteprior.runs.provenance import fingerprint
from kiteprior.runs.run import Run

PARTS = ("train", "validation", "test", "all")


def choose_spans(run: Run, dataset: Dataset, part: str | None) -> tuple[str, Sequence[Span]]:
    """By default the test part of the run's own data or of a built-in data set, and all of any other data."""
    if part is not None and part not in PARTS:
        raise ConfigError(f"there is no part called {part!r}", f"choose from {', '.join(PARTS)}")
    split = run.provenance.split if fingerprint(dataset) == run.provenance.fingerprint else dataset.split
    part = part or ("test" if split and split.test else "all")
    if part == "all":
        return part, [Span(index, 0, len(series)) for index, series in enumerate(dataset.series)]
    if split is None:
        raise ConfigError(
            f"this is not the data that the run was trained on, so it has no {part} part", "leave out --part"
        )
    return part, getattr(split, part)


@dataclass(frozen=True, eq=False)
class JudgedSpan:
    result: Result  # Of the whole series, so an alarm may carry over from just before the span.
    span: Span

    @property
    def series(self) -> Series:
        return self.result.blocks[0]

    @property
    def tensors(self) -> SeriesTensors:
        """Of the whole series."""
        return self.result.observation.tensors

    @property
    def surface(self) -> Float32Array:
        """The span's rows × events × horizons."""
        return self.result.probabilities[self.span.rows]

    @property
    def alarm(self) -> BoolArray:
        return self.result.alarm[self.span.rows]

    @cached_property
    def truth(self) -> Truth:
        return Truth.of(self.tensors.events[self.span.rows], self.result.engine.spec.horizon)


def judge_spans(
    run: Run,
    dataset: Dataset,
    spans: Sequence[Span],
    forecast: Sequence[Span] | None = None,
    tensors: Sequence[SeriesTensors | None] | None = None,
) -> list[JudgedSpan]:
    """Only the spans get a forecast, or those of `forecast`. `tensors` spare transforming a series again."""
    rows = defaultdict(list)
    for span in dict.fromkeys(spans if forecast is None else forecast):
        rows[span.series].append(span.rows)
    results = {
        at: run.engine.judge(dataset.series[at], rows[at], tensors[at] if tensors else None)
        for at in dict.fromkeys(span.series for span in spans)
    }
    return [JudgedSpan(results[span.series], span) for span in spans]
