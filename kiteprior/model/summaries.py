"""The direct path's input: trailing statistics of each channel, pooled without regard to order or number.

The encoder's pooling dilutes one broken law among many channels; a maximum over the laws does not.
"""

import torch
from torch import Tensor

from kiteprior.model.channels import SIGNATURE_SIZE, Channels
from kiteprior.model.trailing import Trailing, squash, trailing_peaks

_WINDOWS = 6
QUANTILES = 16
LEVEL, CHANGE, WOBBLE = slice(0, 6), slice(6, 11), slice(11, 16)
RISE, DIP, ENERGY = slice(16, 21), slice(21, 26), slice(26, 32)
STATISTICS = ENERGY.stop
_SHAPE = slice(0, WOBBLE.stop)

GROUP_SIZES = {
    "laws": 34,
    "margins": 22,
    "movement": 32,
    "levels": 18,
    "signed": _SHAPE.stop * SIGNATURE_SIZE,
}


def windows(context: int) -> list[int]:
    """From one step to the whole context, evenly on a logarithmic scale."""
    return [round(context ** (index / (_WINDOWS - 1))) for index in range(_WINDOWS)]


def channel_statistics(readings: Tensor, context: int, stride: int = 1) -> Tensor:
    """(..., time, channel) to (statistic, ..., row, channel), from the first row with a whole context.

    A window with no reading gives NaN.
    """
    trailing, lengths = Trailing(readings), windows(context)
    ends = slice(context - 1, readings.shape[-2], stride)
    moments = [trailing.moments(ends, length) for length in lengths]
    present, mean, std = (torch.stack(parts) for parts in zip(*moments, strict=True))
    mean = mean.masked_fill(present == 0, torch.nan)
    # Zero, or NaN where the window is empty.
    blank = 0 * mean[1:]
    rise, dip = (
        trailing_peaks(sign * readings, ends, lengths[1:]) - sign * mean[-1] + blank for sign in (1, -1)
    )
    wobble = torch.log(std[1:] + 0.003) + blank
    return torch.cat([mean, mean[:-1] - mean[1:], wobble, rise, dip, (mean * mean + std * std).sqrt()])


def usual_and_spread(statistics: Tensor) -> tuple[Tensor, Tensor]:
    """How to standardise each (statistic, channel), from (statistic, row, channel) of normal operation.

    Quantiles, because a few wild rows would otherwise hide every moderate one.
    """
    ordered = statistics.transpose(1, 2).contiguous().sort().values
    last = ((~ordered.isnan()).sum(-1, keepdim=True) - 1).clamp(min=0)
    shares = torch.tensor([0.05, 0.5, 0.95, 0.995])
    low, usual, high, peak = ordered.gather(-1, (last * shares).long()).nan_to_num(0).unbind(-1)
    usual, spread = usual.clone(), ((high - low) / 3.3).clamp(min=0.01)
    # Levels are scaled already, and zero means something for a residual or a margin.
    usual[LEVEL], spread[LEVEL] = 0, 1
    spread[WOBBLE] = spread[WOBBLE].clamp(min=0.2)
    # A signal that rests between rare jumps has no spread by quantiles, yet its jumps are normal.
    for moves in (CHANGE, RISE, DIP):
        spread[moves] = spread[moves].maximum((peak - usual)[moves] / 20)
    # Laws differ in how heavy their tails are, so each is measured against its own normal peak.
    usual[ENERGY], spread[ENERGY] = 0, peak[ENERGY].clamp(min=1)
    return usual, spread


def level_quantiles(statistics: Tensor) -> Tensor:
    """Quantile × channel of the level over a short window, from (statistic, row, channel)."""
    return (
        statistics[LEVEL.start + 2].nanquantile(torch.linspace(0.005, 0.995, QUANTILES), dim=0).nan_to_num(0)
    )


def _ranks(levels: Tensor, quantiles: Tensor) -> Tensor:
    """Where (..., channel) levels lie among the usual ones, from -1 to 1.

    A plant with several operating points has a wide spread, which would hide a small shift at any of them.
    """
    gaps = quantiles.diff(dim=0).clamp(min=1e-3)
    passed = torch.zeros_like(levels)
    for low, gap in zip(quantiles[:-1], gaps, strict=True):
        passed += ((levels - low) / gap).clamp(0, 1)
    return (2 * passed / len(gaps) - 1).nan_to_num(0)


def _largest(values: Tensor) -> Tensor:
    return values.amax(-1) if values.shape[-1] else values.new_zeros(values.shape[:-1])


def _mean(values: Tensor) -> Tensor:
    return values.mean(-1) if values.shape[-1] else values.new_zeros(values.shape[:-1])


def pool_statistics(statistics: Tensor, channels: Channels) -> Tensor:
    """(statistic, row, channel) to (row, feature): the groups of GROUP_SIZES, side by side."""
    scaled = squash((statistics - channels.usual[:, None]) / channels.spread[:, None]).nan_to_num(0)
    sensor, equation, rule, event_margin, warn_margin = (scaled[..., chosen] for chosen in channels.by_role)
    sensors = channels.by_role[0]
    spikes = [torch.maximum(each[RISE], each[DIP]) for each in (equation, sensor)]
    ranks = _ranks(statistics[LEVEL][..., sensors], channels.quantiles[:, sensors])
    shape = torch.cat([2 * ranks + sensor[LEVEL] / 4, sensor[CHANGE], sensor[WOBBLE]])
    groups = [
        _largest(equation[ENERGY]),
        _mean(equation[ENERGY]),
        _largest(equation[LEVEL].abs()),
        _largest(spikes[0]),
        _mean(spikes[0]),
        _largest(rule[ENERGY]),
        # Margins
        _largest(event_margin[_SHAPE]),
        _largest(warn_margin[LEVEL]),
        # Movement
        _largest(sensor[CHANGE].abs()),
        _mean(sensor[CHANGE].abs()),
        _largest(sensor[WOBBLE]),
        _mean(sensor[WOBBLE]),
        _largest(spikes[1]),
        _mean(spikes[1]),
        _mean(statistics[:2][..., sensors].isnan().float()),
        # Levels
        _largest(sensor[LEVEL]),
        _largest(-sensor[LEVEL]),
        _mean(sensor[LEVEL].abs()),
        # Weighted by each sensor's signature, from which a head can pick single sensors out again.
        (shape @ channels.signatures[sensors]).transpose(1, 2).flatten(0, 1),
    ]
    return torch.cat(groups).T
