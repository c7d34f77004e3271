"""How far one prior strays in normal operation, and where that puts its limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import FloatArray
from kiteprior.language.spec import Equation
from kiteprior.monitoring.drift import DriftLimit
from kiteprior.monitoring.extrapolation import LearnedRange
from kiteprior.monitoring.priors import Watched, typical_departures, window_lengths

QUANTILE = 0.9999
CALM_QUANTILE = 0.95
_GAUSSIAN_LIMITS = np.array([3.9, 2.8, 2.0, 1.5, 1.2])  # That quantile for unit noise, by window.
MOST_WINDOWS = len(_GAUSSIAN_LIMITS)
_HEADROOM = 1.5  # Several sensors, each at its resolution, add up to more than one `within`.


@dataclass(frozen=True)
class Usual:
    """What else is known of a prior's normal rows, beside its limits."""

    calm: float  # A departure up to this is no evidence of a fault.
    drift: DriftLimit | None = None
    inputs: tuple[LearnedRange, ...] = ()
    switching: float = 1.0  # Its limits are this many times wider where one of its sensors starts or stops.

    def widening(self, prior: Watched, tensors: SeriesTensors) -> FloatArray:
        if self.switching == 1:
            return np.ones(len(tensors.values))
        return np.where(prior.switching(tensors), self.switching, 1.0)

    def signed(self, law: Watched, tensors: SeriesTensors) -> FloatArray:
        """The scaled residual, shrunk where the limits are wider."""
        return tensors.scaled_residuals[:, law.column] / self.widening(law, tensors)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Usual":
        drift = document["drift"] and DriftLimit(**document["drift"])
        inputs = tuple(LearnedRange(**each) for each in document["inputs"])
        return cls(float(document["calm"]), drift, inputs, float(document["switching"]))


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
