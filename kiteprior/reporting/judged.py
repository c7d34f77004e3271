"""What a run makes of one span of data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.clock import times
from kiteprior.data.series import Series, Span
from kiteprior.monitoring.episodes import Truth
from kiteprior.runs.run import Run


@dataclass(frozen=True, eq=False)
class JudgedSpan:
    series: Series
    span: Span
    tensors: SeriesTensors  # Of the whole series; the fields below cover the span alone.
    times: pd.Index
    truth: Truth
    surface: Float32Array | None
    columns: dict[str, NDArray]

    def when(self, row: int) -> str:
        moment = self.times[row]
        if not self.series.dated:
            return f"{moment:,}"
        return f"{moment:%Y-%m-%d %H:%M}" if self.series.step >= 60 else f"{moment:%Y-%m-%d %H:%M:%S}"


def judge_span(run: Run, series: Series, tensors: SeriesTensors, span: Span) -> JudgedSpan:
    surface, risk = None, np.zeros((len(series), len(run.spec.events)), dtype=np.float32)
    if run.forecaster:
        # An alarm may carry over from the rows just before the span.
        recalled = slice(max(0, span.start - run.monitor.memory), span.stop)
        surface = run.forecaster.surface(tensors, recalled)
        risk[recalled] = surface[..., -1]
        surface = surface[span.start - recalled.start :]
    columns = {name: column[span.rows] for name, column in run.monitor.judge(run.spec, tensors, risk).items()}
    truth = Truth.of(tensors.events[span.rows], run.spec.horizon)
    return JudgedSpan(series, span, tensors, times(series)[span.rows], truth, surface, columns)
