"""A pump, a water tower and two districts, with leaks and overflows."""

import numpy as np

from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.simulation.plant import SimulatedPlant, drift, generator, leaks, scattered_starts, timed_table

_STEP_SECONDS = 900
_ROWS_A_DAY = 86400 // _STEP_SECONDS
_DIAMETER = 16.0  # Metres, as are the levels.
_ON_LEVEL, _OFF_LEVEL, _ALARM_LEVEL, _RIM = 2.0, 3.6, 4.8, 5.0
_LEAK_FLOW = 3.5  # L/s, a tenth of the mean demand.

_SPEC = f"""\
# Simulated: a pump fills a water tower, and one main feeds two districts.
plant hilltown "A small pumped network"
time time
step 15 min
context 16 h
horizon 3 h

var pump : status
var pump_flow, main_flow, north_flow, south_flow : flow [L/s] range -2 .. 120 averaged
var tower_level : level [m] range 0 .. {_RIM + 0.1:g}
var pump_head : head [m]

label leaking
event leak = leaking == 1
event overflow = tower_level > {_ALARM_LEVEL:g} m

period daily = 24 h harmonics 2

conserve tower {{
  inflow pump_flow
  outflow main_flow
  storage pi / 4 * ({_DIAMETER:g} m)^2 * tower_level
}}
conserve districts {{
  inflow main_flow
  outflow north_flow, south_flow
}}

law pump_curve: pump_head = fit(pump_flow^2) when pump_flow > 10 L/s

control pump by tower_level on below {_ON_LEVEL:g} m off above {_OFF_LEVEL:g} m within 0.02 m

cause pump -> pump_flow -> tower_level, pump_head
cause north_flow, south_flow -> main_flow -> tower_level
"""


def _demand(rng: np.random.Generator, rows: int, mean: float, peak_hour: float) -> FloatArray:
    angle = 2 * np.pi * (np.arange(rows) / _ROWS_A_DAY - peak_hour / 24)
    daily = 1 + 0.35 * np.cos(angle) + 0.15 * np.cos(2 * angle)
    return mean * daily * np.exp(drift(rng, rows, 0.2, 20) + 0.04 * rng.standard_normal(rows))


def _run_tower(
    rng: np.random.Generator, drawn: FloatArray, relay_fails: BoolArray
) -> tuple[np.ndarray, FloatArray, FloatArray]:
    """The pump's status, its flow and the level. A failed relay keeps the pump on until someone comes."""
    rows = len(drawn)
    metres_a_step = _STEP_SECONDS / 1000 / (np.pi / 4 * _DIAMETER**2)  # For 1 L/s.
    capacity = 78 + drift(rng, rows, 2.0, 50)
    status, flow, level = np.zeros(rows, dtype=int), np.zeros(rows), np.full(rows, 3.0)
    rows_to_repair = 0
    for row in range(1, rows):
        flow[row] = status[row - 1] * (capacity[row] - 2.5 * level[row - 1])
        level[row] = np.clip(level[row - 1] + (flow[row] - drawn[row]) * metres_a_step, 0, _RIM)
        if relay_fails[row]:
            rows_to_repair = int(rng.integers(3, 7))
        elif rows_to_repair and level[row] > _ALARM_LEVEL:
            rows_to_repair -= 1
        stays_on = status[row - 1] and (level[row] <= _OFF_LEVEL or rows_to_repair)
        status[row] = bool(stays_on) or level[row] < _ON_LEVEL
    return status, flow, level


def pumped_network(seed: int = 0, rows: int = 6000) -> SimulatedPlant:
    """Leaks hide in the demand but break a balance; an overflow follows a pump that fails to stop.

    A leak seeps for two hours before it is labelled.
    """
    rng = generator(seed, rows)
    north, south = _demand(rng, rows, 18, 8), _demand(rng, rows, 14, 18)
    losses, leaking = leaks(rng, rows, 2, spacing=250, growth=8, duration=(16, 40))
    tower_leak, main_leak = _LEAK_FLOW * losses.T
    main = north + south + main_leak
    relay_fails = np.isin(np.arange(rows), scattered_starts(rng, rows, 300, 60))
    status, flow, level = _run_tower(rng, main + tower_leak, relay_fails)

    def measured(values: FloatArray, noise: float) -> FloatArray:
        return values + noise * rng.standard_normal(rows)

    columns = {
        "pump": status,
        "pump_flow": np.where(flow > 0, measured(flow, 0.4), 0),
        "main_flow": measured(main, 0.35),
        "north_flow": measured(north, 0.3),
        "south_flow": measured(south, 0.3),
        "tower_level": measured(level, 0.002),
        "pump_head": measured(np.where(flow > 0, 62 - 0.004 * flow**2, 0), 0.1),
        "leaking": leaking,
    }
    return SimulatedPlant(_SPEC, timed_table(columns, f"{_STEP_SECONDS}s"))
