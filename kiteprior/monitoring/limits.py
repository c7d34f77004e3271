"""How far each prior strays in normal operation."""

from collections.abc import Sequence

import numpy as np

from kiteprior.compiler.stretches import held, leading, trailing_total
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.monitoring.evidence import Watched, typical_departures

_QUANTILE = 0.9999
_GAUSSIAN_LIMITS = np.array([3.9, 2.8, 2.0, 1.5, 1.2])  # That quantile for unit noise, by window.
MOST_WINDOWS = len(_GAUSSIAN_LIMITS)
_HEADROOM = 1.5  # Several sensors, each at its resolution, add up to more than one `within`.
_SUSTAINED_ROWS = 9


def lowest_limit(prior: Watched) -> float:
    """A scaled residual under 1 is inside its spread or its `within`; a rule's departure is 0 or 1."""
    return 1.0 if prior.graded else 0.1


def normal_limits(
    prior: Watched, departures: Sequence[FloatArray], normal: Sequence[BoolArray], windows: int
) -> FloatArray:
    """For each window, the departure that the prior passes on one normal row in ten thousand."""
    samples = np.concatenate(
        [
            typical_departures(departure, windows)[:, rows & ~np.isnan(departure)]
            for departure, rows in zip(departures, normal, strict=True)
        ],
        axis=1,
    )
    limits = np.quantile(samples, _QUANTILE, axis=1) if samples.size else np.zeros(windows)
    if prior.graded:
        # Few rows understate the tail, so it is taken to be no lighter than a Gaussian's.
        spread = np.median(samples[0]) / 0.6745 if samples.size else 1.0
        limits = np.maximum(limits, spread * _GAUSSIAN_LIMITS[:windows])
    return np.maximum(limits, _HEADROOM * lowest_limit(prior))


def sustained_faults(prior: Watched, departures: Sequence[FloatArray], reach: int) -> list[BoolArray]:
    """Rows near a long and gross departure. Unlabelled data must not teach that these are normal."""
    checked = np.concatenate([departure[~np.isnan(departure)] for departure in departures])
    usual = np.quantile(checked, 0.8) if len(checked) else 0.0
    gross = max(3 * usual, lowest_limit(prior))
    lasting = [
        trailing_total(departure > gross, _SUSTAINED_ROWS) > _SUSTAINED_ROWS // 2 for departure in departures
    ]
    return [held(leading(rows, _SUSTAINED_ROWS), reach) for rows in lasting]
