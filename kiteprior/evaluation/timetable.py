"""A forecast from the clock alone: how often the event followed this time of the day, week or year."""

from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.tensors import Float32Array
from kiteprior.data.clock import DAY, wall_clock
from kiteprior.data.series import FloatArray, IntArray, Series
from kiteprior.evaluation.cells import base_rate
from kiteprior.learning.problem import Problem
from kiteprior.learning.targets import time_to_event

_CALENDAR = {DAY: (6, 24, 96), 7 * DAY: (7, 42, 168), 365.25 * DAY: (4, 12)}  # Slots to try, by cycle.
_SLOTS_OF_A_PERIOD = (6, 24, 96)
_FOLDS = 5
_LEAST_GAIN = 0.01  # Of the base rate's squared error.


@dataclass(frozen=True)
class Timetable:
    """With one slot, it is the base rate."""

    cycle: float  # Seconds, or counted cycles.
    rates: list[list[float]]  # Slot × horizon.

    def surface(self, series: Series, rows: slice) -> Float32Array:
        return np.array(self.rates, np.float32)[_slots(wall_clock(series)[rows], self.cycle, len(self.rates))]


def fit_timetable(problem: Problem, event: int = 0) -> Timetable:
    """The cycle and slots that best foretell each fifth of the training rows from the other four."""
    spec, spans, series = problem.spec, problem.split.train, problem.dataset.series
    clock = np.concatenate([wall_clock(series[span.series])[span.rows] for span in spans])
    waits = [time_to_event(problem.tensors[s.series].events[s.rows, event], spec.horizon) for s in spans]
    quiet, seen = (np.concatenate(parts) for parts in zip(*waits, strict=True))
    cycles: dict[float, tuple[int, ...]] = {period.length: _SLOTS_OF_A_PERIOD for period in spec.periods}
    if all(series[span.series].dated for span in spans):
        cycles |= _CALENDAR
    usual = base_rate(problem, event)
    best, most = Timetable(DAY, [usual.tolist()]), _LEAST_GAIN
    for cycle, choices in cycles.items():
        if len(clock) * spec.step < 2 * cycle:
            continue
        for count in sorted({min(choice, max(round(cycle / spec.step), 1)) for choice in choices}):
            positive, known = _counts(_slots(clock, cycle, count), count, quiet, seen, spec.horizon)
            trust, gain = _cross_validated(positive, known)
            if gain > most:
                rates = usual + trust * _departures(positive.sum(axis=0), known.sum(axis=0))
                best, most = Timetable(cycle, np.clip(rates, 0, 1).round(4).tolist()), gain
    return best


def _slots(clock: FloatArray, cycle: float, count: int) -> IntArray:
    # The nudge keeps a row that lies on the edge of two slots in the later one.
    return (np.mod(clock, cycle) / cycle * count + 1e-6).astype(np.int64) % count


def _counts(
    slots: IntArray, count: int, quiet: IntArray, seen: np.ndarray, horizon: int
) -> tuple[FloatArray, FloatArray]:
    """Fold × slot × horizon: the cells that the event follows, and those whose answer is known."""
    shape = (_FOLDS, count, horizon + 1)
    places = np.ravel_multi_index((np.arange(len(slots)) * _FOLDS // len(slots), slots, quiet), shape)
    struck, ended = (
        np.bincount(places, weights, int(np.prod(shape))).reshape(shape).cumsum(axis=-1)
        for weights in (seen, np.ones(len(seen)))
    )
    return struck[..., :-1], (struck + ended[..., -1:] - ended)[..., :-1]


def _overall(positive: FloatArray, known: FloatArray) -> FloatArray:
    return positive.sum(axis=-2, keepdims=True) / np.maximum(known.sum(axis=-2, keepdims=True), 1)


def _departures(positive: FloatArray, known: FloatArray) -> FloatArray:
    """Each slot's rate less the overall one, or zero where it has no cell."""
    return (positive - known * _overall(positive, known)) / np.maximum(known, 1)


def _cross_validated(positive: FloatArray, known: FloatArray) -> tuple[float, float]:
    """How far to trust the slots, from 0 to 1, and the share of the squared error that this removes."""
    others = positive.sum(axis=0) - positive, known.sum(axis=0) - known
    usual, departures = _overall(*others), _departures(*others)
    agreement, size = np.sum(departures * (positive - known * usual)), np.sum(departures**2 * known)
    if agreement <= 0:
        return 0.0, 0.0
    trust = min(float(agreement / size), 1.0)
    error = np.sum(positive * (1 - usual) ** 2 + (known - positive) * usual**2)
    return trust, float((2 * trust * agreement - trust**2 * size) / error)
