"""The whole network, for each stage."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kiteprior.learning.architecture import ModelConfig
from kiteprior.model.banded import BandedEncoder
from kiteprior.model.channels import Channels, static_size
from kiteprior.model.encoder import Encoder
from kiteprior.model.heads import HazardHeads
from kiteprior.model.layers import full_precision
from kiteprior.model.summaries import channel_statistics, pool_statistics
from kiteprior.model.windowed import HepaEncoder, JointEncoder


class Shape(NamedTuple):
    context: int
    horizon: int
    events: int
    descriptor_size: int
    channel_count: int  # Read by the channel-fused HEPA encoder alone.


def build_encoder(config: ModelConfig, shape: Shape) -> Encoder:
    if config.backbone == "hepa":
        return HepaEncoder(config, shape.context, shape.channel_count)
    kind = JointEncoder if config.backbone == "joint" else BandedEncoder
    return kind(config, shape.context, static_size(shape.descriptor_size))


class Network(nn.Module):
    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__()
        self.config = config
        self.shape = shape
        self.encoder = build_encoder(config, shape)
        self.heads = HazardHeads(config, shape.horizon, shape.events)

    def with_direct(self, summary: Tensor, readings: Tensor, channels: Channels, stride: int = 1) -> Tensor:
        """h and, beside it, the direct path's input for the same rows."""
        if not self.config.direct_path:
            return summary.float()
        with full_precision():
            statistics = channel_statistics(readings, self.shape.context, stride)
            pooled = pool_statistics(statistics.flatten(1, -2), channels)
        return torch.cat([summary.float(), pooled], dim=-1)

    def window_features(self, windows: Tensor, channels: Channels) -> Tensor:
        """For the last row of each of batch × context × channel."""
        return self.with_direct(self.encoder(windows, channels), windows, channels)

    def row_features(self, readings: Tensor, channels: Channels, stride: int = 1) -> Tensor:
        """For every `stride`-th row of time × channel, from the first that has a whole context."""
        return self.with_direct(
            self.encoder.encode_rows(readings, channels, stride), readings, channels, stride
        )

    def forward(self, windows: Tensor, future: Tensor, channels: Channels) -> Tensor:
        """batch × event × horizon probabilities; `future` is batch × horizon × covariate."""
        return self.heads(self.window_features(windows, channels), future, channels.future_signatures)
