"""What a run makes of one span of data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.clock import times
from kiteprior.data.series import Series, Span
from kiteprior.monitoring.engine import Lookout
from kiteprior.monitoring.episodes import Truth
from kiteprior.monitoring.observation import Observation
from kiteprior.runs.run import Run


@dataclass(frozen=True, eq=False)
class JudgedSpan:
    observation: Observation  # Of the whole series; the fields below cover the span alone.
    span: Span
    times: pd.Index
    truth: Truth
    surface: Float32Array | None
    columns: dict[str, NDArray]

    @property
    def series(self) -> Series:
        return self.observation.series

    @property
    def tensors(self) -> SeriesTensors:
        return self.observation.tensors

    def when(self, row: int) -> str:
        moment = self.times[row]
        if not self.series.dated:
            return f"{moment:,}"
        return f"{moment:%Y-%m-%d %H:%M}" if self.series.step >= 60 else f"{moment:%Y-%m-%d %H:%M:%S}"


def judge_span(run: Run, observation: Observation, span: Span) -> JudgedSpan:
    series, tensors = observation.series, observation.tensors
    surface, risk = None, np.zeros((len(series), len(run.spec.events)), dtype=np.float32)
    if run.forecaster:
        # An alarm may carry over from the rows just before the span.
        recalled = slice(max(0, span.start - run.monitor.memory), span.stop)
        surface = run.forecaster.surface(tensors, recalled)
        risk[recalled] = surface[..., -1]
        surface = surface[span.start - recalled.start :]
    judged = Lookout(run.spec, run.monitor).judge(observation, risk, slice(span.stop))
    columns = {name: column[span.rows] for name, column in judged.items()}
    truth = Truth.of(tensors.events[span.rows], run.spec.horizon)
    return JudgedSpan(observation, span, times(series)[span.rows], truth, surface, columns)
