"""The table of forecasts and alarms. It needs no torch, so an exported model gives the same table."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kiteprior.compiler.state import FittedState
from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.compiler.transform import transform
from kiteprior.data.clock import times
from kiteprior.data.series import Dataset, Series
from kiteprior.language.spec import Spec
from kiteprior.monitoring.monitor import Monitor

_BLOCK_CELLS = 2**21


def probability_columns(spec: Spec) -> list[str]:
    """`p_1`…`p_K` for the first event, then `NAME_p_1`… for each further one."""
    prefixes = ["", *(f"{event.name}_" for event in spec.events[1:])]
    return [f"{prefix}p_{ahead}" for prefix in prefixes for ahead in range(1, spec.horizon + 1)]


def slice_rows(tensors: SeriesTensors, rows: slice) -> SeriesTensors:
    return SeriesTensors(*(getattr(tensors, field.name)[rows] for field in dataclasses.fields(tensors)))


@dataclass(frozen=True)
class ForecastTable:
    spec: Spec
    state: FittedState
    monitor: Monitor
    surface: Callable[[SeriesTensors, slice], Float32Array] | None  # Gives rows × events × horizons.

    def blocks(self, dataset: Dataset) -> Iterator[pd.DataFrame]:
        named = self.spec.series_column is not None or len(dataset.series) > 1
        for series in dataset.series:
            yield from self._series_blocks(series, named)

    def _series_blocks(self, series: Series, named: bool) -> Iterator[pd.DataFrame]:
        tensors, stamps = transform(self.spec, self.state, series), times(series)
        columns = probability_columns(self.spec)
        risk = np.zeros((len(series), len(self.spec.events)), dtype=np.float32)
        size = max(1024, _BLOCK_CELLS // max(len(columns), 64))
        for start in range(0, len(series), size):
            rows = slice(start, start + size)
            parts = [pd.DataFrame({"time": stamps[rows], **({"series": series.name} if named else {})})]
            if self.surface:
                surface = self.surface(tensors, rows)
                risk[rows] = surface[..., -1]
                parts.append(pd.DataFrame(surface.reshape(len(surface), -1), columns=columns))
            recalled = slice(max(0, start - self.monitor.memory), rows.stop)
            judged = self.monitor.judge(self.spec, slice_rows(tensors, recalled), risk[recalled])
            parts.append(
                pd.DataFrame({name: column[start - recalled.start :] for name, column in judged.items()})
            )
            yield pd.concat(parts, axis=1)
