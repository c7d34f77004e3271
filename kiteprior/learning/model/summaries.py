"""The direct path's input: trailing statistics of each channel, pooled without regard to order or number.

A learned summary may dilute one broken law among many channels; a maximum over the laws does not.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kiteprior.learning.model.channels import SIGNATURE_SIZE
from kiteprior.learning.model.statistics import CHANGE, LEVEL, SHAPE, WOBBLE, Standardised


def largest(values: Tensor) -> Tensor:
    """Over the last axis, and 0 where that is empty, as is `mean`."""
    return values.amax(-1) if values.shape[-1] else values.new_zeros(values.shape[:-1])


def mean(values: Tensor) -> Tensor:
    return values.mean(-1) if values.shape[-1] else values.new_zeros(values.shape[:-1])


def _laws(found: Standardised) -> list[Tensor]:
    roles = found.channels.by_role
    energy, spikes = found.energy(roles.equations), found.spikes(roles.equations)
    offsets, rules = found.shape[LEVEL, :, roles.equations].abs(), found.energy(roles.rules)
    return [largest(energy), mean(energy), largest(offsets), largest(spikes), mean(spikes), largest(rules)]


def _margins(found: Standardised) -> list[Tensor]:
    roles = found.channels.by_role
    return [
        largest(found.shape[..., roles.event_margins]),
        largest(found.shape[LEVEL, :, roles.warn_margins]),
    ]


def _movement(found: Standardised) -> list[Tensor]:
    sensors = found.channels.by_role.sensors
    moves = found.shape[CHANGE, :, sensors].abs(), found.shape[WOBBLE, :, sensors], found.spikes(sensors)
    missing = found.raw.levels[:2, :, sensors].isnan().float()
    return [*(pool(move) for move in moves for pool in (largest, mean)), mean(missing)]


def _levels(found: Standardised) -> list[Tensor]:
    levels = found.shape[LEVEL, :, found.channels.by_role.sensors]
    return [largest(levels), largest(-levels), mean(levels.abs())]


def _ranks(levels: Tensor, quantiles: Tensor) -> Tensor:
    """Where (..., channel) levels lie among the usual ones, from -1 to 1.

    A plant with several operating points has a wide spread, which would hide a small shift at any of them.
    """
    gaps = quantiles.diff(dim=0).clamp(min=1e-3)
    passed = (levels[..., None, :] - quantiles[:-1]).div_(gaps).clamp_(0, 1).mean(-2)
    return (2 * passed - 1).nan_to_num(0)


def _signed(found: Standardised) -> list[Tensor]:
    """Weighted by each sensor's signature, from which a head can pick single sensors out again."""
    channels, sensors = found.channels, found.channels.by_role.sensors
    ranks = _ranks(found.raw.levels[..., sensors], channels.quantiles[:, sensors])
    own = found.shape[..., sensors]
    shape = torch.cat([2 * ranks + own[LEVEL] / 4, own[LEVEL.stop :]])
    return [(shape @ channels.signatures[sensors]).transpose(1, 2).flatten(0, 1)]


class FeatureSet(NamedTuple):
    size: int
    features: Callable[[Standardised], list[Tensor]]  # Each (feature, row).


GROUPS = {
    "laws": FeatureSet(34, _laws),
    "margins": FeatureSet(22, _margins),
    "movement": FeatureSet(32, _movement),
    "levels": FeatureSet(18, _levels),
    "signed": FeatureSet(SHAPE.stop * SIGNATURE_SIZE, _signed),
}


def pooled(found: Standardised, groups: Sequence[str]) -> Tensor:
    """(row, feature): these groups, side by side."""
    return torch.cat([part for name in groups for part in GROUPS[name].features(found)]).T
