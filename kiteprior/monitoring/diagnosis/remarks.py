"""What `detail` says of the suspects: which look alike, and what a sensor should be reading."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from kiteprior.compiler.transform import variables_of
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.monitoring.diagnosis.likelihood import FAINTEST
from kiteprior.monitoring.diagnosis.ranking import MOST_NAMED, Verdict
from kiteprior.monitoring.diagnosis.suspects import Suspect
from kiteprior.monitoring.diagnosis.symptoms import Symptoms
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.wording import with_unit

_LEAST_EXPLAINED = 0.6  # Of what the row's residuals hold beyond noise.
_CLEAR = 3.0  # Standard errors.
_ROUGHEST = 0.5  # The scatter of an effect, as a share of it.


def explained(
    observation: Observation, rows: IntArray, symptoms: Symptoms, verdicts: Mapping[int, Verdict]
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each place in `rows` that has a verdict, its suspects' names, and what to add to its `detail`."""
    for at, residuals, gain in zip(symptoms.rows.tolist(), symptoms.residuals, symptoms.gains, strict=True):
        # A `use` may have the name of its own variable.
        names = list(dict.fromkeys(suspect.name for suspect in verdicts[at].named))
        yield at, names, _remarks(observation, verdicts[at], int(rows[at]), residuals, gain)


def common_causes(
    observation: Observation, rows: IntArray, noticed: BoolArray
) -> Iterator[tuple[int, list[str], list[str]]]:
    """As `explained`, for the `noticed` rows × constraints on which most series break a law alike."""
    for column, cause in observation.common_causes.items():
        read = variables_of(law := observation.equation(column))
        names = [each.name for each in observation.spec.variables if each.shared and each.name in read]
        text = f"{law.name} departs on most series, which share {' and '.join(names)}"
        for at in np.flatnonzero(noticed[:, column] & cause.shared[rows]).tolist():
            where = (
                f", so it is reported on {cause.speaker[rows[at]]} alone" if cause.deferred[rows[at]] else ""
            )
            yield at, names, [text + where]


def _remarks(
    observation: Observation, verdict: Verdict, row: int, residuals: FloatArray, gain: float
) -> list[str]:
    alike, texts = list(dict.fromkeys(suspect.name for suspect in verdict.alike)), []
    if len(alike) > 1:
        *some, last = (
            alike if len(alike) <= MOST_NAMED else [*alike[:MOST_NAMED], f"{len(alike) - MOST_NAMED} more"]
        )
        texts.append(f"{', '.join(some)} and {last} cannot be told apart")
    for suspect in verdict.alike[:2]:
        if should := _should_read(observation, suspect, row, residuals, gain, verdict.fresh and gain == 1):
            subject = f"if {suspect.name} is at fault, it" if len(alike) > 1 else suspect.name
            return [*texts, f"{subject} {should}"]
    return texts


def _should_read(
    observation: Observation, sensor: Suspect, row: int, residuals: FloatArray, gain: float, fresh: bool
) -> str:
    """Empty unless one offset of the sensor accounts for the row, and leaves a reading that is possible."""
    if sensor.column is None or not (effects := observation.monitor.signatures.get(sensor.name)):
        return ""
    joint, checked = observation.monitor.jointly(observation.spec), ~np.isnan(residuals)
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
        return ""
    filled = np.where(checked, residuals, 0.0)
    whitened, weighed = np.array([filled, effect]) @ joint.precision(checked)
    strength = float(effect @ weighed)
    offset, reading = float(effect @ whitened) / strength, observation.series.values[row, sensor.column]
    beyond_noise = float(filled @ whitened) - checked.sum()
    if offset**2 * strength < max(_LEAST_EXPLAINED * beyond_noise, _CLEAR**2) or not math.isfinite(reading):
        return ""
    variable = observation.spec.variables[sensor.column]
    low, high = (0, math.inf) if variable.counter else variable.range
    if not low - _CLEAR * strength**-0.5 <= reading - offset <= high + _CLEAR * strength**-0.5:
        return ""
    decimals = min(max(1 - math.floor(math.log10(strength**-0.5)), 0), 9)
    unit = variable.unit.text
    has, should = (with_unit(f"{value:z.{decimals}f}", unit) for value in (reading, reading - offset))
    return f"reads {has} and should read about {should}"
