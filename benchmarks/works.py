"""A generated waterworks of any size. Its spec uses only what the first release could read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kiteprior.data.series import FloatArray
from kiteprior.simulation.plant import drift

SENSORS_A_STATION, LAWS_A_STATION = 10, 5
_LEAK_EVERY, _LEAK_ROWS = 1000, 60
_STATION = """
var main#, east#, west#, feed#, draw# : flow [L/s] range 0 .. 200
var head#, tail# : pressure [bar] range 0 .. 16
var level# : level [m] range 0 .. 10
var power# : power [kW]
var bearing# : temperature [degC]
law junction#: main# = east# + west#
law curve#: head# = fit(main#^2)
law loss#: head# - tail# = fit(east#^2)
law heat#: bearing# = fit(mean(power#, 10 min))
conserve tank# {
  inflow feed#
  outflow draw#
  storage 20 m2 * level#
}
cause east#, west# -> main# -> head# -> tail#
cause feed#, draw# -> level#
cause power# -> bearing#
"""


@dataclass(frozen=True)
class Works:
    stations: int

    @property
    def spec_text(self) -> str:
        lines = [
            "plant works", "series site", "time stamp", "step 1 min", "context 128 min", "horizon 30 min",
            "label leak", "event leaking = leak == 1", "period daily = 24 h",
            *(_STATION.replace("#", str(number)) for number in range(self.stations)),
        ]  # fmt: skip
        return "\n".join(lines)

    def table(self, rows: int, site: int = 0) -> pd.DataFrame:
        """The first station leaks on 60 rows in 1,000, at another time on each site."""
        rng = np.random.default_rng(site)
        leak = (np.arange(rows) + 37 * site) % _LEAK_EVERY >= _LEAK_EVERY - _LEAK_ROWS
        stamps = pd.date_range("2025-01-01", periods=rows, freq="min")
        columns = {"stamp": stamps, "site": f"site{site}", "leak": leak.astype(int)}
        for number in range(self.stations):
            readings = _station(rng, 2.0 * leak * (number == 0))
            columns |= {f"{name}{number}": values.round(3) for name, values in readings.items()}
        return pd.DataFrame(columns)

    def fleet(self, rows: int, sites: int) -> pd.DataFrame:
        """In order of time."""
        return pd.concat(self.table(rows, site) for site in range(sites)).sort_index(kind="stable")


def _station(rng: np.random.Generator, leak: FloatArray) -> dict[str, FloatArray]:
    rows = len(leak)
    east, west, draw, power = (30 + drift(rng, rows, 2, 20) for _ in range(4))
    level, main = 5 + drift(rng, rows, 0.1, 200), east + west + leak
    head = 9 - 1e-3 * main**2
    return {
        "main": main + rng.normal(0, 0.1, rows),
        "east": east,
        "west": west,
        "feed": draw + np.diff(level, prepend=level[0]) * 20_000 / 60 + rng.normal(0, 0.1, rows),
        "draw": draw,
        "head": head + rng.normal(0, 0.02, rows),
        "tail": head - 2e-3 * east**2 + rng.normal(0, 0.02, rows),
        "level": level,
        "power": power,
        "bearing": 20
        + pd.Series(power).rolling(10, min_periods=1).mean().to_numpy()
        + rng.normal(0, 0.1, rows),
    }
