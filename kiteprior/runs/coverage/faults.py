"""The sensor faults that are injected."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kiteprior.data.series import FloatArray

_DOUBLINGS = 2.0 ** np.arange(15)


@dataclass(frozen=True, eq=False)
class FaultKind:
    name: str
    readings: Callable[[FloatArray, float], FloatArray]  # From the sound ones and a signed size.
    sizes: FloatArray  # From small to large.
    in_spreads: bool = False  # Otherwise a size is a share of the reading.


def _frozen(sound: FloatArray, _: float) -> FloatArray:
    return np.full_like(sound, sound[~np.isnan(sound)][0])


OFFSET = FaultKind("offset", lambda sound, size: sound + size, _DOUBLINGS / 2048, in_spreads=True)
DRIFT = FaultKind(
    "drift", lambda sound, size: sound + np.linspace(0, size, len(sound)), _DOUBLINGS / 2048, in_spreads=True
)
GAIN = FaultKind("gain", lambda sound, size: sound * (1 + size), _DOUBLINGS[:13] / 8192)
FREEZE = FaultKind("freeze", _frozen, np.zeros(1))
FLIP = FaultKind("flip", lambda sound, _: np.where(np.isnan(sound), np.nan, sound == 0), np.zeros(1))
OF_A_SIGNAL, OF_A_STATUS = (OFFSET, DRIFT, GAIN, FREEZE), (FLIP, FREEZE)
