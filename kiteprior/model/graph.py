"""The default encoder: a latent for each channel, from its own statistics and those of its graph neighbours.

Stage 1 teaches each latent to foretell its own channel, so it cannot drop a residual as noise.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from kiteprior.learning.architecture import ModelConfig
from kiteprior.model.channels import ROLES, Channels
from kiteprior.model.statistics import LEVEL, SHAPE, Standardised
from kiteprior.model.summaries import largest, mean

INPUTS = SHAPE.stop + LEVEL.stop + 1
POOLS = 6  # The largest and the mean latent of the sensors, of the laws, and of the events' margins.


def channel_inputs(found: Standardised) -> Tensor:
    """(input, row, channel): its statistics, its neighbours' mean levels, and whether it reads now."""
    edges = found.channels.adjacency
    joined = (edges + edges.T).clamp(max=1)
    neighbours = found.shape[LEVEL] @ (joined / joined.sum(0).clamp(min=1))
    return torch.cat([found.shape, neighbours, found.raw.levels[:1].isnan().float()])


def channel_kinds(channels: Channels) -> Tensor:
    """Channel × what the spec says of it. Nothing here names a variable."""
    return torch.cat([channels.descriptors, channels.roles], dim=-1)


class GraphEncoder(nn.Module):
    def __init__(self, config: ModelConfig, descriptor_size: int) -> None:
        super().__init__()
        self.from_readings = nn.Linear(INPUTS, config.width)
        self.from_kind = nn.Linear(descriptor_size + len(ROLES), config.width, bias=False)
        self.dropout = nn.Dropout(config.dropout)

    def latents(self, inputs: Tensor, kinds: Tensor) -> Tensor:
        """(input, row, channel) to (width, row, channel). Channels come last, where pooling is fastest."""
        resting = self.from_kind(kinds) + self.from_readings.bias
        moved = (self.from_readings.weight @ inputs.flatten(1)).unflatten(1, (-1, inputs.shape[2]))
        return self.dropout(functional.relu(moved + resting.T[:, None]))

    def forward(self, found: Standardised) -> Tensor:
        """(row, POOLS × width): the summary h."""
        roles = found.channels.by_role
        latents = self.latents(channel_inputs(found), channel_kinds(found.channels))
        parts = [latents[..., chosen] for chosen in (roles.sensors, roles.laws, roles.event_margins)]
        return torch.cat([pool(part) for part in parts for pool in (largest, mean)]).T
