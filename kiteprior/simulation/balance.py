"""Three tanks in a row, whose leaks show in the mass balances and hardly anywhere else."""

import numpy as np

from kiteprior.data.series import FloatArray
from kiteprior.simulation.plant import SimulatedPlant, drift, generator, leaks, timed_table

_TANKS = 3
_AREA = 30.0  # Square metres.
_STEP_SECONDS = 60
_LEAK_FLOW = 2.0  # L/s, against flows that wander by about 8.

_HEADER = """\
# Simulated: a tank that starts to seep fails twelve minutes later.
plant cascade "Three tanks in a row"
time time
step 1 min
context 64 min
horizon 12 min

var flow0, flow1, flow2, flow3 : flow [L/s] averaged
var level1, level2, level3 : level [m]

label failed
event failure = failed == 1
"""
_BALANCE = """
conserve tank{tank} {{
  inflow flow{before}
  outflow flow{tank}
  storage {area:g} m2 * level{tank}
}}
"""


def _run_tank(rng: np.random.Generator, gained: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The outflow and level of a tank that drains faster when fuller, through a valve that wanders."""
    rows = len(gained)
    valve = drift(rng, rows, 8.0, 12)
    outflow, level = np.full(rows, gained[0]), np.full(rows, 3.0)
    for row in range(1, rows):
        outflow[row] = 60 + 40 * (level[row - 1] - 3) + valve[row]
        level[row] = level[row - 1] + (gained[row] - outflow[row]) * _STEP_SECONDS / 1000 / _AREA
    return outflow, level


def mass_balance_plant(seed: int = 0, rows: int = 6000) -> SimulatedPlant:
    """The event is announced by an unmetered loss, far smaller than the swings of any one sensor."""
    rng = generator(seed, rows)
    losses, failed = leaks(rng, rows, _TANKS, spacing=150, growth=12, duration=(8, 20))
    flows, levels = [60 + drift(rng, rows, 8.0, 30)], []
    for loss in losses.T:
        outflow, level = _run_tank(rng, flows[-1] - _LEAK_FLOW * loss)
        flows.append(outflow)
        levels.append(level)
    columns = {
        **{f"flow{index}": flow + rng.normal(0, 0.15, rows) for index, flow in enumerate(flows)},
        **{f"level{index}": level + rng.normal(0, 0.0003, rows) for index, level in enumerate(levels, 1)},
        "failed": failed,
    }
    balances = [_BALANCE.format(tank=tank, before=tank - 1, area=_AREA) for tank in range(1, _TANKS + 1)]
    return SimulatedPlant(_HEADER + "".join(balances), timed_table(columns, f"{_STEP_SECONDS}s"))
