"""What a suspected sensor should be reading, if the other sensors are right."""

import math
from typing import NamedTuple

import numpy as np

from kiteprior.monitoring.diagnosis.likelihood import FAINTEST
from kiteprior.monitoring.diagnosis.ranking import Diagnosis
from kiteprior.monitoring.diagnosis.suspects import Suspect
from kiteprior.monitoring.observation import Observation

_LEAST_EXPLAINED = 0.6  # Of what the row's residuals hold beyond noise.
_CLEAR = 3.0  # Standard errors.
_ROUGHEST = 0.5  # The scatter of an effect, as a share of it.


class Reconciled(NamedTuple):
    reads: float
    should_read: float
    error: float  # The standard error of that.
    unit: str


def reconciled(
    observation: Observation, row: int, diagnosis: Diagnosis, sensor: Suspect
) -> Reconciled | None:
    """None unless one offset of the sensor accounts for the row, and leaves a reading that is possible."""
    residuals, gain, fresh = diagnosis.residuals, diagnosis.gain, diagnosis.fresh and diagnosis.gain == 1
    if sensor.column is None or not (effects := observation.monitor.signatures.get(sensor.name)):
        return None
    joint, checked = observation.monitor.joint, ~np.isnan(residuals)
    table = np.zeros((3, len(residuals)))
    for law, effect in effects.items():
        if (place := joint.places.get(law)) is not None and checked[place]:
            divisor = observation.fitted(observation.columns[law]).divisor[row]
            table[:, place] = effect.lasting / divisor, effect.sudden / divisor, effect.scatter / divisor
    table, residuals = gain * table, gain * residuals
    lasting, sudden, scatter = np.linalg.norm(table, axis=1)
    effect = table[int(fresh and sudden > 0)]
    if (
        not 0 < np.linalg.norm(effect) < np.inf
        or scatter > _ROUGHEST * max(lasting, sudden)
        or (not fresh and lasting < FAINTEST * sudden)
    ):
        return None
    filled = np.where(checked, residuals, 0.0)
    whitened, weighed = np.array([filled, effect]) @ joint.precision(checked)
    strength = float(effect @ weighed)
    offset, reading = float(effect @ whitened) / strength, observation.series.values[row, sensor.column]
    beyond_noise = float(filled @ whitened) - checked.sum()
    if offset**2 * strength < max(_LEAST_EXPLAINED * beyond_noise, _CLEAR**2) or not math.isfinite(reading):
        return None
    variable = observation.spec.variables[sensor.column]
    low, high = (0, math.inf) if variable.counter else variable.range
    if not low - _CLEAR * strength**-0.5 <= reading - offset <= high + _CLEAR * strength**-0.5:
        return None
    return Reconciled(reading, reading - offset, strength**-0.5, variable.unit.text)
