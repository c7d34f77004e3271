"""Judging hazard heads on validation rows, on the device."""

import torch
from torch import Tensor
from torch.nn import functional

# A head that errs this much more than the best one gets 1/e of its weight.
_TOLERATED_EXCESS = 0.3
_LEAST_WEIGHT = 0.01  # Of the best head's. A head with less is left out, and costs no time.
# Among one head's weights at different steps, an error 7% higher halves the share.
_STEP_SHARPNESS = 10


def validation_error(logits: Tensor, edges: Tensor, quiet: Tensor, seen: Tensor) -> Tensor:
    """(..., row, bin) logits to the geometric mean of the Brier score and of one minus the h-AUROC.

    The likelihood would serve badly here: with few events, a handful of confident misses decide it.
    """
    widths = edges.diff()
    # The cumulative hazard ranks rows as the probability does, and does not saturate at 1.
    cumulative = (functional.softplus(logits) * widths).cumsum(-1).mT.contiguous()
    negative = (quiet[..., None] >= edges[1:]).mT.expand_as(cumulative)
    positive = seen[..., None, :] & ~negative
    errors = (-torch.expm1(-cumulative) - positive.float()).square() * (positive | negative)
    brier = (errors.sum(-1) * widths).sum(-1) / ((positive | negative).sum(-1) * widths).sum(-1).clamp(min=1)
    negatives = cumulative.masked_fill(~negative, torch.inf).sort().values
    below = (
        torch.searchsorted(negatives, cumulative) + torch.searchsorted(negatives, cumulative, right=True)
    ) / 2
    pairs = positive.sum(-1) * negative.sum(-1)
    misranked = 1 - (below * positive).sum(-1) / pairs.clamp(min=1)
    weights = widths * (pairs > 0)
    # The floor lets the Brier score decide among heads that rank all but perfectly.
    return (brier * (0.005 + (misranked * weights).sum(-1) / weights.sum(-1).clamp(min=1))).sqrt()


def step_merit(errors: Tensor) -> Tensor:
    """The logarithm of what a head's weights at one step count for in their average."""
    return -_STEP_SHARPNESS * errors.clamp(min=1e-9).log()


def blend_weights(errors: Tensor) -> Tensor:
    """(event, head) errors to weights that sum to one for each event."""
    excess = errors / errors.amin(-1, keepdim=True).clamp(min=1e-9) - 1
    weights = torch.exp(-excess / _TOLERATED_EXCESS)
    weights = weights * (weights >= _LEAST_WEIGHT)
    return weights / weights.sum(-1, keepdim=True)
