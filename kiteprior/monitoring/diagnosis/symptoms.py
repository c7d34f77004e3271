"""What there is to go on, for each row on which a law is broken or drifting."""

from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.transform import variables_of
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.trail import Trail

DRIFT_ROWS = 27
_DRIFT_GAIN = 3.0  # Less than the root of those rows, since residuals wander.


@dataclass(frozen=True, eq=False)
class Symptoms:
    """Each table has an entry for each of `rows`."""

    rows: IntArray  # Places among the rows being judged.
    residuals: FloatArray  # Of the monitor's joint laws.
    flagged: BoolArray  # By prior: it is broken or drifting.
    blame: IntArray  # By variable: 1 if something else speaks against it, and -1 if for it.
    gains: FloatArray  # How many times less noisy than one row's the residuals are.


def symptoms_of(
    observation: Observation,
    judged: IntArray,
    trail: Trail,
    in_trail: IntArray,
    broken: BoolArray,
    drifting: BoolArray,
    faulty: BoolArray,
) -> Symptoms | None:
    """The tables are of the `judged` rows. `broken` and `drifting` are by prior, and `faulty` by variable."""
    unbroken = ~np.asarray(broken.any(axis=1))
    flagged = broken | (drifting & unbroken[:, None])
    if not len(rows := np.flatnonzero(flagged.any(axis=1))):
        return None
    table, places = observation.monitor.panel(observation.spec).joint_residuals(trail), in_trail[rows]
    residuals = table[places]
    # A drift is too small to show in one row, so the latest rows are taken together.
    for at in np.flatnonzero(unbroken[rows]).tolist():
        window = table[places[at] + 1 - DRIFT_ROWS : places[at] + 1]
        counts = (~np.isnan(window)).sum(axis=0)
        residuals[at] = np.nansum(window, axis=0) / np.where(counts, counts, np.nan)
    blame = np.where(faulty[rows], 1, _verdict_of_the_fleet(observation, judged[rows]))
    return Symptoms(rows, residuals, flagged[rows], blame, np.where(unbroken[rows], _DRIFT_GAIN, 1.0))


def _verdict_of_the_fleet(observation: Observation, rows: IntArray) -> IntArray:
    """A shared sensor is to blame if the other series disagree with it too, and cleared if they do not."""
    variables = observation.spec.variables
    heard, against = np.zeros((2, len(rows), len(variables)), dtype=bool)
    for column, cause in observation.common_causes.items():
        read = variables_of(observation.equation(column))
        sensors = [each.shared and each.name in read for each in variables]
        heard |= np.outer(~np.isnan(cause.median[rows]), sensors)
        against |= np.outer(cause.shared[rows], sensors)
    return np.select([against, heard], [1, -1])
