"""What a generator returns, and the random processes that the generators share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from kiteprior.data.series import FloatArray
from kiteprior.errors import ConfigError
from kiteprior.language import parse_spec
from kiteprior.language.spec import Spec

_FIRST_ROW = "2024-01-01"
_FEWEST_ROWS = 500


@dataclass(frozen=True, eq=False)
class SimulatedPlant:
    spec_text: str
    table: pd.DataFrame

    @property
    def spec(self) -> Spec:
        return parse_spec(self.spec_text)


def generator(seed: int, rows: int) -> np.random.Generator:
    if seed < 0:
        raise ConfigError(f"the seed is {seed}", "use 0 or more")
    if rows < _FEWEST_ROWS:
        raise ConfigError(f"{rows} rows are too few to hold several events", f"use {_FEWEST_ROWS} or more")
    return np.random.default_rng(seed)


def timed_table(columns: dict[str, np.ndarray], step: str) -> pd.DataFrame:
    table = pd.DataFrame(columns).round(3)
    table.insert(0, "time", pd.date_range(_FIRST_ROW, periods=len(table), freq=step))
    return table


def drift(rng: np.random.Generator, rows: int, spread: float, memory: float) -> FloatArray:
    """A first-order autoregression with that standard deviation, which forgets over `memory` rows."""
    kept = np.exp(-1 / memory)
    return lfilter([spread * np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(rows))


def scattered_starts(rng: np.random.Generator, rows: int, spacing: int, length: int) -> list[int]:
    """One start at a random place in every `spacing` rows, so that any split in time has events."""
    return [first + int(rng.integers(spacing - length)) for first in range(0, rows - spacing + 1, spacing)]


def leak_profile(growth: int, duration: int) -> FloatArray:
    """A loss, as a share of its full size, that grows for `growth` rows and then lasts for `duration`."""
    return np.concatenate([np.linspace(0.3, 1, growth, endpoint=False), np.ones(duration)])


def leaks(
    rng: np.random.Generator, rows: int, places: int, *, spacing: int, growth: int, duration: tuple[int, int]
) -> tuple[FloatArray, np.ndarray]:
    """Losses of order 1, rows × places, and a label that is on once a loss has reached its full size."""
    losses, label = np.zeros((rows, places)), np.zeros(rows, dtype=int)
    for number, start in enumerate(scattered_starts(rng, rows, spacing, growth + duration[1])):
        profile = leak_profile(growth, int(rng.integers(*duration)))
        losses[start : start + len(profile), number % places] = rng.uniform(0.8, 1.2) * profile
        label[start + growth : start + len(profile)] = 1
    return losses, label
