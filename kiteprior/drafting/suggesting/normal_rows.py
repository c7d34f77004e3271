"""Sensors on every normal row that training sees, for rules, which must hold on each of them."""

from functools import cache

import numpy as np

from kiteprior.data.series import FloatArray
from kiteprior.drafting.suggesting.history import History


class NormalRows:
    def __init__(self, history: History) -> None:
        self._sample = history.survey.normal_sample
        self._places = {variable.name: place for place, variable in enumerate(history.spec.variables)}
        self.column = cache(self._column)

    def _column(self, sensor: str) -> FloatArray:
        """Other rows are blank, as is one after each series, so neighbours are a step apart."""
        series, place = self._sample.dataset.series, self._places[sensor]
        masks = self._sample.masks.items()
        return np.concatenate(
            [
                np.append(np.where(mask, series[index].values[:, place], np.nan), np.nan)
                for index, mask in masks
            ]
        )
