"""How finely a sensor is recorded."""

import numpy as np

from kiteprior.data.series import FloatArray

_MOST_DECIMALS = 6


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
