"""The horizon, cut into bins that each share one hazard. Bins are one step wide at first, then grow."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from kiteprior.learning.model.trailing import squash

HORIZON_CODE_SIZE = 12
_COUNTS_A_UNIT = 2.0**46  # Exact up to a hazard of 128, long after the probability has reached 1.


def horizon_code(ahead: Tensor, horizon: int) -> Tensor:
    """Δt as smooth features, on a logarithmic scale that ends at the horizon."""
    place = torch.log(ahead.float()) / torch.log(ahead.new_full((), horizon + 1.0, dtype=torch.float32))
    centres = torch.linspace(0, 1, HORIZON_CODE_SIZE - 2, device=ahead.device)
    bumps = torch.exp(-((place[..., None] - centres) * len(centres)).square().clamp(max=20))
    return torch.cat([bumps, torch.stack([2 * place - 1, (ahead == 1).float()], dim=-1)], dim=-1)


def bin_edges(horizon: int, most_bins: int) -> list[int]:
    bins = min(horizon, most_bins)
    return [index + round((horizon - bins) * (index / bins) ** 2.5) for index in range(bins + 1)]


class HorizonBins(nn.Module):
    edges: Tensor
    code: Tensor
    bin_of_step: Tensor
    averaging: Tensor

    def __init__(self, horizon: int, most_bins: int) -> None:
        super().__init__()
        edges = torch.tensor(bin_edges(horizon, most_bins))
        widths = edges.diff()
        bin_of_step = torch.repeat_interleave(widths)
        averaging = functional.one_hot(bin_of_step).T / widths[:, None]
        self.register_buffer("edges", edges, persistent=False)
        self.register_buffer("code", horizon_code(edges[1:], horizon), persistent=False)
        self.register_buffer("bin_of_step", bin_of_step, persistent=False)
        self.register_buffer("averaging", averaging, persistent=False)

    def __len__(self) -> int:
        return len(self.code)

    def covariates(self, future: Tensor) -> Tensor:
        """(row, step ahead, covariate) to each bin's mean and share unknown: (row, bin, 2·covariate)."""
        unknown = future.isnan()
        values = future.masked_fill(unknown, 0)
        # Clocks pass untouched; only a `known` variable far outside its usual range is tamed.
        usual = values.clamp(-3, 3)
        tamed = usual + squash(values - usual)
        return self.averaging @ torch.cat([tamed, unknown.float()], dim=-1)

    def cumulative(self, logits: Tensor) -> Tensor:
        """Hazard logits (..., bin) to the probability of an event within each horizon, which never falls."""
        return self.within(functional.softplus(logits.float()))

    def within(self, rates: Tensor) -> Tensor:
        """The same from hazard rates, −log(1 − hazard)."""
        # Whole numbers add up exactly in any order, so the parallel sum of a GPU cannot fall either.
        counts = (rates.double() * _COUNTS_A_UNIT).round()
        return -torch.expm1(counts.index_select(-1, self.bin_of_step).cumsum(-1).float() / -_COUNTS_A_UNIT)
