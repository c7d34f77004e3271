"""The horizon-conditioned predictor. It holds several independent members, which run as one batch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from kiteprior.learning.config import ModelConfig
from kiteprior.learning.model.channels import SIGNATURE_SIZE
from kiteprior.learning.model.horizons import HORIZON_CODE_SIZE


class Future(NamedTuple):
    covariates: Tensor  # (row, bin, 2·covariate), from `HorizonBins.covariates`
    signatures: Tensor


def with_future(hidden: Tensor, future: Future, by_signature: Tensor) -> Tensor:
    """Adds the covariates to (member, row, bin, unit).

    A covariate's weights are a linear function of its signature, so any number of them fits.
    """
    if not len(future.signatures):
        return hidden
    weights = (future.signatures @ by_signature).flatten(1, 2)
    covariates = future.covariates.flatten(0, 1).expand(len(weights), -1, -1)
    return torch.baddbmm(hidden.flatten(1, 2), covariates, weights).view_as(hidden)


class MemberLinear(nn.Module):
    """A linear map for each member: (member, row, in) to (member, row, out)."""

    def __init__(self, members: int, inputs: int, outputs: int, *, gain: float = 1.0) -> None:
        super().__init__()
        bound = gain * max(inputs, 1) ** -0.5
        self.weight = nn.Parameter(bound * (2 * torch.rand(members, inputs, outputs) - 1))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs.expand(len(self.weight), -1, -1), self.weight)


class Predictor(nn.Module):
    """g(h, Δt): two layers. The first is a sum, so its h part is computed once a row."""

    def __init__(self, config: ModelConfig, members: int = 1) -> None:
        super().__init__()
        self.from_summary = MemberLinear(members, config.width, config.hidden)
        self.from_horizon = MemberLinear(members, HORIZON_CODE_SIZE, config.hidden)
        self.to_latent = MemberLinear(members, config.hidden, config.width)

    def forward(self, summary: Tensor, horizon_code: Tensor) -> Tensor:
        """Stage 1: the latent expected of each (row, Δt) pair."""
        hidden = self.from_summary(summary) + self.from_horizon(horizon_code)
        return self.to_latent(functional.relu(hidden))[0]


class HazardPredictor(nn.Module):
    """Stage 2: the predictor, its two zero-initialised side paths, and a linear hazard head."""

    def __init__(self, config: ModelConfig, members: int, direct_size: int) -> None:
        super().__init__()
        self.predictor = Predictor(config, members)
        self.direct = nn.Sequential(
            MemberLinear(members, direct_size, config.hidden),
            nn.SiLU(),
            MemberLinear(members, config.hidden, config.hidden, gain=0),
        )
        self.future = nn.Parameter(torch.zeros(members, 2, SIGNATURE_SIZE, config.hidden))
        self.head = MemberLinear(members, config.width, 1)

    def forward(self, summary: Tensor, direct: Tensor, code: Tensor, future: Future) -> Tensor:
        """(member, row, bin) hazard logits."""
        by_row = self.predictor.from_summary(summary)
        if direct.shape[-1]:
            by_row = by_row + self.direct(direct)
        hidden = by_row[:, :, None] + self.predictor.from_horizon(code)[:, None]
        hidden = with_future(hidden, future, self.future)
        # Both maps are linear, so they are multiplied first and no latent is built for each horizon.
        latent = self.predictor.to_latent
        weight, bias = latent.weight @ self.head.weight, self.head(latent.bias)
        logits = torch.baddbmm(bias, weight.mT, functional.relu(hidden).flatten(1, 2).mT)
        return logits.view(hidden.shape[:3])


class LinearProbe(nn.Module):
    """Hazard logits as a linear function of the features, with no predictor."""

    def __init__(self, members: int, features: int, bins: int) -> None:
        super().__init__()
        self.head = MemberLinear(members, features, bins, gain=0)

    def forward(self, summary: Tensor, direct: Tensor, code: Tensor, future: Future) -> Tensor:
        return self.head(torch.cat([summary, direct], dim=-1))
