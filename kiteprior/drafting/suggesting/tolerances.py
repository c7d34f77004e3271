"""The smallest departure worth noticing, which becomes a law's `within`."""

import math
from functools import cache

import numpy as np

from kiteprior.drafting.suggesting.readings import Readings, resolution
from kiteprior.drafting.suggesting.terms import Form, Term, reading
from kiteprior.drafting.suggesting.trials import BLOCKS, Trial, contributions

_FEW_LEVELS = 12
_STRETCHES = 20
_MEMORY = 0.5  # The correlation of each stretch's level with the last. Noise seldom gives so much.
_REACH = 1.5  # What has wandered so far in training will go further in use.
_FINEST_SHARE = 0.005  # Of a sensor's spread. No instrument is trusted further, however exact the data.
_LINEAR = (Form.READING, Form.LAG, Form.RATE, Form.MEAN_OVER_STEP)


class Tolerances:
    def __init__(self, readings: Readings) -> None:
        self._readings = readings
        self.count_of = cache(self._count_of)
        self.is_continuous = cache(self._is_continuous)

    def _is_continuous(self, sensor: str) -> bool:
        """A status or a stage is not, and is exact."""
        return len(np.unique(self._readings.declared(sensor))) > _FEW_LEVELS

    def _count_of(self, sensor: str) -> float:
        """In its own unit."""
        return resolution(self._readings.declared(sensor))

    def of_target(self, target: Term) -> float:
        """In its spreads."""
        return max(self._grain(target), _FINEST_SHARE)

    def within(self, trial: Trial) -> float:
        """In spreads of the target: what rounding can do, or how far the law strayed in a block of time."""
        sizes = contributions(self._readings, trial)
        grains = [
            size * self._grain(term)
            for term, size in zip(trial.terms, sizes, strict=True)
            if any(map(self.is_continuous, term.sensors))
        ]
        levels = np.array([np.median(block) for block in np.array_split(trial.checked, BLOCKS)])
        strayed = float(np.abs(levels - np.median(trial.checked)).max())
        return max(
            math.hypot(self.of_target(trial.target), *grains),
            2 * strayed,
            _REACH * wandering(self._readings, trial),
        )

    def _grain(self, term: Term) -> float:
        """One count of its sensors, in spreads of the term."""
        grains = []
        for sensor in term.sensors:
            variable = self._readings.variables[sensor]
            count = self.count_of(sensor) * variable.unit.scale
            if term.form is Form.MEAN_OVER_STEP and variable.counter:
                count /= self._readings.spec.step
            grains.append(count / self._readings.of(term if term.form in _LINEAR else reading(sensor)).spread)
        return math.hypot(*grains)


def wandering(readings: Readings, trial: Trial) -> float:
    """How far the law's level has moved, if it shows no sign of coming back; otherwise zero."""
    # The held-out residual of a usual level has a step at each block's edge, and the readings have none.
    values = trial.checked if trial.terms or trial.grouping.clause else readings.of(trial.target).values[0]
    values = values[~np.isnan(values)]
    parts = np.array_split(values, min(_STRETCHES, len(values)))
    levels = np.array([np.mean(np.clip(part, *np.quantile(part, [0.1, 0.9]))) for part in parts])
    levels -= levels.mean()
    return float(np.ptp(levels)) if levels[1:] @ levels[:-1] > _MEMORY * (levels @ levels) else 0.0
