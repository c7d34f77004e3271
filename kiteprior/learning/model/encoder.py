"""What every attention encoder offers, and the parts that the variate-token encoders share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from kiteprior.learning.config import ModelConfig
from kiteprior.learning.model.channels import Channels
from kiteprior.learning.model.layers import Block
from kiteprior.learning.model.trailing import Moments, squash


class LatentPairs(NamedTuple):
    """Stage 1's samples: each h_t, and the encoding of what followed it."""

    present: Tensor
    future: Tensor


class Encoder(nn.Module):
    """Maps the `context` rows that end at t to a summary h_t. Readings are (..., time, channel)."""

    # Forecast origins in one Stage 1 sample, `patch` rows apart.
    origins = 1

    def __init__(self, config: ModelConfig, context: int) -> None:
        super().__init__()
        self.config = config
        self.context = context
        self.patch = patch_length(config, context)

    def blocks(self) -> nn.ModuleList:
        config = self.config
        return nn.ModuleList(
            Block(config.width, config.heads, config.feed_forward, config.dropout)
            for _ in range(config.layers)
        )

    def forward(self, windows: Tensor, channels: Channels) -> Tensor:
        """h at the last row of each window (batch × context × channel), each encoded alone."""
        raise NotImplementedError

    def encode_rows(self, readings: Tensor, channels: Channels, stride: int = 1) -> Tensor:
        """h at every `stride`-th row of time × channel, from the first that has a whole context."""
        return self(readings.unfold(0, self.context, stride).transpose(1, 2), channels)

    def rows_per_pass(self, channels: int) -> int:
        """How many forecasts `encode_rows` should be asked for at once."""
        return max(1, 8192 * self.patch // (self.context * channels))

    def latent_pairs(self, segments: Tensor, ahead: Tensor, channels: Channels) -> LatentPairs:
        """The first origin of a segment is its row `context - 1`; `ahead` (batch × origins) holds each Δt."""
        raise NotImplementedError


def patch_length(config: ModelConfig, context: int) -> int:
    """The configured patch, halved until the context holds sixteen of them."""
    patch = config.patch
    while patch > 1 and 16 * patch > context:
        patch //= 2
    return patch


class VariateTokens(nn.Module):
    """One token for each (channel, patch): its level, its departure from a baseline, and what is missing."""

    def __init__(self, config: ModelConfig, static_size: int) -> None:
        super().__init__()
        # Sized for the configured patch, so that the same weights serve a plant with a shorter one.
        self.full_patch = config.patch
        self.embed = nn.Linear(3 * config.patch, config.width)
        self.static = nn.Linear(static_size, config.width, bias=False)
        nn.init.zeros_(self.static.weight)

    def forward(self, patches: Tensor, baseline: Moments, channels: Channels) -> Tensor:
        """Patches are (..., channel, step), and the baseline is (..., channel)."""
        missing = patches.isnan()
        departure = (patches - baseline.mean[..., None]) / (baseline.std[..., None] + 0.05)
        parts = [squash(part.masked_fill(missing, 0)) for part in (patches, departure)]
        weight = self.embed.weight.unflatten(1, (3, self.full_patch))[..., -patches.shape[-1] :].flatten(1)
        tokens = functional.linear(torch.cat([*parts, missing.float()], dim=-1), weight, self.embed.bias)
        return tokens + self.static(channels.static())


class GraphBias(nn.Module):
    """β·A, added to the attention logits."""

    strength: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.strength = nn.Parameter(
            torch.tensor(float(config.graph_strength)), requires_grad=config.learn_graph_strength
        )

    def forward(self, channels: Channels) -> Tensor:
        return self.strength * channels.adjacency


class SetPool(nn.Module):
    """A summary of (..., token, width) that ignores the tokens' order and number."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(2 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.norm(tokens)
        return self.mix(torch.cat([tokens.mean(-2), tokens.amax(-2)], dim=-1))
