"""How far one prior strays in normal operation, and which rows are faults that no limit may learn."""

from collections.abc import Sequence

import numpy as np

from kiteprior.compiler.outliers import RECURRING, lasting_departures, tail_end
from kiteprior.compiler.screening import blamed_zeros
from kiteprior.compiler.stretches import runs
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.language.spec import Equation, Rule
from kiteprior.monitoring.limits import CALM_QUANTILE, QUANTILE, typical_departures, window_lengths
from kiteprior.monitoring.priors import Watched

_GAUSSIAN_LIMITS = np.array([3.9, 2.8, 2.0, 1.5, 1.2])  # That quantile for unit noise, by window.
MOST_WINDOWS = len(_GAUSSIAN_LIMITS)
_HEADROOM = 1.5  # Several sensors, each at its resolution, add up to more than one `within`.
_CLEARLY_WORSE = 1.5
_FEWEST_STEADY = 0.25  # A share of the checked rows.
_FEW = 3
_FAR_OFF = 5.0  # Divisors.


def lowest_limit(prior: Watched) -> float:
    """A scaled residual under 1 is inside its spread or its `within`; a rule's departure is 0 or 1."""
    return 1.0 if prior.graded else 0.1


def normal_limits(
    prior: Watched, departure: FloatArray, signed: FloatArray, windows: int
) -> tuple[FloatArray, float]:
    """For each window, the departure that one checked row in ten thousand passes; and the calm level.

    `signed` has the same rows' residuals, before any `for`, which must not make a law keener.
    """
    samples = typical_departures(departure, windows)[:, ~np.isnan(departure)]
    if prior.lasts > 1:
        # What is briefer than the `for` does not move these windows' medians anyway.
        long = np.array(window_lengths(windows)) > 2 * prior.lasts
        sizes = np.where(np.isnan(departure), np.nan, np.abs(signed))
        samples[long] = typical_departures(sizes, windows)[long][:, ~np.isnan(departure)]
    limits = np.quantile(samples, QUANTILE, axis=1) if samples.size else np.zeros(windows)
    calm = lowest_limit(prior)
    if isinstance(law := prior.subject, Equation):
        # Few rows understate the tail, so it is taken to be no lighter than a Gaussian's.
        middle = 0.5 if law.relation == "=" else 0.75  # Half of a one-sided residual is zero.
        spread = np.quantile(np.abs(signed[~np.isnan(departure)]), middle) / 0.6745 if samples.size else 1.0
        limits = np.maximum(limits, spread * _GAUSSIAN_LIMITS[:windows])
        calm = max(calm, float(np.quantile(samples[0], CALM_QUANTILE)) if samples.size else 0.0)
    stated = isinstance(prior.subject, Equation) and prior.subject.tolerance is not None
    limits = np.maximum(limits, lowest_limit(prior) * (1 if stated else _HEADROOM))
    return limits, min(calm, float(limits.min()))


def switching_factor(departure: FloatArray, switching: BoolArray) -> float:
    """How many times wider the limit must be where something starts or stops, between two readings."""
    checked = ~np.isnan(departure)
    switched, steady = departure[checked & switching], departure[checked & ~switching]
    if len(switched) <= RECURRING or len(steady) <= _FEWEST_STEADY * checked.sum():
        return 1.0
    tails = (0.99, 0.9999)
    factor = float((np.quantile(switched, tails) / np.maximum(np.quantile(steady, tails), 1)).max())
    return factor if factor > _CLEARLY_WORSE else 1.0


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
