"""Stage 2: the hazard heads learn from censored labels. Each keeps the weights that validated best."""

import copy

import torch
from torch import Tensor

from kiteprior.model.channels import Channels
from kiteprior.model.losses import curve_log_loss, life_table_logits, survival_nll
from kiteprior.model.network import Network
from kiteprior.training import distributed
from kiteprior.training.config import FinetuneConfig
from kiteprior.training.examples import Examples
from kiteprior.training.loop import Stage, Workplace

_EVENT_SHARE = 0.25  # The least share of a batch that is followed by an event.
_UNKNOWN_FUTURE_SHARE = (
    0.1  # Rows trained without their `known` variables' future, which may be missing later.
)
_VALIDATION_CHUNK = 512


def _sampling_chances(examples: Examples) -> Tensor:
    """Rows before a rare event are drawn more often; their weight undoes it, so probabilities stay honest."""
    eventful = examples.seen.any(0).double()
    labelled = ((examples.quiet > 0) | examples.seen).any(0).double()
    share = _EVENT_SHARE if eventful.sum() < _EVENT_SHARE * labelled.sum() else 0
    chances = (1 - share) * labelled / labelled.sum() + share * eventful / eventful.sum().clamp(min=1)
    return chances / chances.sum()


class HazardFitting(Stage):
    name = "finetune"
    best_loss: Tensor

    def __init__(
        self,
        network: Network,
        channels: Channels,
        known: Tensor,
        parts: tuple[Examples, Examples | None],
        settings: FinetuneConfig,
        workplace: Workplace,
    ) -> None:
        """`known` marks the covariates that are `known` variables; `parts` is training and validation."""
        super().__init__()
        self.settings = self._settings = settings
        self.network = network.eval()
        network.encoder.requires_grad_(settings.end_to_end)
        self._channels, self._known = channels, known
        self._train, self._validation = parts
        self._features = self._train.features(network, channels, workplace)
        self._validation_features = self._validation and self._validation.features(network, channels)
        chances = _sampling_chances(self._train)
        self._thresholds = chances.cumsum(0)
        self._weights = torch.where(chances > 0, 1 / (chances * (chances > 0).sum()), 0).float()
        heads = network.heads
        heads.centre.copy_(self._features.mean(0))
        heads.scale.copy_(self._features.std(0, correction=0).clamp(min=0.1))
        heads.base_logit.copy_(
            life_table_logits(heads.bins.edges, self._train.quiet, self._train.seen)[:, None, None]
        )
        self.best = copy.deepcopy(network).requires_grad_(False)
        self.register_buffer("best_loss", torch.full_like(heads.blend, torch.inf))
        network.encoder.train(settings.end_to_end)

    def draw(self, step: int) -> tuple[Tensor, ...]:
        train, shape, device = self._train, self.network.shape, self._features.device
        batch = distributed.global_batch(self._settings.batch)
        draws = distributed.my_share(torch.rand(batch, 2, device=device))
        hidden = distributed.my_share(torch.rand(batch, self._features.shape[1], device=device))
        picked = torch.searchsorted(self._thresholds, draws[:, 0].double(), right=True)
        picked = picked.clamp(max=len(train.rows) - 1)
        rows = train.rows[picked]
        withheld = (draws[:, 1] < _UNKNOWN_FUTURE_SHARE)[:, None, None] & self._known
        return (
            train.packed.windows(rows, shape.context)
            if self._settings.end_to_end
            else self._features[picked],
            train.packed.ahead(rows, shape.horizon).masked_fill(withheld, torch.nan),
            (hidden >= self._settings.dropout) / (1 - self._settings.dropout),
            train.quiet[:, None, picked],
            train.seen[:, None, picked],
            self._weights[picked],
        )

    def forward(
        self, past: Tensor, future: Tensor, keep: Tensor, quiet: Tensor, seen: Tensor, weights: Tensor
    ) -> Tensor:
        heads = self.network.heads
        features = self.network.window_features(past, self._channels) if self._settings.end_to_end else past
        logits = heads.member_logits(
            features, heads.bins.covariates(future), self._channels.future_signatures, keep
        )
        return (survival_nll(logits, heads.bins.edges, quiet, seen) * weights).mean(-1).sum()

    def validation_logits(self, network: Network) -> Tensor:
        """(event, member, row, bin)"""
        validation, features, heads = self._validation, self._validation_features, network.heads
        assert validation is not None and features is not None
        if self._settings.end_to_end:
            features = validation.features(network.eval(), self._channels)
            self.network.encoder.train()
        logits = [
            heads.member_logits(
                part,
                heads.bins.covariates(validation.packed.ahead(rows, network.shape.horizon)),
                self._channels.future_signatures,
            )
            for part, rows in zip(
                features.split(_VALIDATION_CHUNK), validation.rows.split(_VALIDATION_CHUNK), strict=True
            )
        ]
        return torch.cat(logits, dim=2)

    def validation_loss(self, logits: Tensor) -> Tensor:
        assert self._validation is not None
        quiet, seen = self._validation.quiet[:, None], self._validation.seen[:, None]
        return curve_log_loss(logits, self.network.heads.bins.edges, quiet, seen).mean(-1)

    @torch.no_grad()
    def review(self, done: int) -> None:
        if done == 0 or (done % self._settings.validate_every and done != self._settings.steps):
            return
        loss = torch.full_like(self.best_loss, -done)
        if self._validation is not None:
            # An event that validation never shows cannot say when to stop, so its heads train to the end.
            judged = self._validation.seen.any(-1, keepdim=True)
            loss = torch.where(judged, self.validation_loss(self.validation_logits(self.network)), loss)
        if self._settings.end_to_end:
            loss = loss.mean().expand_as(
                loss
            )  # The heads share an encoder that moves, so they stop together.
            for kept, current in zip(
                self.best.encoder.parameters(), self.network.encoder.parameters(), strict=True
            ):
                kept.copy_(torch.where(loss[0, 0] < self.best_loss[0, 0], current, kept))
        better = loss < self.best_loss
        self.best_loss.copy_(torch.where(better, loss, self.best_loss))
        for kept, current in zip(self.best.heads.parameters(), self.network.heads.parameters(), strict=True):
            kept.copy_(torch.where(better.view(-1, *[1] * (kept.dim() - 1)), current, kept))

    def finish(self) -> Network:
        return self.best.eval()
