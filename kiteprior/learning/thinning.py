"""Training with fewer labels than there are."""

import dataclasses

import numpy as np

from kiteprior.data.series import Span
from kiteprior.learning.problem import Problem

_BLOCKS = 40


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
