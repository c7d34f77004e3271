"""The table of forecasts and alarms. It needs no torch, so an exported model gives the same table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kiteprior.compiler.state import FittedState
from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.clock import times
from kiteprior.data.series import Dataset, Series
from kiteprior.language.spec import Spec
from kiteprior.monitoring.engine import Lookout
from kiteprior.monitoring.monitor import Monitor
from kiteprior.monitoring.observation import Observation

_BLOCK_CELLS = 2**21


def probability_columns(spec: Spec) -> list[str]:
    """`p_1`…`p_K` for the first event, then `NAME_p_1`… for each further one."""
    prefixes = ["", *(f"{event.name}_" for event in spec.events[1:])]
    return [f"{prefix}p_{ahead}" for prefix in prefixes for ahead in range(1, spec.horizon + 1)]


@dataclass(frozen=True)
class ForecastTable:
    spec: Spec
    state: FittedState
    monitor: Monitor
    surface: Callable[[SeriesTensors, slice], Float32Array] | None  # Gives rows × events × horizons.

    def blocks(self, dataset: Dataset, *, details: bool = False) -> Iterator[pd.DataFrame]:
        named = self.spec.series_column is not None or len(dataset.series) > 1
        for series in dataset.series:
            yield from self._series_blocks(series, named, details)

    def _series_blocks(self, series: Series, named: bool, details: bool) -> Iterator[pd.DataFrame]:
        observation, stamps = Observation(self.spec, self.state, self.monitor, series), times(series)
        lookout, columns = Lookout(self.spec, self.monitor), probability_columns(self.spec)
        risk = np.zeros((len(series), len(self.spec.events)), dtype=np.float32)
        size = max(1024, _BLOCK_CELLS // max(len(columns), 64))
        for start in range(0, len(series), size):
            rows = slice(start, start + size)
            parts = [pd.DataFrame({"time": stamps[rows], **({"series": series.name} if named else {})})]
            if self.surface:
                surface = self.surface(observation.tensors, rows)
                risk[rows] = surface[..., -1]
                parts.append(pd.DataFrame(surface.reshape(len(surface), -1), columns=columns))
            parts.append(pd.DataFrame(lookout.judge(observation, risk, rows, trends=details)))
            yield pd.concat(parts, axis=1)
