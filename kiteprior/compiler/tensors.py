"""The tensors that a spec compiles to, and how those that need no data are made."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kiteprior.data.series import FloatArray, IntArray
from kiteprior.language.spec import BASE_DIMENSIONS, Spec, Variable

_KIND_SIZE = 8
_BOUNDS = ("range_low", "range_high", "warn_low", "warn_high")
DESCRIPTOR_NAMES = (
    *(f"kind_{index}" for index in range(_KIND_SIZE)),
    *BASE_DIMENSIONS,
    *(f"has_{bound}" for bound in _BOUNDS),
    *_BOUNDS,
    *("status", "known", "averaged", "counter"),
)
DESCRIPTOR_SIZE = len(DESCRIPTOR_NAMES)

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


def static_tensors(spec: Spec) -> StaticTensors:
    position = {variable.name: index for index, variable in enumerate(spec.variables)}
    adjacency = np.zeros((len(position), len(position)), dtype=np.float32)
    for edge in spec.edges:
        if edge.source != edge.target:
            adjacency[position[edge.target], position[edge.source]] = 1
    descriptors = np.array([_describe(variable) for variable in spec.variables], dtype=np.float32)
    bounds = np.array([(*variable.range, *variable.warn) for variable in spec.variables], dtype=np.float64)
    return StaticTensors(adjacency, descriptors.reshape(-1, DESCRIPTOR_SIZE), bounds.reshape(-1, 4))


def word_vector(word: str, size: int) -> Float32Array:
    """Numbers in [-1, 1] that depend on the word alone, and are the same in every process and release."""
    digest = hashlib.shake_256(word.encode()).digest(size)
    return (np.frombuffer(digest, dtype=np.uint8) / 127.5 - 1).astype(np.float32)


def _describe(variable: Variable) -> list[float]:
    """Only the variable's own line counts, so that dropping a law or an edge leaves no trace of it here."""
    unit = variable.unit
    bounds = [bound * unit.scale + unit.offset for bound in (*variable.range, *variable.warn)]
    return [
        *word_vector(variable.kind, _KIND_SIZE),
        *(exponent / 2 for exponent in unit.dimension),
        *map(math.isfinite, bounds),
        *(_order_of_magnitude(bound) if math.isfinite(bound) else 0.0 for bound in bounds),
        *(variable.kind == "status", variable.known, variable.averaged, variable.counter),
    ]


def _order_of_magnitude(si_value: float) -> float:
    """Signed and logarithmic: a ppm is near 0, a metre 1 and a megapascal 2."""
    return math.copysign(math.log10(abs(si_value) + 1e-6) / 6 + 1, si_value)
