"""The whole network, for each stage."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kiteprior.learning.config import ModelConfig
from kiteprior.learning.model.banded import BandedEncoder
from kiteprior.learning.model.channels import Channels, static_size
from kiteprior.learning.model.encoder import Encoder
from kiteprior.learning.model.graph import GraphEncoder
from kiteprior.learning.model.heads import SUMMARY, HazardHeads
from kiteprior.learning.model.layers import full_precision
from kiteprior.learning.model.statistics import Standardised, Statistics
from kiteprior.learning.model.summaries import pooled
from kiteprior.learning.model.windowed import HepaEncoder, JointEncoder

_CELLS_A_PASS = 40_000  # Rows × channels.


class Shape(NamedTuple):
    context: int
    horizon: int
    events: int
    descriptor_size: int
    channel_count: int  # Read by the channel-fused HEPA encoder alone.


def attention_encoder(config: ModelConfig, shape: Shape) -> Encoder:
    if config.backbone == "hepa":
        return HepaEncoder(config, shape.context, shape.channel_count)
    kind = JointEncoder if config.backbone == "joint" else BandedEncoder
    return kind(config, shape.context, static_size(shape.descriptor_size))


class Network(nn.Module):
    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__()
        self.config = config
        self.shape = shape
        self.encoder: Encoder | GraphEncoder = (
            attention_encoder(config, shape)
            if config.attends
            else GraphEncoder(config, shape.descriptor_size)
        )
        self.heads = HazardHeads(config, shape.horizon, shape.events)

    def rows_per_pass(self, channels: int, stride: int = 1) -> int:
        """How many rows of readings `features` should be given at once, besides their context."""
        if isinstance(self.encoder, Encoder):
            return self.encoder.rows_per_pass(channels)
        return min(max(_CELLS_A_PASS // channels, 64), 2048) * min(stride, 8)

    def features(self, readings: Tensor, channels: Channels, stride: int = 1) -> Tensor:
        """Series × time × channel to (series · row, feature): h, and then the direct path's groups.

        The rows are every `stride`-th from the first that has a whole context.
        """
        context, heads = self.shape.context, self.heads
        found = Standardised(Statistics(readings, context, stride), channels)
        rows = readings.shape[0] * len(range(context - 1, readings.shape[1], stride))
        parts = []
        for group, size in heads.sizes.items():
            if group not in heads.needed:
                parts.append(readings.new_zeros(rows, size))
            elif group == SUMMARY:
                parts.append(self._summary(readings, found, stride).float())
            else:
                with full_precision():
                    parts.append(pooled(found, [group]))
        return torch.cat(parts, dim=-1)

    def _summary(self, readings: Tensor, found: Standardised, stride: int) -> Tensor:
        if isinstance(self.encoder, GraphEncoder):
            return self.encoder(found)
        if readings.shape[1] == self.shape.context:
            return self.encoder(readings, found.channels)
        return torch.cat([self.encoder.encode_rows(series, found.channels, stride) for series in readings])

    def forward(self, windows: Tensor, future: Tensor, channels: Channels) -> Tensor:
        """batch × event × horizon probabilities; `future` is batch × horizon × covariate."""
        return self.heads(self.features(windows, channels), future, channels.future_signatures)
