"""A trained network with its routing: compiled series in, probabilities out."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.learning.routing import Routing
from kiteprior.model.banded import BandedEncoder, BandedStream
from kiteprior.model.channels import Channels
from kiteprior.model.network import Network


@dataclass(frozen=True, eq=False)
class Forecaster:
    network: Network
    channels: Channels
    routing: Routing
    warnings: list[str] = field(default_factory=list)

    @property
    def device(self) -> torch.device:
        return self.channels.roles.device

    def to(self, device: torch.device) -> "Forecaster":
        """A copy, if it has to move: a module moves in place, which would strand this one's channels."""
        if device == self.device:
            return self
        network = copy.deepcopy(self.network).to(device)
        return Forecaster(network, self.channels.to(device), self.routing, self.warnings)

    def past(self, tensors: SeriesTensors, start: int, stop: int) -> Tensor:
        return torch.from_numpy(self.routing.past_rows(tensors, start, stop)).to(self.device)

    @torch.inference_mode()
    def probabilities(self, features: Tensor, tensors: SeriesTensors, start: int) -> Float32Array:
        """For consecutive rows from `start`, given their features."""
        horizon = self.network.shape.horizon
        future = self.routing.future_rows(tensors, start + 1, start + len(features) + horizon)
        ahead = torch.from_numpy(future).to(self.device).unfold(0, horizon, 1).transpose(1, 2)
        # Small pieces stay in the processor's cache.
        size = (
            max(1, 2**20 // self.network.heads.cells_per_row) if self.device.type == "cpu" else len(features)
        )
        pieces = zip(features.split(size), ahead.split(size), strict=True)
        surface = [self.network.heads(*piece, self.channels.future_signatures) for piece in pieces]
        return torch.cat(surface).cpu().numpy()

    def surface_chunks(self, tensors: SeriesTensors, rows: slice = slice(None)) -> Iterator[Float32Array]:
        """The surface of consecutive rows, a bounded number at a time."""
        start, stop, _ = rows.indices(len(tensors.values))
        size = self.network.encoder.rows_per_pass(len(self.routing.past))
        for first in range(start, stop, size):
            past = self.past(tensors, first - self.network.shape.context + 1, min(first + size, stop))
            with torch.inference_mode():
                features = self.network.row_features(past, self.channels)
            yield self.probabilities(features, tensors, first)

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
        network = forecaster.network
        if window is None:
            window = np.full((network.shape.context, len(forecaster.routing.past)), np.nan, dtype=np.float32)
        self._window = torch.tensor(window, device=forecaster.device)
        with torch.inference_mode():
            banded = network.encoder if isinstance(network.encoder, BandedEncoder) else None
            self._encode = banded and BandedStream(banded, forecaster.channels, self._window)

    @property
    def window(self) -> Float32Array:
        """The last `context` rows as the network saw them: all the state there is to save."""
        return self._window.cpu().numpy()

    @torch.inference_mode()
    def push(self, tensors: SeriesTensors, row: int) -> Float32Array:
        """Events × horizons for the next row of the series, which is `row` of `tensors`.

        Rows of `tensors` after it supply the future of `known` variables.
        """
        forecaster, network = self._forecaster, self._forecaster.network
        row = range(len(tensors.values))[row]
        window = self._window = torch.cat([self._window[1:], forecaster.past(tensors, row, row + 1)])
        summary = self._encode(window) if self._encode else network.encoder(window[None], forecaster.channels)
        return forecaster.probabilities(
            network.with_direct(summary, window, forecaster.channels), tensors, row
        )[0]
