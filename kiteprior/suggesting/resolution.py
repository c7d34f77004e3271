"""The smallest departure worth noticing, which becomes a law's `within`."""

import math
from functools import cache

import numpy as np

from kiteprior.data.series import FloatArray
from kiteprior.suggesting.readings import Readings
from kiteprior.suggesting.terms import Form, Term, reading
from kiteprior.suggesting.trials import Trial, block_edges, contributions

_MOST_DECIMALS = 6
_FEW_LEVELS = 12
_FINEST_SHARE = 0.005  # Of a sensor's spread. No instrument is trusted further, however exact the data.
_LINEAR = (Form.READING, Form.LAG, Form.RATE, Form.MEAN_OVER_STEP)


def resolution(values: FloatArray) -> float:
    """The last digit that was recorded. For readings that show none, one that an export may round to."""
    distinct = np.unique(values[~np.isnan(values)])
    size = float(np.median(np.abs(distinct))) if len(distinct) else 0.0
    for decimals in range(_MOST_DECIMALS + 1) if len(distinct) > 1 else ():
        counts = distinct * 10.0**decimals
        # The slack is for numbers that were stored in single precision, as long as they have digits to spare.
        slack = 1e-4 + 2e-7 * np.abs(counts)
        if np.median(slack) < 0.05 and np.mean(np.abs(counts - counts.round()) <= slack) > 0.95:
            if size * 10.0**decimals > 1e5 or np.median(np.diff(counts)) > 1e3:
                break
            return 10.0**-decimals
    return max(size * 1e-4, min(size * 1e-3, 0.01) if 0 < size < 1 else 0.01)


class Resolutions:
    def __init__(self, readings: Readings) -> None:
        self._readings = readings
        self.of_sensor = cache(self._of_sensor)
        self.is_continuous = cache(self._is_continuous)

    def _is_continuous(self, sensor: str) -> bool:
        """A status or a stage is not, and is exact."""
        return len(np.unique(self._readings.declared(sensor))) > _FEW_LEVELS

    def _of_sensor(self, sensor: str) -> float:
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
            count = self.of_sensor(sensor) * variable.unit.scale
            if term.form is Form.MEAN_OVER_STEP and variable.counter:
                count /= self._readings.spec.step
            grains.append(count / self._readings.of(term if term.form in _LINEAR else reading(sensor)).spread)
        return math.hypot(*grains)
