"""Functions of one row that treat a missing value otherwise than numpy would."""

import numpy as np

from kiteprior.data.series import FloatArray


def missing(values: FloatArray) -> FloatArray:
    return np.where(np.isnan(values), 1.0, 0.0)


def choose(condition: FloatArray, chosen: FloatArray, otherwise: FloatArray) -> FloatArray:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, chosen, otherwise))
