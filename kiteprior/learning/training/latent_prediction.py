"""Stage 1 as published, for the attention encoders: from h_t and Δt, predict the encoding of what follows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from kiteprior.errors import ConfigError
from kiteprior.learning.config import Config
from kiteprior.learning.model.channels import Channels
from kiteprior.learning.model.horizons import horizon_code
from kiteprior.learning.model.layers import full_precision
from kiteprior.learning.model.losses import sigreg, vicreg
from kiteprior.learning.model.network import Shape, attention_encoder
from kiteprior.learning.model.predictor import Predictor
from kiteprior.learning.problem import Problem
from kiteprior.learning.routing import Routing
from kiteprior.learning.training import distributed
from kiteprior.learning.training.inputs import pack, static_channels
from kiteprior.learning.training.loop import Stage

_SKETCH_DIRECTIONS = 64


@dataclass(frozen=True, eq=False)
class _Plant:
    past: Tensor
    channels: Channels
    firsts: Tensor  # Rows at which a sample's first origin may lie.
    lasts: Tensor  # For each of those, the last row of its span.


class LatentPrediction(Stage):
    name = "pretrain"

    def __init__(
        self, problems: Sequence[Problem], routings: Sequence[Routing], config: Config, device: torch.device
    ) -> None:
        super().__init__()
        self.settings = self._settings = config.pretrain
        channels = [static_channels(routing, config.model).to(device) for routing in routings]
        self._fused = config.model.backbone == "hepa"
        if self._fused and len({len(each.roles) for each in channels}) > 1:
            raise ConfigError("the hepa backbone needs the same channels in every plant")
        self.horizon = max(problem.spec.horizon for problem in problems)
        context = max(problem.spec.context for problem in problems)
        count, descriptor_size = channels[0].descriptors.shape
        self.encoder = attention_encoder(
            config.model, Shape(context, self.horizon, 0, descriptor_size, count)
        )
        self.predictor = Predictor(config.model)
        self._origins = torch.arange(self.encoder.origins, device=device) * self.encoder.patch
        self._extent = (self.encoder.origins - 1) * self.encoder.patch
        self._plants = [self._plant(*each, device) for each in zip(problems, routings, channels, strict=True)]

    def _plant(self, problem: Problem, routing: Routing, channels: Channels, device: torch.device) -> _Plant:
        before = self.encoder.context + self._extent
        packed = pack(problem, routing, problem.split.fit, device, before=before, after=self.horizon)
        firsts, lasts = [], []
        for start, length in zip(packed.starts, packed.lengths, strict=True):
            # Every origin needs a later row in its span; in a short span the first ones fall in the padding.
            latest = start + length - 2 - self._extent
            firsts.append(torch.arange(min(start, latest), latest + 1))
            lasts.append(torch.full_like(firsts[-1], start + length - 1))
        return _Plant(packed.past, channels, torch.cat(firsts).to(device), torch.cat(lasts).to(device))

    def draw(self, step: int) -> tuple[Tensor, Tensor, Channels, Tensor]:
        plant = self._plants[step % len(self._plants)]
        device, batch = plant.past.device, distributed.global_batch(self._settings.batch)
        picked = distributed.my_share(torch.randint(len(plant.firsts), (batch,), device=device))
        log_uniform = torch.rand(batch, len(self._origins), device=device) * math.log(self.horizon + 1)
        firsts = plant.firsts[picked][:, None]
        remaining = plant.lasts[picked][:, None] - firsts - self._origins
        ahead = distributed.my_share(log_uniform).exp().long().clamp(1, self.horizon).minimum(remaining)
        chosen = torch.arange(plant.past.shape[1], device=device)
        if not self._fused and len(chosen) > self._settings.channels:
            chosen = torch.rand(len(chosen), device=device).topk(self._settings.channels).indices
        rows = firsts + torch.arange(1 - self.encoder.context, self._extent + self.horizon + 1, device=device)
        directions = torch.randn(self.encoder.config.width, _SKETCH_DIRECTIONS, device=device)
        return plant.past[rows[..., None], chosen], ahead, plant.channels.select(chosen), directions

    def forward(self, segments: Tensor, ahead: Tensor, channels: Channels, directions: Tensor) -> Tensor:
        present, future = self.encoder.latent_pairs(segments, ahead, channels)
        predicted = self.predictor(present, horizon_code(ahead.flatten(), self.horizon)).float()
        with full_precision():
            if self._settings.collapse == "sigreg":
                collapse = sigreg(distributed.from_all_ranks(predicted), directions)
            else:
                both = [distributed.from_all_ranks(h.float()) for h in (present, future)]
                collapse = (vicreg(both[0]) + vicreg(both[1])) / 2
        weight = self._settings.collapse_weight
        return (1 - weight) * functional.l1_loss(predicted, future.float()) + weight * collapse

    @torch.no_grad()
    def spread(self) -> float:
        segments, ahead, channels, _ = self.eval().draw(0)
        present = self.encoder.latent_pairs(segments, ahead, channels).present
        return float(distributed.from_all_ranks(present).std(0).mean())
