"""The `kite` backbone. It attends over time within a causal band, then over channels.

The bands and the baseline together reach back no further than the context, so one pass over a long
stretch gives the same h_t as encoding each window alone.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from kiteprior.learning.config import ModelConfig
from kiteprior.learning.model.channels import Channels
from kiteprior.learning.model.encoder import Encoder, GraphBias, LatentPairs, SetPool, VariateTokens
from kiteprior.learning.model.layers import Block, forbid
from kiteprior.learning.model.trailing import Trailing

# Takes a layer's index, its block and (batch·channel, patch, width) tokens.
OverTime = Callable[[int, Block, Tensor], Tensor]


class BandedEncoder(Encoder):
    origins = 16

    def __init__(self, config: ModelConfig, context: int, static_size: int) -> None:
        super().__init__(config, context)
        self.band = max(0, context // 2 - self.patch) // (self.patch * config.layers) + 1
        self.warm_up = config.layers * (self.band - 1) * self.patch
        self.baseline = context - self.warm_up
        self.tokens = VariateTokens(config, static_size)
        self.over_time = self.blocks()
        self.over_channels = self.blocks()
        self.graph = GraphBias(config)
        self.pool = SetPool(config.width)

    def embed(self, readings: Tensor, ends: slice, channels: Channels) -> Tensor:
        """(..., end, channel, width) tokens for the patches that end at the given rows."""
        starts = slice(ends.start - self.patch + 1, ends.stop - self.patch + 1, ends.step)
        patches = readings.unfold(-2, self.patch, 1)[..., starts, :, :]
        return self.tokens(patches, Trailing(readings).moments(ends, self.baseline), channels)

    def mix(self, tokens: Tensor, channels: Channels, over_time: OverTime) -> Tensor:
        """(batch, patch, channel, width) tokens to h at each patch that `over_time` keeps."""
        batch, _, count, _ = tokens.shape
        bias = self.graph(channels)
        for layer, (in_time, across) in enumerate(zip(self.over_time, self.over_channels, strict=True)):
            assert isinstance(in_time, Block)
            tokens = over_time(layer, in_time, tokens.transpose(1, 2).flatten(0, 1))
            tokens = tokens.unflatten(0, (batch, count)).transpose(1, 2)
            tokens = across(tokens.flatten(0, 1), bias).unflatten(0, (batch, -1))
        return self.pool(tokens)

    def _within_band(self, layer: int, block: Block, tokens: Tensor) -> Tensor:
        """Drops the leading patches, whose band is incomplete."""
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        distance = positions[self.band - 1 :, None] - positions
        bias = forbid((distance >= 0) & (distance < self.band))
        return block.attend(tokens, block.project(tokens, len(distance)), bias, positions)

    def _encode_patch_ends(self, readings: Tensor, channels: Channels, count: int) -> Tensor:
        ends = slice(self.baseline - 1, self.context + (count - 1) * self.patch, self.patch)
        return self.mix(self.embed(readings, ends, channels), channels, self._within_band)

    def forward(self, windows: Tensor, channels: Channels) -> Tensor:
        return self._encode_patch_ends(windows, channels, 1)[:, 0]

    def encode_rows(self, readings: Tensor, channels: Channels, stride: int = 1) -> Tensor:
        rows = len(readings) - self.context + 1
        spacing = math.gcd(stride, self.patch)
        # Each offset within a patch is one sequence of the batch, so the rows must fill whole patches.
        filled = torch.nn.functional.pad(readings, (0, 0, 0, -rows % self.patch), value=torch.nan)
        tokens = self.embed(filled, slice(self.baseline - 1, len(filled), spacing), channels)
        by_offset = tokens.unflatten(0, (-1, self.patch // spacing)).transpose(0, 1)
        summaries = self.mix(by_offset, channels, self._within_band).transpose(0, 1).flatten(0, 1)
        return summaries[: -(-rows // spacing) : stride // spacing]

    def rows_per_pass(self, channels: int) -> int:
        return self.patch * min(64, max(16, 2048 // channels))

    def latent_pairs(self, segments: Tensor, ahead: Tensor, channels: Channels) -> LatentPairs:
        """The target is the patch that ends at t+Δt, encoded alone, with every row up to t hidden."""
        present = self._encode_patch_ends(segments, channels, self.origins)
        device = segments.device
        origins = slice(self.context - 1, self.context + (self.origins - 1) * self.patch, self.patch)
        offsets = ahead[..., None] + torch.arange(1 - self.patch, 1, device=device)
        rows = torch.arange(origins.start, origins.stop, origins.step, device=device)[:, None] + offsets
        patches = segments[torch.arange(len(segments), device=device)[:, None, None], rows]
        patches = patches.masked_fill(offsets[..., None] <= 0, torch.nan).transpose(-1, -2)
        baseline = Trailing(segments).moments(origins, self.baseline)
        tokens = self.tokens(patches, baseline, channels).flatten(0, 1)[:, None]
        future = self.mix(tokens, channels, lambda _, block, alone: block(alone))
        return LatentPairs(present.flatten(0, 1), future[:, 0])
