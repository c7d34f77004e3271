"""The smallest departure worth noticing, which becomes a law's `within`."""

import math
from functools import cache

import numpy as np

from kiteprior.suggesting.readings import Readings
from kiteprior.suggesting.resolution import resolution
from kiteprior.suggesting.terms import Form, Term, reading
from kiteprior.suggesting.trials import Trial, block_edges, contributions

_FEW_LEVELS = 12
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
        blocks = np.split(trial.checked, block_edges(len(trial.checked))[1:-1])
        strayed = max(abs(float(np.median(block))) for block in blocks) - abs(float(np.median(trial.checked)))
        return max(math.hypot(self.of_target(trial.target), *grains), 2 * strayed)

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
