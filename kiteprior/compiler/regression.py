"""Least squares for columns of very different sizes, such as 1, a flow in m³/s and its square."""

from dataclasses import dataclass

import numpy as np

from kiteprior.data.series import FloatArray

ROUNDING = 1e-9  # A spread below this share of the values themselves is no spread.


@dataclass(frozen=True, eq=False)
class Solution:
    coefficients: FloatArray
    rank: int


def root_mean_square(values: FloatArray) -> float:
    """Zero for no values. A sentinel such as 1e300 does not overflow."""
    size = float(np.abs(values).max(initial=0.0))
    return size and size * float(np.sqrt(np.mean(np.square(values / size))))


def deviation(values: FloatArray) -> float:
    """The standard deviation, or zero where it is only rounding."""
    size = float(np.abs(values).max(initial=0.0))
    share = float(np.std(values / size)) if size else 0.0
    return share * size if share > ROUNDING else 0.0


def least_squares(columns: FloatArray, target: FloatArray) -> Solution:
    """Minimise |columns · coefficients - target|. A constant column after the first gets zero."""
    sizes = np.abs(columns).max(axis=0)
    sizes[sizes == 0] = 1
    design = columns / sizes
    means = design.mean(axis=0)
    varying = design.std(axis=0) > ROUNDING
    intercepts = np.flatnonzero(~varying & (means != 0))[:1]
    # With an intercept to absorb the means, 1 and a temperature in kelvin stop being nearly parallel.
    offsets = means[varying] if len(intercepts) else np.zeros(varying.sum())
    baseline = target.mean() if len(intercepts) else 0.0
    design = design[:, varying] - offsets
    lengths = np.linalg.norm(design, axis=0)
    design /= lengths
    solution, _, rank, _ = np.linalg.lstsq(design, target - baseline, rcond=ROUNDING)

    coefficients = np.zeros(columns.shape[1])
    coefficients[varying] = solution / lengths
    coefficients[intercepts] = (baseline - offsets @ coefficients[varying]) / means[intercepts]
    return Solution(coefficients / sizes, int(rank) + len(intercepts))
