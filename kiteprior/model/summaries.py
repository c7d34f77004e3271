"""The direct path's input: trailing statistics of each channel, pooled so that order and number do not matter.

The encoder's pooling dilutes one broken law among many channels; a maximum over the laws does not.
"""

import torch
from torch import Tensor

from kiteprior.model.channels import ROLES, SIGNATURE_SIZE, Channels
from kiteprior.model.trailing import Trailing, squash

_WINDOWS = 6
LEVEL, CHANGE, WOBBLE, ENERGY = slice(0, 6), slice(6, 11), slice(11, 16), slice(16, 22)
STATISTICS = ENERGY.stop
_SHAPE = WOBBLE.stop

GROUP_SIZES = {
    "laws": 4 * _WINDOWS,
    "margins": _SHAPE + _WINDOWS,
    "sensors": 3 * _SHAPE + 2,
    "signed": _SHAPE * SIGNATURE_SIZE,
}


def windows(context: int) -> list[int]:
    """From one step to the whole context, evenly on a logarithmic scale."""
    return [round(context ** (index / (_WINDOWS - 1))) for index in range(_WINDOWS)]


def channel_statistics(readings: Tensor, context: int, stride: int = 1) -> Tensor:
    """(..., time, channel) to (..., row, channel, statistic), from the first row with a whole context.

    A window with no reading gives NaN.
    """
    trailing = Trailing(readings)
    ends = slice(context - 1, readings.shape[-2], stride)
    moments = [trailing.moments(ends, window) for window in windows(context)]
    present, mean, std = (torch.stack(parts, dim=-1) for parts in zip(*moments, strict=True))
    mean, std = (part.masked_fill(present == 0, torch.nan) for part in (mean, std))
    change = mean[..., :-1] - mean[..., 1:]
    return torch.cat([mean, change, torch.log(std[..., 1:] + 0.003), (mean * mean + std * std).sqrt()], -1)


def usual_and_spread(statistics: Tensor, roles: Tensor) -> tuple[Tensor, Tensor]:
    """How to standardise each (channel, statistic), from (row, channel, statistic) of normal operation."""
    usual = statistics.nanmean(0).nan_to_num(0)
    spread = (statistics - usual).square().nanmean(0).sqrt().nan_to_num(1).clamp(min=0.01)
    # Levels are scaled already, and zero means something for a residual or a margin.
    usual[:, LEVEL], spread[:, LEVEL] = 0, 1
    spread[:, WOBBLE] = spread[:, WOBBLE].clamp(min=0.2)
    # Laws differ in how heavy their tails are, so each is measured against its own normal peak.
    peaks = [statistics[:, channel, ENERGY].nanquantile(0.995, dim=0) for channel in range(len(roles))]
    usual[:, ENERGY], spread[:, ENERGY] = 0, torch.stack(peaks).nan_to_num(1).clamp(min=1)
    return usual, spread


def _largest(values: Tensor, among: Tensor) -> Tensor:
    """Over the channels where `among` is 1; zero where there are none."""
    return (values - 1e4 * (1 - among)).amax(-2) * among.amax()


def _mean(values: Tensor, among: Tensor) -> Tensor:
    return (values * among).sum(-2) / among.sum().clamp(min=1)


def pool_statistics(statistics: Tensor, channels: Channels) -> Tensor:
    """(..., channel, statistic) to the groups of GROUP_SIZES, side by side."""
    sensor, equation, rule, event_margin, warn_margin = channels.roles.split(1, dim=-1)
    assert len(ROLES) == channels.roles.shape[-1]
    scaled = squash((statistics - channels.usual) / channels.spread).nan_to_num(0)
    shape, energy = scaled[..., :_SHAPE], scaled[..., ENERGY]
    absent = statistics[..., LEVEL].isnan().float()
    groups = [
        _largest(energy, equation),
        _mean(energy, equation),
        _largest(energy, rule),
        _largest(scaled[..., LEVEL].abs(), equation),
        _largest(shape, event_margin),
        _largest(scaled[..., LEVEL].masked_fill(absent > 0, -3), warn_margin),
        _largest(shape, sensor),
        _largest(-shape, sensor),
        _mean(shape.abs(), sensor),
        _mean(absent[..., :2], sensor),
        (shape.transpose(-1, -2) @ (channels.signatures * sensor)).flatten(-2),
    ]
    return torch.cat(groups, dim=-1)
