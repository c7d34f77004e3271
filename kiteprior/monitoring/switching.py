"""Rows on which something starts or stops. It does so between two readings, so laws close worse there."""

import numpy as np

from kiteprior.compiler.outliers import RECURRING
from kiteprior.data.series import BoolArray, FloatArray

_CLEARLY_WORSE = 1.5
_FEWEST_STEADY = 0.25  # A share of the checked rows.


def switching_rows(readings: FloatArray) -> BoolArray:
    """Where one of the columns goes to or from zero, or may have, as on the first row."""
    switched = np.ones(len(readings), dtype=bool)
    switched[1:] = ((readings[1:] == 0) != (readings[:-1] == 0)).any(axis=1)
    return switched


def switching_factor(departure: FloatArray, switching: BoolArray) -> float:
    """How many times wider the limit must be on such rows, so that it can stay narrow on the others."""
    checked = ~np.isnan(departure)
    switched, steady = departure[checked & switching], departure[checked & ~switching]
    if len(switched) <= RECURRING or len(steady) <= _FEWEST_STEADY * checked.sum():
        return 1.0
    tails = (0.99, 0.9999)
    factor = float((np.quantile(switched, tails) / np.maximum(np.quantile(steady, tails), 1)).max())
    return factor if factor > _CLEARLY_WORSE else 1.0
