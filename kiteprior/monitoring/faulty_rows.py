"""Training rows that look like faults. Whatever the labels say, no limit may learn that they are normal."""

from collections.abc import Sequence

import numpy as np

from kiteprior.compiler.outliers import RECURRING, lasting_departures, tail_end
from kiteprior.compiler.screening import blamed_zeros
from kiteprior.compiler.stretches import runs
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.language.spec import Equation, Rule
from kiteprior.monitoring.priors import Watched
from kiteprior.monitoring.thresholds.tails import lowest_limit

_FEW = 3
_FAR_OFF = 5.0  # Divisors.


def lasting_faults(prior: Watched, departure: FloatArray, *, labelled: bool) -> BoolArray:
    """Long and gross departures. One that keeps recurring where the labels say normal is taken as normal."""
    found = lasting_departures(departure, lowest_limit(prior))
    return found & (not labelled or len(runs(found[~np.isnan(departure)])) <= RECURRING)


def glitches(prior: Watched, departure: FloatArray, sensors: Sequence[FloatArray]) -> BoolArray:
    """Brief departures that a bad reading explains, or that stand alone. `sensors` are the prior's own."""
    subject, checked = prior.subject, departure[~np.isnan(departure)]
    if isinstance(subject, Rule) or not len(checked):
        return np.zeros(len(departure), dtype=bool)
    if not isinstance(subject, Equation):
        return _if_few(departure > 0)
    dropouts = blamed_zeros(subject, sensors, departure > _FAR_OFF).any(axis=0)
    rest = departure[~np.isnan(departure) & ~dropouts]
    end = tail_end(rest, max(float(np.quantile(checked, 0.9)), 1.0), gap=3)
    return dropouts | _if_few((departure > end) & ~dropouts)


def _if_few(flags: BoolArray) -> BoolArray:
    return flags & (len(runs(flags)) <= _FEW)
