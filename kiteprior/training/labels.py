"""The labels that Stage 2 learns from."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kiteprior.data.series import Span
from kiteprior.training.problem import Problem
from kiteprior.training.targets import time_to_event

_BLOCKS = 40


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


def thin_labels(problem: Problem, fraction: float, seed: int) -> Problem:
    """Forget the training labels outside a random share of stretches, of which one at least has an event.

    Whole stretches are dropped because neighbouring rows tell almost the same story.
    """
    if fraction >= 1:
        return problem
    size = max(2 * problem.spec.horizon, sum(map(len, problem.split.train)) // _BLOCKS)
    blocks = [
        Span(span.series, start, min(start + size, span.stop))
        for span in problem.split.train
        for start in range(span.start, span.stop, size)
    ]
    events = [tensors.events.copy() for tensors in problem.tensors]
    eventful = np.array([(events[block.series][block.rows][1:] == 1).any() for block in blocks])
    generator = np.random.default_rng(seed)
    for group in (np.flatnonzero(eventful), np.flatnonzero(~eventful)):
        for index in generator.permutation(group)[max(1, round(fraction * len(group))) :]:
            events[blocks[index].series][blocks[index].rows] = np.nan
    tensors = tuple(dataclasses.replace(t, events=e) for t, e in zip(problem.tensors, events, strict=True))
    return dataclasses.replace(problem, tensors=tensors)
