"""The hazard heads of every event. Each sees one view of the features, and their forecasts are blended.

With few events, a head that sees every sensor can memorise them, while one that sees only the priors cannot.
Which is better depends on the plant, so all are trained and validation data weighs them.
"""

import torch
from torch import Tensor, nn

from kiteprior.model.config import ModelConfig
from kiteprior.model.horizons import HorizonBins
from kiteprior.model.predictor import HazardPredictor, LinearProbe
from kiteprior.model.summaries import GROUP_SIZES

VIEWS = {
    "priors": ("laws", "margins"),
    "encoder": ("summary", "laws", "margins"),
    "pooled": ("summary", "laws", "margins", "sensors"),
    "all": ("summary", "laws", "margins", "sensors", "signed"),
}


class HazardHeads(nn.Module):
    """Members are ordered by event, then view, then copy."""

    visible: Tensor
    centre: Tensor
    scale: Tensor
    base_logit: Tensor
    blend: Tensor

    def __init__(self, config: ModelConfig, horizon: int, events: int) -> None:
        super().__init__()
        sizes = {"summary": config.width, **(GROUP_SIZES if config.direct_path else {})}
        self.views = [
            view for view in (VIEWS if config.direct_path else ["encoder"]) for _ in range(config.copies)
        ]
        self.events = events
        self.bins = HorizonBins(horizon, config.hazard_bins)
        self.cells_per_row = events * len(self.views) * len(self.bins) * config.hidden
        members, features = events * len(self.views), sum(sizes.values())
        self.members: HazardPredictor | LinearProbe = (
            HazardPredictor(config, members, features - config.width)
            if config.readout == "predictor"
            else LinearProbe(members, features, len(self.bins))
        )
        visible = [
            [group in VIEWS[view] for group, size in sizes.items() for _ in range(size)]
            for view in self.views
        ]
        self.register_buffer("visible", torch.tensor(visible * events).float()[:, None])
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.register_buffer("base_logit", torch.zeros(events, 1, 1, len(self.bins)))
        self.register_buffer("blend", torch.full((events, len(self.views)), 1 / len(self.views)))

    def member_logits(
        self, features: Tensor, covariates: Tensor, signatures: Tensor, keep: Tensor | None = None
    ) -> Tensor:
        """(event, member, row, bin). `keep` is a dropout mask on the features."""
        standard = (features - self.centre) / self.scale
        seen = (standard if keep is None else standard * keep) * self.visible
        logits = self.members(seen, self.bins.code, covariates, signatures).float()
        return logits.unflatten(0, (self.events, -1)) + self.base_logit

    def forward(self, features: Tensor, future: Tensor, signatures: Tensor) -> Tensor:
        """(row, feature) and (row, step ahead, covariate) to p(t, Δt): (row, event, horizon)."""
        logits = self.member_logits(features, self.bins.covariates(future), signatures)
        blended = (logits * self.blend[..., None, None]).sum(1)
        return self.bins.cumulative(blended).transpose(0, 1)
