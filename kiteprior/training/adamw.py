"""AdamW, with its state in plain tensors that a checkpoint can hold.

Creating any `torch.optim` optimiser imports the whole compiler stack, which takes seconds on a laptop.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_BETAS = (0.9, 0.999)


class AdamW:
    def __init__(self, weights: Sequence[Tensor], decay: float) -> None:
        self._weights, self._decay = list(weights), decay
        self._sizes = [weight.numel() for weight in weights]
        self.moments = weights[0].new_zeros(2, sum(self._sizes))

    @torch.no_grad()
    def step(self, number: int, rate: float) -> None:
        """Apply and clear the gradients; steps are numbered from 1."""
        gradient = torch.cat(
            [(torch.zeros_like(w) if w.grad is None else w.grad).flatten() for w in self._weights]
        )
        mean, square = self.moments
        mean.lerp_(gradient, 1 - _BETAS[0])
        square.lerp_(gradient.square(), 1 - _BETAS[1])
        spread = (square / (1 - _BETAS[1] ** number)).sqrt_().add_(1e-8)
        changes = (mean / spread).mul_(-rate / (1 - _BETAS[0] ** number)).split(self._sizes)
        torch._foreach_mul_(self._weights, 1 - rate * self._decay)
        torch._foreach_add_(
            self._weights, [c.view_as(w) for c, w in zip(changes, self._weights, strict=True)]
        )
        for weight in self._weights:
            weight.grad = None
