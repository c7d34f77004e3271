"""Splits cut from the training and validation rows alone, on which to choose a default."""

import dataclasses
from collections.abc import Sequence

from kiteprior.data.series import Span, Split
from kiteprior.evaluation.strata import episode_starts
from kiteprior.learning.problem import Problem, prepare

FOLDS = 5
_MANY_RUNS = 2 * FOLDS


def _cut_in_time(spans: Sequence[Span], gap: int) -> list[list[Span]]:
    blocks: list[list[Span]] = [[] for _ in range(FOLDS)]
    size, passed = sum(map(len, spans)) / FOLDS, 0
    for span in spans:
        for index, block in enumerate(blocks):
            start, stop = (span.start - passed + round(edge * size) for edge in (index, index + 1))
            start, stop = max(span.start, start + gap * (index > 0)), min(span.stop, stop)
            if stop - start > gap:
                block.append(Span(span.series, start, stop))
        passed += len(span)
    return blocks


def _has_onset(problem: Problem, spans: Sequence[Span]) -> bool:
    """An event that holds on a span's first row began before it."""
    return any(episode_starts(problem.tensors[span.series].events[span.rows, 0])[1:].any() for span in spans)


def _blocks(problem: Problem) -> list[list[Span]]:
    """A few series are cut in time. Many are dealt out whole, and those with no onset make a block apart."""
    split = problem.split
    spans = sorted([*split.train, *split.validation], key=lambda span: (span.series, span.start))
    if len(spans) < _MANY_RUNS:
        return _cut_in_time(spans, problem.spec.horizon)
    eventful = [span for span in spans if _has_onset(problem, [span])]
    return [[span for span in spans if span not in eventful], *(eventful[i::FOLDS] for i in range(FOLDS))]


def inner_splits(problem: Problem) -> list[Split]:
    """Each block with an onset is scored once. Another validates, and the rest train."""
    split, blocks = problem.split, _blocks(problem)
    eventful = [block for block in blocks if _has_onset(problem, block)]
    splits = []
    for index, scored in enumerate(eventful):
        validation = eventful[index - 1]
        train = tuple(span for block in blocks if block not in (scored, validation) for span in block)
        fit = train if split.fit == split.train else split.fit
        splits.append(Split(fit, train, tuple(validation), tuple(scored)))
    return splits


def under(problem: Problem, split: Split) -> Problem:
    """The same data, with its priors and scalers fitted again under another split."""
    return prepare(problem.spec, dataclasses.replace(problem.dataset, split=split))
