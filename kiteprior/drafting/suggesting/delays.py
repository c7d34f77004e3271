"""Sensors that follow another after a delay, as along a pipe or a belt."""

import numpy as np

from kiteprior.drafting.suggesting.coincidence import BEYOND_CHANCE, softened
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.terms import Term, lagged

_LONGEST = 48  # Steps.
_MOST_ROWS = 4000
_A_SENSOR = 2
_SPANS = (1, 8)  # Rows over which a change is taken. The longer lifts a slow signal above its noise.


def delayed_terms(readings: Readings) -> list[Term]:
    """The declared delays, and for each sensor the earlier changes of others that its own follow best."""
    spec, sensors = readings.spec, readings.moving
    found = [lagged(spec, edge.source, edge.lag) for edge in spec.edges if edge.lag]
    places = [place for place, variable in enumerate(spec.variables) if variable.name in sensors]
    table = _stretch(readings, places)
    longest = min(_LONGEST, spec.context, len(table) // 10)
    for span in _SPANS if len(sensors) > 1 and longest > 1 else ():
        changes = softened(np.nan_to_num(table[span:] - table[:-span])).astype(np.float32)
        best, delays = np.zeros((len(sensors),) * 2), np.zeros((len(sensors),) * 2, dtype=int)
        for delay in range(longest + 1):
            agreement = np.abs(changes[delay:].T @ changes[: len(changes) - delay])
            delays[agreement > best] = delay
            best = np.maximum(best, agreement)
        # A delay of one step is tried for every sensor anyway.
        best[(delays < 2) | (best < BEYOND_CHANCE * np.sqrt(span / len(changes)))] = 0
        for follower, scores in enumerate(best):
            leaders = [leader for leader in np.argsort(-scores)[:_A_SENSOR] if scores[leader]]
            found += [lagged(spec, sensors[leader], int(delays[follower, leader])) for leader in leaders]
    return found


def _stretch(readings: Readings, places: list[int]) -> np.ndarray:
    """Rows on end, unlike those of the sample; blank where they are not normal, and between two series."""
    parts, left = [], _MOST_ROWS
    for index, mask in readings.history.masks.items():
        if left > 0 and mask.any():
            rows = np.arange(mask.argmax(), len(mask))[:left]
            values = readings.history.dataset.series[index].values[rows][:, places]
            parts += [np.where(mask[rows, None], values, np.nan), np.full((max(_SPANS), len(places)), np.nan)]
            left -= len(rows)
    return np.vstack(parts)
