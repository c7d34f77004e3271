"""A wind farm whose turbines differ from one another by more than the loss that is to be found."""

import numpy as np
import pandas as pd

from kiteprior.data.series import FloatArray
from kiteprior.errors import ConfigError
from kiteprior.simulation.plant import SimulatedPlant, drift, generator, timed_table

AILING = "T1"
_HEALTHY_SHARE = 0.8  # The loss starts where the default split's test part does.
_RATED_POWER, _RATED_WIND, _CUT_IN = 2000.0, 12.0, 3.0  # kW and m/s.
_KNEE = 8  # The higher, the more sharply the curve bends over at rated power.

_SPEC = """\
plant wind_farm "Turbines of one make, each with a power curve of its own"
time time
series turbine
step 10 min
context 24 h
horizon 6 h

var wind : speed [m/s] range 0 .. 60
var power : power [kW]

law output: power >= curve(wind rising) when wind > 4 m/s per series for 20 min
"""


def loss_starts(rows: int) -> int:
    return int(_HEALTHY_SHARE * rows)


def _power(wind: FloatArray) -> FloatArray:
    available = np.maximum(wind**3 - _CUT_IN**3, 0) / (_RATED_WIND**3 - _CUT_IN**3)
    return _RATED_POWER * available / (1 + available**_KNEE) ** (1 / _KNEE)


def turbine_fleet(seed: int = 0, rows: int = 8640, turbines: int = 20, loss: float = 0.05) -> SimulatedPlant:
    """Outputs span ±10% of the make's curve. `AILING` loses the share `loss` from `loss_starts(rows)` on."""
    if turbines < 1 or not 0 <= loss <= 1:
        raise ConfigError("a fleet needs a turbine, and a loss from 0 to 1", "the defaults are 20 and 0.05")
    rng = generator(seed, rows)
    # Two Gaussian components give the speed a Rayleigh distribution, here with a mean of 8 m/s.
    weather = np.hypot(drift(rng, rows, 6.4, 72), drift(rng, rows, 6.4, 72))
    tables = []
    for number, strength in enumerate(rng.permutation(np.linspace(0.9, 1.1, turbines)), 1):
        name, wind = f"T{number}", weather * (1 + drift(rng, rows, 0.05, 6))
        power = strength * _power(wind) * rng.normal(1, 0.01, rows) + rng.normal(0, 2, rows)
        if name == AILING:
            power[loss_starts(rows) :] *= 1 - loss
        columns = {"wind": wind * rng.normal(1, 0.01, rows), "power": power}
        tables.append(timed_table(columns, "10min").assign(turbine=name))
    return SimulatedPlant(_SPEC, pd.concat(tables, ignore_index=True))
