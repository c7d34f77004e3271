"""Cutting the data into blocks that each hold events, and the split under which each block is tested."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from kiteprior.data.clock import positions
from kiteprior.data.labels.episodes import episodes
from kiteprior.data.series import FloatArray, Span, Split
from kiteprior.errors import ConfigError, DataError
from kiteprior.language.writing import counted
from kiteprior.learning.problem import Problem, prepare

FEWEST_FOLDS = 3  # One block is tested, one validates and one trains.

Block = list[Span]


def require_valid_count(count: int | None) -> None:
    if count is not None and count < FEWEST_FOLDS:
        raise ConfigError(
            f"--folds must be at least {FEWEST_FOLDS}",
            "one block is tested, one validates, and the rest train; 5 is usual",
        )


def fold_splits(problem: Problem, count: int, within: Sequence[Span] | None = None) -> list[Split]:
    """Each block is tested once, while the one before it validates and the rest train.

    Only the rows of `within` are used, if it is given. Series known to be normal are never tested.
    """
    require_valid_count(count)
    if not problem.spec.events:
        raise ConfigError("the spec has no event, so --folds has no forecast to score", "declare an `event`")
    split, series = problem.split, problem.dataset.series
    set_apart = () if split.fit == split.train else split.fit
    normal = {span.series for span in set_apart} | {i for i, one in enumerate(series) if one.normal}
    spans = _joined(within or (*split.train, *split.validation, *split.test))
    always = [span for span in spans if span.series in normal]
    blocks = _blocks(problem, [span for span in spans if span.series not in normal], count)
    splits = []
    for index, tested in enumerate(blocks):
        validation = blocks[index - 1]
        rest = [span for block in blocks if block is not tested and block is not validation for span in block]
        train = _after_gap(_joined([*always, *rest], touching=True), tested + validation, problem)
        splits.append(
            Split(set_apart or train, train, _after_gap(validation, tested, problem), tuple(tested))
        )
    return splits


def under(problem: Problem, split: Split) -> Problem:
    """The same data, with its laws and scalers fitted again under another split."""
    return prepare(problem.spec, dataclasses.replace(problem.dataset, split=split))


def _joined(spans: Sequence[Span], *, touching: bool = False) -> list[Span]:
    """One span for each series or, with `touching`, for each unbroken stretch."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.series, span.start)):
        last = joined[-1] if joined else None
        if last and last.series == span.series and (not touching or last.stop == span.start):
            joined[-1] = Span(span.series, last.start, max(last.stop, span.stop))
        else:
            joined.append(span)
    return joined


def _after_gap(spans: Sequence[Span], held_out: Sequence[Span], problem: Problem) -> tuple[Span, ...]:
    """Rows just after a held-out block are near copies of its last ones, so they are left out."""
    ends = {(span.series, span.stop) for span in held_out}

    def gap(span: Span) -> int:
        return min(problem.spec.horizon, len(span) // 20) * ((span.series, span.start) in ends)

    return tuple(Span(span.series, span.start + gap(span), span.stop) for span in spans)


def _blocks(problem: Problem, spans: list[Span], count: int) -> list[Block]:
    runs = _runs(problem, spans)
    eventful = sum(_sort_of(problem, run) > 0 for run in runs)
    if eventful < count:
        return _cut_in_time(problem, spans, count, eventful)
    # Runs with an onset, runs that begin in the event, and quiet runs each go round the blocks.
    runs.sort(key=lambda run: -_sort_of(problem, run))
    return [[span for run in runs[first::count] for span in run] for first in range(count)]


def _holds(problem: Problem, span: Span) -> np.ndarray:
    """Whether any event holds; NaN where none is known to and one is unknown."""
    events = problem.tensors[span.series].events[span.rows]
    return np.where((events == 1).any(axis=1), 1, events.max(axis=1))


def _sort_of(problem: Problem, run: Block) -> int:
    """2 if an event starts in it, 1 if it only begins in one, and 0 if it has none."""
    starts = np.concatenate([episodes(_holds(problem, span))[:, 0] for span in run])
    return int(len(starts) > 0) + int((starts > 0).any())


def _axis(problem: Problem, span: Span) -> FloatArray:
    series = problem.dataset.series[span.series]
    return positions(series)[span.rows] if series.dated else np.arange(len(span)) / len(span)


def _runs(problem: Problem, spans: list[Span]) -> list[Block]:
    """Series that overlap in time share weather and upsets, and perhaps rows, so they stay together."""
    if not all(problem.dataset.series[span.series].dated for span in spans):
        return [[span] for span in spans]
    runs: list[Block] = []
    reached = -np.inf
    for first, last, index in sorted((*_axis(problem, span)[[0, -1]], i) for i, span in enumerate(spans)):
        if first > reached:
            runs.append([])
        runs[-1].append(spans[index])
        reached = max(reached, last)
    return runs


def _cut_in_time(problem: Problem, spans: list[Span], count: int, eventful_runs: int) -> list[Block]:
    axes = [_axis(problem, span) for span in spans]
    cuts = _cuts_between_events(problem, spans, axes)
    if (most := max(len(cuts) + 1, eventful_runs)) < count:
        raise DataError(
            f"{count} folds need {count} events at different times, and the data has only "
            f"{counted(most, 'event')}",
            f"use --folds {most}" if most >= FEWEST_FOLDS else "label more events, or leave --folds out",
        )
    chosen = [cuts[round(index * (len(cuts) + 1) / count) - 1] for index in range(1, count)]
    blocks: list[Block] = [[] for _ in range(count)]
    for span, axis in zip(spans, axes, strict=True):
        edges = [0, *np.searchsorted(axis, chosen).tolist(), len(span)]
        for block, start, stop in zip(blocks, edges, edges[1:], strict=False):
            if start < stop:
                block.append(Span(span.series, span.start + start, span.start + stop))
    return blocks


def _cuts_between_events(problem: Problem, spans: list[Span], axes: list[FloatArray]) -> list[float]:
    """One in each pause: halfway, or earlier if the rows that lead up to the next event need it."""
    found = sorted(
        (axis[start], axis[stop - 1], axis[max(start - problem.spec.horizon, 0)])
        for span, axis in zip(spans, axes, strict=True)
        for start, stop in episodes(_holds(problem, span))
    )
    cuts, reached = [], np.nan
    for start, end, lead in found:
        if start > reached:
            cuts.append(max(np.nextafter(reached, np.inf), min((reached + start) / 2, lead)))
        reached = np.fmax(reached, end)
    return cuts
