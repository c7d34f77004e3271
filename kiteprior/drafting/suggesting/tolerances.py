"""The smallest departure worth noticing, which becomes a law's `within`."""

import math
from functools import cache

import numpy as np

from kiteprior.data.clock import DAY
from kiteprior.drafting.suggesting.quantities import is_external
from kiteprior.drafting.suggesting.readings import Readings, resolution
from kiteprior.drafting.suggesting.terms import Form, Term, lagged, reading
from kiteprior.drafting.suggesting.trials import BLOCKS, Trial, contributions

_FEW_LEVELS = 12
_STRETCHES = 20
_MEMORY = 0.5  # The correlation of each stretch's level with the last. Noise seldom gives so much.
_REACH = 1.5  # What has wandered so far in training will go further in use.
_FINEST_SHARE = 0.005  # Of a sensor's spread. No instrument is trusted further, however exact the data.
_MATERIAL = 0.07  # Of a sensor's working span. A lesser departure is not worth an alarm.
_MATERIAL_UNSTEADY = 0.08  # What follows the seasons will meet some that the history lacks.
_ACCURACY = 0.005  # Of a reading. Two instruments agree no better over a year.
_WIDEST = 0.5  # Working spans.
_BRIEF = 7 * DAY  # So short a history cannot show which sensors follow the weather.
_BELL = (2.2, 5.5)  # The width of nearly all readings, in widths of their middle half.
_FEWEST_RUNS = 3
_FLAT = 6  # Counts.
_LOPSIDED = 2.0  # How much further its readings may reach to one side than to the other.
# Weather is still as it was hours ago, and the sun as it was yesterday: a correlation above this.
_FORGOTTEN, _RECURRENT = (DAY / 4, DAY), 0.3
_LINEAR = (Form.READING, Form.LAG, Form.RATE, Form.MEAN_OVER_STEP)


class Tolerances:
    def __init__(self, readings: Readings) -> None:
        self._readings = readings
        self.count_of = cache(self._count_of)
        self.is_steady = cache(self._is_steady)
        self.is_continuous = cache(self._is_continuous)

    def _is_continuous(self, sensor: str) -> bool:
        """A status or a stage is not, and is exact."""
        return len(np.unique(self._readings.declared(sensor))) > _FEW_LEVELS

    def _is_steady(self, sensor: str) -> bool:
        """Whether it scatters about one level, day after day, as what the plant controls does."""
        readings, spec = self._readings, self._readings.spec
        variable, values = readings.variables[sensor], readings.declared(sensor)
        # A spare pump's flow should stay at zero, but a nameless zero may be a rain gauge in a drought.
        is_untried = variable.kind == "signal" and not np.nanquantile(np.abs(values), 0.99)
        if is_untried or is_external(variable) or sensor in readings.directions:
            return False
        low, lower, middle, upper, high = np.nanquantile(values, [0.01, 0.25, 0.5, 0.75, 0.99])
        is_flat = np.nanmax(values) - np.nanmin(values) <= _FLAT * self.count_of(sensor)
        is_brief = spec.counted or len(readings.history.fitted) * spec.step < _BRIEF
        if sensor not in readings.moving or is_flat:
            return True
        if is_brief:
            return not self._differs_between_runs(sensor)
        is_bell = _BELL[0] * (upper - lower) < high - low < _BELL[1] * (upper - lower)
        sides = (high - middle, middle - low)
        if not is_bell or max(sides) > _LOPSIDED * min(sides):
            return False
        now = readings.of(reading(sensor)).values[0]
        lags = (max(round(time / spec.step), 1) for time in _FORGOTTEN)
        agreements = (now * readings.of(lagged(spec, sensor, steps)).values[0] for steps in lags)
        return all(np.nansum(each) <= _RECURRENT * np.isfinite(each).sum() for each in agreements)

    def _differs_between_runs(self, sensor: str) -> bool:
        """Then it follows the operating point, and the next run may have yet another."""
        history = self._readings.history
        column = history.spec.variables.index(self._readings.variables[sensor])
        runs = [history.dataset.series[at].values[mask, column] for at, mask in history.masks.items()]
        runs = [known for each in runs if len(known := each[~np.isnan(each)]) > 1]
        if history.is_fleet or len(runs) < _FEWEST_RUNS:
            return False
        return bool(np.std([np.median(each) for each in runs]) > np.median([each.std() for each in runs]))

    def material(self, sensor: str) -> float:
        """In its own unit: the least departure that is worth an alarm."""
        low, high = self._readings.span(sensor)
        if self.is_steady(sensor):
            return _MATERIAL * (high - low)
        return max(_MATERIAL_UNSTEADY * (high - low), _ACCURACY * abs(low + high) / 2)

    def widest(self, sensor: str) -> float:
        """In its own unit: the widest limit that is of use. A steady sensor's span is only its noise."""
        low, high = self._readings.span(sensor)
        return math.inf if self.is_steady(sensor) else _WIDEST * (high - low)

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
        levels = np.array([np.median(block) for block in np.array_split(trial.sound, BLOCKS)])
        strayed = float(np.abs(levels - np.median(trial.sound)).max())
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
    values = trial.sound if trial.terms or trial.grouping.clause else readings.of(trial.target).values[0]
    values = values[~np.isnan(values)]
    parts = np.array_split(values, min(_STRETCHES, len(values)))
    levels = np.array([np.mean(np.clip(part, *np.quantile(part, [0.1, 0.9]))) for part in parts])
    levels -= levels.mean()
    return float(np.ptp(levels)) if levels[1:] @ levels[:-1] > _MEMORY * (levels @ levels) else 0.0
