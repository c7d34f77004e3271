"""Rules for a status: the flow that goes with it, and how long it usually stays on or off."""

from collections.abc import Iterator

import numpy as np

from kiteprior.compiler.stretches import runs
from kiteprior.data.series import BoolArray
from kiteprior.drafting.suggesting.history import NormalRows
from kiteprior.drafting.suggesting.proposals import Proposal, Section
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.spelling import plainest, quantity
from kiteprior.drafting.suggesting.terms import span
from kiteprior.drafting.suggesting.written import Written
from kiteprior.drafting.text import NamePool
from kiteprior.language.writing import counted

_FEWEST_ROWS = 10  # On, and off.
_FEWEST_SWITCHES = 4
_MOST_TIES = 2
_IDLE = 0.1  # Of the running value.
_MOST_EXCEPTIONS = 0.02
_PATIENCE = 3  # Times the longest that it has stayed on, or off.


class StatusRules:
    def __init__(self, readings: Readings, timeline: NormalRows, written: Written, names: NamePool) -> None:
        self._readings, self._timeline, self._written, self._names = readings, timeline, written, names
        self._sensors = [name for name in readings.moving if readings.variables[name].kind != "status"]

    def ties(self, status: str) -> Iterator[Proposal]:
        """For a sensor that reads about zero exactly while the status is off."""
        state = self._timeline.column(status)
        switches = int((np.abs(np.diff(state)) == 1).sum())
        for sensor, idle, running in self._tied(status)[:_MOST_TIES] if switches >= _FEWEST_SWITCHES else ():
            if self._written.rules_over([status, sensor]):
                continue
            unit = self._readings.variables[sensor].unit
            level = plainest(0.8 * idle + 0.2 * running, 0.4 * idle + 0.6 * running)
            values = self._timeline.column(sensor)
            for side, word, extreme in ((1, "on", running), (0, "off", idle)):
                name, limit = f"{sensor}_when_{word}", quantity(level, unit)
                claim = (
                    f"{sensor} > {limit} when {status}" if side else f"{sensor} < {limit} when not {status}"
                )
                wrong = values <= level if side else values >= level
                longest = _longest(wrong & (state == side))
                evidence = (
                    f"While {status} is {word}, {sensor} is seldom "
                    f"{'under' if side else 'over'} {quantity(extreme, unit, 3)} "
                    f"({switches:,} switches)."
                )
                if longest:
                    claim += f" for {span(self._readings.spec, 2 * longest + 1)}"
                    evidence += f" They disagreed for up to {counted(longest, 'row')} on end."
                yield self._rule(name, claim, evidence)

    def habits(self, status: str) -> Iterator[Proposal]:
        """All that can be said of a status by itself."""
        state, spec = self._timeline.column(status), self._readings.spec
        on, off = (np.diff(runs(state[~np.isnan(state)] == side))[:, 0] for side in (1, 0))
        for word, other, claim, own, others in (
            ("on", "off", f"not {status}", on, off),
            ("off", "on", status, off, on),
        ):
            if len(others) and not len(own):
                yield self._rule(f"{status}_stays_{other}", claim, f"It is {other} on every normal row.")
            # Of a status that seldom switches, only the exception has a usual length.
            elif len(others) and (len(own) > _FEWEST_SWITCHES or own.sum() <= others.sum()):
                evidence = f"It has been {word} for at most {span(spec, int(own.max()))} on end."
                lasting = f"{claim} for {span(spec, _PATIENCE * int(own.max()))}"
                yield self._rule(f"{status}_goes_{other}", lasting, evidence)

    def _tied(self, status: str) -> list[tuple[str, float, float]]:
        """With the most that it reads while off and the least while on, the cleanest first."""
        state, found = self._readings.declared(status), []
        for sensor in self._sensors:
            values = self._readings.declared(sensor)
            off, on = (values[(state == side) & ~np.isnan(values)] for side in (0, 1))
            if min(len(off), len(on)) < _FEWEST_ROWS or abs(np.median(off)) > _IDLE * np.median(on):
                continue
            idle, running = np.quantile(off, 1 - _MOST_EXCEPTIONS), np.quantile(on, _MOST_EXCEPTIONS)
            if running > max(2 * idle, _IDLE * np.median(on)):
                found.append((sensor, float(idle), float(running)))
        return sorted(found, key=lambda each: each[1] / each[2])

    def _rule(self, wanted: str, claim: str, evidence: str) -> Proposal:
        name = self._names.new(wanted)
        return Proposal(Section.SWITCHING, name, f"rule {name}: {claim}", evidence)


def _longest(flags: BoolArray) -> int:
    return int(np.diff(runs(flags)).max(initial=0))
