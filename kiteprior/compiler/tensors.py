"""The tensors that a spec compiles to."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kiteprior.data.series import FloatArray, IntArray

Float32Array = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class StaticTensors:
    """What the spec says before any data is seen. C is the number of variables."""

    adjacency: Float32Array  # C×C; [a, b] is 1 iff b directly drives a.
    descriptors: Float32Array  # C×D; each column is of order 1 and does not depend on the declared unit.
    bounds: FloatArray  # C×4 in declared units: range low and high, warn low and high.


@dataclass(frozen=True, eq=False)
class SeriesTensors:
    """One series under one fitted state. T rows; NaN is missing, unchecked or unknown."""

    values: FloatArray  # T×C, in declared units.
    residuals: FloatArray  # T×R, each in its own unit.
    events: Float32Array  # T×E; 1 where the event holds.
    scaled_values: Float32Array  # T×C, standardised on the fit rows, whatever the declared unit.
    scaled_residuals: Float32Array  # T×R; rules and controls stay 0 or 1.
    scaled_margins: Float32Array  # T×M; 0 at a threshold, positive beyond it, in units of the spread.
    # These two run one horizon past the last row.
    clock: Float32Array  # (T+K)×2H
    calendar: Float32Array  # (T+K)×(number of calendars)

    def rows(self, rows: slice | IntArray) -> "SeriesTensors":
        return SeriesTensors(*(tensor[rows] for tensor in vars(self).values()))


@dataclass(frozen=True)
class Margin:
    """The distance to an event's threshold or to a `warn` bound."""

    name: str
    source: str  # "event" or "warn".
    owner: str  # The event's or the variable's name.
