"""The labels that Stage 2 learns from."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kiteprior.data.series import Span
from kiteprior.learning.problem import Problem
from kiteprior.learning.targets import time_to_event


def outcomes(problem: Problem, spans: Sequence[Span], stride: int) -> tuple[Tensor, Tensor]:
    """`time_to_event` for every `stride`-th row of each span, as event × row."""
    by_event = [
        [
            np.stack(
                time_to_event(problem.tensors[span.series].events[span.rows, event], problem.spec.horizon)
            )
            for span in spans
        ]
        for event in range(len(problem.spec.events))
    ]
    both = np.stack([np.concatenate([part[:, ::stride] for part in parts], axis=1) for parts in by_event])
    return torch.from_numpy(both[:, 0]), torch.from_numpy(both[:, 1] == 1)
