"""The hazard heads of every event. Each sees one view of the features, and their forecasts are blended.

With few events, a head that sees every sensor can memorise them, while one that sees only the priors cannot.
Which is better depends on the plant, so all are trained and validation data weighs them.
"""

from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from kiteprior.learning.architecture import ModelConfig
from kiteprior.model.horizons import HorizonBins
from kiteprior.model.monotone import MonotoneHazard
from kiteprior.model.predictor import Future, HazardPredictor, LinearProbe
from kiteprior.model.summaries import GROUP_SIZES

_UP_TO = dict(zip(GROUP_SIZES, accumulate(GROUP_SIZES.values()), strict=True))


class View(NamedTuple):
    name: str
    sees_summary: bool
    direct_size: int  # It sees this many of the direct path's features, from the first.
    only_warnings: bool = False  # Each of them is worse when it is larger.


VIEWS = (
    View("priors", False, _UP_TO["margins"], only_warnings=True),
    View("movement", False, _UP_TO["movement"]),
    View("encoder", True, _UP_TO["levels"]),
    View("sensors", True, _UP_TO["signed"]),
)


def _members(config: ModelConfig, view: View, count: int, bins: int) -> nn.Module:
    if config.readout == "probe":
        return LinearProbe(count, config.width + view.direct_size, bins)
    if config.monotone and view.only_warnings:
        return MonotoneHazard(count, view.direct_size, config.hidden)
    return HazardPredictor(config, count, view.direct_size)


class HazardHeads(nn.Module):
    centre: Tensor
    scale: Tensor
    base_logit: Tensor
    blend: Tensor

    def __init__(self, config: ModelConfig, horizon: int, events: int) -> None:
        super().__init__()
        self.layout = VIEWS if config.direct_path else (View("encoder", True, 0),)
        self.config, self.width, self.events = config, config.width, events
        self.bins = HorizonBins(horizon, config.hazard_bins)
        members = self.members_per_view = events * config.copies
        self.cells_per_row = members * len(self.bins) * config.hidden
        self.views = nn.ModuleList(_members(config, view, members, len(self.bins)) for view in self.layout)
        features, heads = config.width + self.layout[-1].direct_size, len(self.layout) * config.copies
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.register_buffer("base_logit", torch.zeros(events, 1, 1, len(self.bins)))
        self.register_buffer("blend", torch.full((events, heads), 1 / heads))

    def logits(
        self, features: Tensor, future: Future, keep: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """(event, head, row, bin), with heads ordered by view.

        In training, `noise` is added to the standardised features and `keep` is a dropout mask on them.
        """
        standard = (features - self.centre) / self.scale
        if limit := self.config.direct_limit:
            standard = torch.cat(
                [standard[:, : self.width], standard[:, self.width :].clamp(-limit, limit)], 1
            )
        if noise is not None:
            standard = standard + noise
        if keep is not None:
            standard = standard * keep
        summary, direct = standard[:, : self.width], standard[:, self.width :]
        by_view = [
            members(summary * view.sees_summary, direct[:, : view.direct_size], self.bins.code, future)
            for view, members in zip(self.layout, self.views, strict=True)
        ]
        return (
            torch.cat([each.unflatten(0, (self.events, -1)) for each in by_view], 1).float() + self.base_logit
        )

    def forward(self, features: Tensor, future: Tensor, signatures: Tensor) -> Tensor:
        """(row, feature) and (row, step ahead, covariate) to p(t, Δt): (row, event, horizon)."""
        logits = self.logits(features, Future(self.bins.covariates(future), signatures))
        return self._blended(logits).transpose(0, 1)

    def _blended(self, logits: Tensor) -> Tensor:
        """Only among probabilities can no head, however sure, move the forecast by more than its weight."""
        weights = self.blend[..., None, None]
        if self.config.blend == "logits":
            return self.bins.cumulative((logits * weights).sum(1))
        if self.config.blend == "hazards":
            return self.bins.within((functional.softplus(logits) * weights).sum(1))
        # Added head by head: `sum` may round two horizons differently, and let the curve fall.
        shares = (self.bins.cumulative(logits) * weights).unbind(1)
        return reduce(torch.add, shares).clamp(max=1)
