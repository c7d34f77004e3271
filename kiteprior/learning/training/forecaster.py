"""A trained network with its routing: compiled series in, probabilities out."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.learning.model.channels import Channels
from kiteprior.learning.model.network import Network
from kiteprior.learning.routing import Routing


@dataclass(frozen=True, eq=False)
class Forecaster:
    network: Network
    channels: Channels
    routing: Routing
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.network.heads.skip_unweighted()

    @property
    def device(self) -> torch.device:
        return self.channels.roles.device

    def to(self, device: torch.device) -> "Forecaster":
        """A copy, if it has to move: a module moves in place, which would strand this one's channels."""
        if device == self.device:
            return self
        network = copy.deepcopy(self.network).to(device)
        return Forecaster(network, self.channels.to(device), self.routing, self.warnings)

    @torch.inference_mode()
    def surfaces(self, past: Float32Array, future: Float32Array, stride: int = 1) -> Float32Array:
        """Series × rows × events × horizons, for every `stride`-th row that has a whole context in `past`.

        Both are series × time × routes, and `future` starts one row after the first of those rows.
        """
        network, device = self.network, self.device
        context, horizon = network.shape.context, network.shape.horizon
        size = max(1, network.rows_per_pass(past.shape[2]) // (past.shape[1] - context + 1 + context // 16))
        surfaces = []
        for readings, known in zip(
            torch.tensor(past).split(size), torch.tensor(future).split(size), strict=True
        ):
            features = network.features(readings.to(device), self.channels, stride)
            ahead = known.to(device).unfold(1, horizon, stride).transpose(2, 3).flatten(0, 1)
            surfaces.append(self._probabilities(features, ahead).unflatten(0, (len(readings), -1)))
        return torch.cat(surfaces).cpu().numpy()

    def _probabilities(self, features: Tensor, ahead: Tensor) -> Tensor:
        heads = self.network.heads
        # Small pieces stay in the processor's cache.
        size = max(1, 2**19 // heads.cells_per_row) if self.device.type == "cpu" else len(features)
        pieces = zip(features.split(size), ahead.split(size), strict=True)
        return torch.cat([heads(*piece, self.channels.future_signatures) for piece in pieces])

    def surface_chunks(self, tensors: SeriesTensors, rows: slice = slice(None)) -> Iterator[Float32Array]:
        """The surface of the rows, a bounded number at a time."""
        start, stop, stride = rows.indices(len(tensors.values))
        shape, routing = self.network.shape, self.routing
        size = max(1, self.network.rows_per_pass(len(routing.past), stride) // stride) * stride
        for first in range(start, stop, size):
            end = min(first + size, stop)
            past = routing.past_rows(tensors, first - shape.context + 1, end)
            future = routing.future_rows(tensors, first + 1, end + shape.horizon)
            yield self.surfaces(past[None], future[None], stride)[0]

    def surface(self, tensors: SeriesTensors, rows: slice = slice(None)) -> Float32Array:
        """Rows × events × horizons: the probability that the event holds at some step in (t, t+k]."""
        shape = self.network.shape
        count = len(range(*rows.indices(len(tensors.values))))
        surface, done = np.empty((count, shape.events, shape.horizon), dtype=np.float32), 0
        for chunk in self.surface_chunks(tensors, rows):
            surface[done : done + len(chunk)] = chunk
            done += len(chunk)
        return surface

    def stream(self, window: Float32Array | None = None) -> "ForecastStream":
        """Forecast one series row by row. Pass an earlier stream's `window` to carry on from it."""
        return ForecastStream(self, window)


class ForecastStream:
    def __init__(self, forecaster: Forecaster, window: Float32Array | None) -> None:
        self._forecaster = forecaster
        unseen = (forecaster.network.shape.context, len(forecaster.routing.past))
        # The last `context` rows as the network saw them: all the state there is to save.
        self.window = np.full(unseen, np.nan, dtype=np.float32) if window is None else window

    def push(self, tensors: SeriesTensors, row: int) -> Float32Array:
        """Events × horizons for the next row of the series, which is `row` of `tensors`.

        Rows of `tensors` after it supply the future of `known` variables.
        """
        forecaster, routing = self._forecaster, self._forecaster.routing
        row = range(len(tensors.values))[row]
        self.window = np.concatenate([self.window[1:], routing.past_rows(tensors, row, row + 1)])
        future = routing.future_rows(tensors, row + 1, row + 1 + forecaster.network.shape.horizon)
        return forecaster.surfaces(self.window[None], future[None])[0, 0]
