"""The default hazard heads, each of one hidden layer: a free one, and a monotone one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from kiteprior.learning.model.channels import SIGNATURE_SIZE
from kiteprior.learning.model.horizons import HORIZON_CODE_SIZE
from kiteprior.learning.model.predictor import Future, MemberLinear, with_future

# It has fewer layers than the other heads, and needs this to keep pace at the same learning rate.
_GAIN = 3.0


class FreeHazard(nn.Module):
    def __init__(self, members: int, features: int, hidden: int) -> None:
        super().__init__()
        self.from_features = MemberLinear(members, features, hidden)
        self.from_horizon = MemberLinear(members, HORIZON_CODE_SIZE, hidden)
        self.offset = MemberLinear(members, HORIZON_CODE_SIZE, 1, gain=0)
        self.future = nn.Parameter(torch.zeros(members, 2, SIGNATURE_SIZE, hidden))
        self.heights = MemberLinear(members, hidden, 1, gain=0.1)

    def forward(self, summary: Tensor, direct: Tensor, code: Tensor, future: Future) -> Tensor:
        """(member, row, bin) hazard logits."""
        by_row = self.from_features(torch.cat([summary, direct], dim=-1))
        hidden = by_row[:, :, None] + self.from_horizon(code)[:, None]
        hidden = functional.relu(with_future(hidden, future, self.future))
        logits = self.heights.weight.mT @ hidden.flatten(1, 2).mT + self.heights.bias
        return logits.view(hidden.shape[:3]) + self.offset(code).mT


class MonotoneHazard(nn.Module):
    """Hazard logits that never fall as a feature grows. The horizon and the future covariates are free.

    A free head bends around its few events, and may give its lowest risk to a law that breaks in a new way.
    """

    curvature: Tensor

    def __init__(self, members: int, features: int, hidden: int) -> None:
        super().__init__()
        # Each unit starts with a few features of its own; with even weights all would compute the same sum.
        self.slopes = nn.Parameter(torch.rand(members, features, hidden) ** 8 * 4 / (features * _GAIN))
        self.heights = nn.Parameter(torch.full((members, hidden, 1), 0.05 / _GAIN))
        self.from_horizon = MemberLinear(members, HORIZON_CODE_SIZE, hidden)
        self.offset = MemberLinear(members, HORIZON_CODE_SIZE, 1, gain=0)
        self.future = nn.Parameter(torch.zeros(members, 2, SIGNATURE_SIZE, hidden))
        # Half of the units are relu(x) and half are -relu(-x), so that the risk can take off and level out.
        self.register_buffer("curvature", 1.0 - 2 * (torch.arange(hidden) % 2), persistent=False)

    def forward(self, summary: Tensor, direct: Tensor, code: Tensor, future: Future) -> Tensor:
        """(member, row, bin) hazard logits."""
        turn = _GAIN * self.curvature
        by_row = direct @ (self.slopes.abs() * turn)
        hidden = by_row[:, :, None] + (self.from_horizon(code) * turn)[:, None]
        hidden = functional.relu(with_future(hidden, future, self.future * turn))
        logits = (self.heights.abs().mT * turn) @ hidden.flatten(1, 2).mT
        return logits.view(hidden.shape[:3]) + _GAIN * self.offset(code).mT
