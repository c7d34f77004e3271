"""The forecasts of many tracks' new rows, from each one's window of the past and from the schedule."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kiteprior.compiler.stack import stacked
from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.compiler.transform import foreseen
from kiteprior.data.blocks import with_rows
from kiteprior.data.series import Series
from kiteprior.monitoring.state import Track
from kiteprior.runs.run import Run
from kiteprior.streaming.schedule import Schedule

if TYPE_CHECKING:
    from kiteprior.learning.training.forecaster import Forecaster


class Forecasts:
    def __init__(self, run: Run, forecaster: "Forecaster", schedule: Schedule | None) -> None:
        self._run, self._forecaster, self._schedule = run, forecaster, schedule
        self._no_past = np.full((run.spec.context, len(forecaster.routing.past)), np.nan, dtype=np.float32)

    def of(self, tracks: Sequence[Track], blocks: Sequence[Series], tensors: SeriesTensors) -> Float32Array:
        """Series × rows × events × horizons. `tensors` are those of the `blocks`, end to end."""
        rows, count = len(tensors.values), len(blocks[0])
        new = self._forecaster.routing.past_rows(tensors, 0, rows).reshape(len(tracks), count, -1)
        windows = np.array([self._no_past if track.window is None else track.window for track in tracks])
        past = np.concatenate([windows[:, 1:], new], axis=1)
        for track, own in zip(tracks, past, strict=True):
            track.window = own[count - 1 :].copy()
        return self._forecaster.surfaces(past, self._future(blocks))

    def _future(self, blocks: Sequence[Series]) -> Float32Array:
        """What follows a row is the schedule, and not the rows that happened to arrive with it."""
        run, routing, count = self._run, self._forecaster.routing, len(blocks[0]) - 1 + self._run.spec.horizon
        if not routing.future:
            return np.empty((len(blocks), count, 0), dtype=np.float32)
        # Without a schedule, series that have the same times share their future.
        kinds: dict[object, int] = {}
        keys = ((rows.start, rows.utc_offsets, self._schedule and rows.name) for rows in blocks)
        places = [kinds.setdefault(key, len(kinds)) for key in keys]
        ahead = stacked(
            [self._ahead(rows, count) for rows in dict(zip(places, blocks, strict=True)).values()]
        )
        tensors = foreseen(run.spec, run.state, run.monitor.sieve(run.spec), ahead)
        return routing.future_rows(tensors, 0, len(ahead)).reshape(len(kinds), count, len(routing.future))[
            places
        ]

    def _ahead(self, rows: Series, count: int) -> Series:
        start, values = rows.start + rows.step, np.full((count, rows.values.shape[1]), np.nan)
        if self._schedule:
            values = self._schedule.rows(rows.name, start, count)
        return with_rows(rows, start, values, np.ones(count, dtype=bool))
