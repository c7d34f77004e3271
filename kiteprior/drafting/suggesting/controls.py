"""The levels of a sensor at which a status switches on and off."""

from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.stretches import runs
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.drafting.suggesting.history import NormalRows
from kiteprior.drafting.suggesting.proposals import Proposal, Section
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.spelling import plainest, quantity, rounded_up, unit_of_departures
from kiteprior.drafting.suggesting.tolerances import Tolerances

_FEWEST_SWITCHES = 6  # Each way.
_APPROACHED = 0.8  # The share of switches before which the sensor must have been moving towards the level.
_SHARP = 0.1  # Of the band between the levels.
_MOST_ROWS_PAST = 0.1


@dataclass(frozen=True, eq=False)
class _Switches:
    """Those of one direction."""

    rows: IntArray  # The last before each switch.
    halfway: IntArray  # Through the spell that each ends.
    waiting: BoolArray  # Where the status has yet to switch this way.

    @classmethod
    def of(cls, state: FloatArray, before: int) -> "_Switches":
        first, stop = runs(state == before).T
        # The last row is always blank, so each spell has a row after it.
        ended = (state[stop] == 1 - before) & (stop - first > 1)
        return cls(stop[ended] - 1, (first + stop - 1)[ended] // 2, state == before)


@dataclass(frozen=True)
class _Level:
    """Seen so that the sensor falls to it."""

    value: float
    doubt: float  # How far off it may be, since the sensor is read only once a step.
    scatter: float  # Of the readings at which it switched.
    step: float  # What the sensor moves in one row on its way there.
    overshoot: float  # The furthest that the sensor went past it with no switch.


def find_control(
    readings: Readings, timeline: NormalRows, tolerances: Tolerances, status: str
) -> Proposal | None:
    state = timeline.column(status)
    starts, stops = _Switches.of(state, 0), _Switches.of(state, 1)
    if min(len(starts.rows), len(stops.rows)) < _FEWEST_SWITCHES:
        return None
    found = []
    for sensor in filter(tolerances.is_continuous, readings.moving):
        values = timeline.column(sensor)
        for sign in (1, -1):
            on = _level(values, sign, starts)
            off = on and _level(values, -sign, stops)
            if on and off and (band := -off.value - on.value) > 2 * tolerances.count_of(sensor):
                is_sharp = all(each.scatter <= max(_SHARP * band, 1.5 * each.step) for each in (on, off))
                if is_sharp and on.scatter + off.scatter < band:
                    found.append(((on.scatter + off.scatter) / band, sensor, sign, on, off, band))
    if not found:
        return None

    _, sensor, sign, on, off, band = min(found, key=lambda each: each[0])
    unit, count = readings.variables[sensor].unit, tolerances.count_of(sensor)
    levels = [
        plainest(each.value - each.doubt - count, each.value + each.doubt + count) for each in (on, off)
    ]
    slack = max(
        count + each.doubt + max(each.overshoot + level - each.value, 0)
        for each, level in zip((on, off), levels, strict=True)
    )
    near, far = ("below", "above")[::sign]
    statement = (
        f"control {status} by {sensor} on {near} {quantity(sign * levels[0], unit)}"
        f" off {far} {quantity(-sign * levels[1], unit)}"
    )
    evidence = f"It switched {len(starts.rows) + len(stops.rows):,} times, as {sensor} met these levels."
    if max(on.overshoot, off.overshoot) > _SHARP * band:
        evidence += " `within` is wide, because at times it failed to. If those were faults, label them."
    within = rounded_up(1.5 * slack)
    return Proposal(
        Section.SWITCHING,
        f"control_{status}",
        statement,
        evidence,
        within,
        unit_of_departures(unit),
    )


def _level(values: FloatArray, sign: int, switches: _Switches) -> _Level | None:
    """With a `sign` of -1, for a level that the sensor rises to."""
    around = sign * values[np.array([switches.halfway, switches.rows - 1, switches.rows, switches.rows + 1])]
    halfway, before, last, after = around[:, ~np.isnan(around).any(axis=0)]
    # A sensor that the status drives, such as the pump's own flow, is steady until the switch and then jumps.
    if len(last) < _FEWEST_SWITCHES or np.mean(halfway > last) < _APPROACHED:
        return None
    step = float(np.quantile(np.abs(last - before), 0.9))
    low, high = np.quantile(last, [0.25, 0.75])
    usual = np.sort(last[last >= low - 1.5 * (high - low)])
    waited = sign * values[switches.waiting & ~np.isnan(values)]
    if np.median(after - last) > 3 * step or np.mean(waited < usual[0]) > _MOST_ROWS_PAST:
        return None
    doubt = max(6 * float(high - low) / len(usual), step / 20)
    return _Level(float(usual[0]), doubt, float(high - usual[0]), step, float(usual[0] - waited.min()))
