"""The published encoders, which encode each window on its own: KITE's joint attention, and HEPA."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from kiteprior.learning.config import ModelConfig
from kiteprior.learning.model.channels import Channels
from kiteprior.learning.model.encoder import Encoder, GraphBias, LatentPairs, SetPool, VariateTokens
from kiteprior.learning.model.layers import forbid, sinusoids
from kiteprior.learning.model.trailing import Moments, Trailing


class WindowEncoder(Encoder):
    """Stage 1's target is the interval (t, t+Δt], encoded by the same weights."""

    def encode_past(self, patches: Tensor, scale: Moments, channels: Channels) -> Tensor:
        """Patches are (batch, patch, channel, step); `scale` is the context's, (batch, 1, channel)."""
        raise NotImplementedError

    def encode_interval(self, patches: Tensor, used: Tensor, scale: Moments, channels: Channels) -> Tensor:
        """`used` (batch × patch) marks the patches that overlap the interval."""
        raise NotImplementedError

    def _scale(self, windows: Tensor) -> Moments:
        return Trailing(windows).moments(slice(self.context - 1, self.context, 1), self.context)

    def forward(self, windows: Tensor, channels: Channels) -> Tensor:
        patches = windows[:, self.context % self.patch :].unfold(1, self.patch, self.patch)
        return self.encode_past(patches, self._scale(windows), channels)

    def latent_pairs(self, segments: Tensor, ahead: Tensor, channels: Channels) -> LatentPairs:
        windows, later = segments[:, : self.context], segments[:, self.context :]
        later = functional.pad(later, (0, 0, 0, -later.shape[1] % self.patch))
        inside = torch.arange(later.shape[1], device=later.device) < ahead
        patches = later.masked_fill(~inside[..., None], torch.nan).unfold(1, self.patch, self.patch)
        future = self.encode_interval(patches, inside[:, :: self.patch], self._scale(windows), channels)
        return LatentPairs(self(windows, channels), future)


class JointEncoder(WindowEncoder):
    """Causal attention over all (patch, channel) tokens at once, with β·A tiled over the patches."""

    def __init__(self, config: ModelConfig, context: int, static_size: int) -> None:
        super().__init__(config, context)
        self.tokens = VariateTokens(config, static_size)
        self.layers = self.blocks()
        self.graph = GraphBias(config)
        self.pool = SetPool(config.width)

    def _by_patch(self, patches: Tensor, scale: Moments, channels: Channels) -> Tensor:
        _, length, count, _ = patches.shape
        tokens = self.tokens(patches, scale, channels).flatten(1, 2)
        positions = torch.arange(length * count, device=tokens.device) // count
        bias = forbid(positions[:, None] >= positions) + self.graph(channels).repeat(length, length)
        for block in self.layers:
            tokens = block(tokens, bias, positions)
        return self.pool(tokens.unflatten(1, (length, count)))

    def encode_past(self, patches: Tensor, scale: Moments, channels: Channels) -> Tensor:
        return self._by_patch(patches, scale, channels)[:, -1]

    def encode_interval(self, patches: Tensor, used: Tensor, scale: Moments, channels: Channels) -> Tensor:
        summaries = self._by_patch(patches, scale, channels)
        return summaries[torch.arange(len(used), device=used.device), used.sum(1) - 1]


class HepaEncoder(WindowEncoder):
    """One token for each patch of all channels together, so its weights belong to one set of channels."""

    def __init__(self, config: ModelConfig, context: int, channel_count: int) -> None:
        super().__init__(config, context)
        self.embed = nn.Linear(channel_count * self.patch, config.width)
        self.layers = self.blocks()
        self.norm = nn.LayerNorm(config.width)
        self.pool_query = nn.Parameter(torch.zeros(config.width))

    def rows_per_pass(self, channels: int) -> int:
        return max(1, 2**22 // (self.context * max(channels, 32)))

    def _encode(self, patches: Tensor, scale: Moments, bias: Tensor) -> Tensor:
        normalised = (patches - scale.mean[..., None]) / (scale.std[..., None] + 1e-3)
        # A channel that was constant in the context has no spread to scale its next move by.
        tokens = self.embed(normalised.nan_to_num(0).clamp(-20, 20).flatten(2))
        tokens = tokens + sinusoids(torch.arange(tokens.shape[1], device=tokens.device), tokens.shape[2])
        for block in self.layers:
            tokens = block(tokens, bias)
        return self.norm(tokens)

    def encode_past(self, patches: Tensor, scale: Moments, channels: Channels) -> Tensor:
        positions = torch.arange(patches.shape[1], device=patches.device)
        return self._encode(patches, scale, forbid(positions[:, None] >= positions))[:, -1]

    def encode_interval(self, patches: Tensor, used: Tensor, scale: Moments, channels: Channels) -> Tensor:
        closed = forbid(used)
        tokens = self._encode(patches, scale, closed[:, None, None])
        weights = (tokens @ self.pool_query + closed).softmax(1)
        return (weights[..., None] * tokens).sum(1)
