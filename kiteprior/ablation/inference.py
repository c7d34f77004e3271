"""From paired differences to an interval, a p-value and false-discovery control."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from kiteprior.data.series import FloatArray

ERROR_RATE = 0.05


@dataclass(frozen=True)
class PairedTest:
    difference: float
    interval: tuple[float, float] | None
    p: float | None


def paired_test(by_seed: FloatArray, resampled: FloatArray, events: int) -> PairedTest:
    """Test the mean of one difference a seed. `resampled` is seeds × resamples of the events.

    The variances that resampling seeds and resampling events give are added. Both rest on few units, where
    percentiles come out too narrow, so each is corrected by n/(n−1) and the interval is Student's, with
    Satterthwaite's degrees of freedom. One event shows nothing about other events: there is no test then.
    """
    difference = float(by_seed.mean())
    means = resampled.mean(axis=0)
    means = means[~np.isnan(means)]
    if events < 2 or len(means) < 2:
        return PairedTest(difference, None, None)
    freedoms = np.array([events - 1, max(len(by_seed) - 1, 1)])
    variances = np.array([means.var() * events, by_seed.var()]) / freedoms
    if variances.sum() < 1e-24:
        return PairedTest(difference, (difference, difference), float(abs(difference) < 1e-12))
    student = stats.t(variances.sum() ** 2 / (variances**2 / freedoms).sum())
    error = np.sqrt(variances.sum())
    reach = float(student.isf(ERROR_RATE / 2) * error)
    interval = (max(difference - reach, -1.0), min(difference + reach, 1.0))
    return PairedTest(difference, interval, float(2 * student.sf(abs(difference) / error)))


def q_values(p_values: Sequence[float | None]) -> list[float | None]:
    """Benjamini–Hochberg adjusted p-values. A test that could not be made is not counted."""
    made = [p for p in p_values if p is not None]
    adjusted = iter(stats.false_discovery_control(made) if made else ())
    return [None if p is None else float(next(adjusted)) for p in p_values]
