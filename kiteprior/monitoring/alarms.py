"""The limits of all watched priors as tables, and which of them the rows of a trail pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.stretches import trailing_total
from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.impossible import is_outside
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.spec import Spec, Variable
from kiteprior.monitoring.clearing import latest, standing
from kiteprior.monitoring.joint import Joint
from kiteprior.monitoring.priors import Watched, excess
from kiteprior.monitoring.thresholds.tails import Usual
from kiteprior.monitoring.trail import Trail

_PRIORITY_WEIGHT = 1 << 16  # More than any evidence.
_BLOCK_CELLS = 1 << 14  # They stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class Breach:
    """A prior that is over a limit on some of the rows being judged."""

    prior: Watched
    broken: BoolArray
    weight: IntArray  # The evidence that stands against it on each row; zero once its alarm has cleared.


class Panel:
    """A prior is known by its place in `priors`, where the laws come before the ranges."""

    def __init__(
        self,
        spec: Spec,
        priors: Sequence[Watched],
        limits: Sequence[Sequence[float]],
        usuals: Sequence[Usual],
        joint: Joint,
    ) -> None:
        self._spec, self.priors, self.joint = spec, priors, joint
        self.places = {prior.name: place for place, prior in enumerate(priors)}
        self.laws = [prior for prior in priors if not isinstance(prior.subject, Variable)]
        self.columns = np.array([law.column for law in self.laws], dtype=np.int64)
        self.reads = np.zeros((len(spec.variables), len(self.laws)), np.float32)
        for place, law in enumerate(self.laws):
            self.reads[law.sensor_columns, place] = 1
        self._ranged = np.array([prior.column for prior in priors[len(self.laws) :]], dtype=np.int64)
        self._ranges = np.reshape([spec.variables[column].range for column in self._ranged], (-1, 2)).T
        self._limits = np.full((max(map(len, limits), default=1), len(priors)), np.inf)
        for place, own in enumerate(limits):
            self._limits[: len(own), place] = own
        self._calm = np.array([usual.calm for usual in usuals])[:, None]
        self._widening = np.array([usual.switching for usual in usuals])[:, None]
        self._lasting = {place for place, prior in enumerate(priors) if prior.lasts > 1}
        self._joint_places = np.array([self.places[name] for name in joint.laws], dtype=np.int64)

    def trail(
        self,
        tensors: SeriesTensors,
        unexcused: Float32Array,
        applies: BoolArray,
        likely: BoolArray,
        rows: IntArray,
        ages: IntArray,
    ) -> Trail:
        """Of `rows` of these tables. `ages` counts the rows of its own series that come before each.

        It goes block by block, since whole copies of a long series would fill the memory.
        """
        signed = np.empty((len(self.priors), len(rows)), dtype=np.float32)
        switching = np.zeros((len(self.laws), len(rows)), dtype=bool)
        size = max(_BLOCK_CELLS // (len(self.reads) + 1), 1)
        for part in (slice(first, first + size) for first in range(0, len(rows), size)):
            own, values = rows[part], tensors.values[rows[part]]
            readings = values[:, self._ranged]
            outside = np.where(np.isnan(readings), np.nan, is_outside(readings, *self._ranges))
            signed[:, part] = np.vstack([tensors.scaled_residuals[own].T[self.columns], outside.T])
            if (self._widening != 1).any():
                switched = (values == 0) != (tensors.values[own - 1] == 0)
                switching[:, part] = (self.reads.T @ switched.T > 0) | (ages[own] == 0)
        idle = ~applies[rows].T[self.columns]
        return Trail(signed, unexcused[rows].T[self.columns], switching, idle, likely[rows].T)

    def breaches(self, trail: Trail, hold: int, *, clears: bool) -> list[Breach]:
        """A law that has ceased to apply is calm; one that is unchecked is not.

        Unless it `clears`, an alarm stands for the whole `hold`.
        """
        found, evidence = [], []
        largest = np.fmax.reduce(np.abs(trail.signed), axis=1, initial=0)
        suspect = np.flatnonzero(largest > self._limits.min(axis=0))
        for place, departure, times_over in self.excesses(trail, trail.signed, suspect):
            broken, calm = times_over > 1, departure <= self._calm[place]
            weight = trailing_total(broken * _weight(times_over), hold + 1)
            found.append(Breach(self.priors[place], broken, weight))
            evidence.append((broken, calm | trail.idle[place] if place < len(self.laws) else calm))
        if not clears:
            return found
        leaders = self._joint_evidence(trail, evidence)
        alarms = standing(evidence, hold)
        found = [
            replace(breach, weight=(breach.weight + _PRIORITY_WEIGHT * breach.prior.rank) * stands)
            for breach, stands in zip(found, alarms, strict=False)
        ]
        if leaders is None:
            return found
        # A law that is over its own limit is the plainer news.
        broken, stands = evidence[-1][0], alarms[-1] & ~np.any(alarms[:-1], axis=0)
        leading = leaders[latest(broken)]
        return found + [
            Breach(
                Watched(self._spec.constraints[column], column, self._spec, jointly=True),
                broken & (leaders == column),
                (stands & (leading == column)).astype(np.int64),
            )
            for column in np.unique(leading[stands]).tolist()
        ]

    def excesses(
        self, trail: Trail, signed: Float32Array, places: IntArray
    ) -> Iterator[tuple[int, FloatArray, FloatArray]]:
        """For those of `places` that pass a limit: the departure, and how many times over its limit it is."""
        size = max(_BLOCK_CELLS // max(signed.shape[1], 1), 1)
        for some in (places[first : first + size] for first in range(0, len(places), size)):
            departures = np.abs(signed[some], dtype=np.float64)
            for at, place in enumerate(some.tolist()):
                if place in self._lasting:
                    departures[at] = self.priors[place].lasting(departures[at])
            self._narrow(departures, trail, some)
            times_over = excess(departures, self._limits[:, some], self._calm[some])
            for at in np.flatnonzero((times_over > 1).any(axis=1)).tolist():
                yield int(some[at]), departures[at], times_over[at]

    def joint_residuals(self, trail: Trail) -> FloatArray:
        """Rows × the joint laws."""
        signed = trail.signed[self._joint_places].astype(np.float64)
        self._narrow(signed, trail, self._joint_places)
        return signed.T - self.joint.centres

    def _narrow(self, table: FloatArray, trail: Trail, places: IntArray) -> None:
        """Shrinks it where the limits are wider."""
        if len(at := np.flatnonzero(self._widening[places] != 1)):
            table[at] /= np.where(trail.switching[places[at]], self._widening[places[at]], 1.0)

    def _joint_evidence(self, trail: Trail, evidence: list[tuple[BoolArray, BoolArray]]) -> IntArray | None:
        """If the joint limit is passed, adds that to `evidence` and gives each row's leading column."""
        joint, places = self.joint, self._joint_places
        if not joint.limits:
            return None
        residuals, instant = (
            self.joint_residuals(trail),
            [place not in self._lasting for place in places.tolist()],
        )
        departure, leaders = joint.departure(
            residuals if all(instant) else np.where(instant, residuals, np.nan)
        )
        if not (broken := excess(departure, joint.limits, joint.calm) > 1).any():
            return None
        evidence.append(
            (broken, (departure <= joint.calm) | ((~trail.idle[places[instant]]).sum(axis=0) < 2))
        )
        return self.columns[places][leaders]


def _weight(times_over: NDArray) -> IntArray:
    """Evidence grows with the logarithm of the excess. Whole numbers add up the same in any order."""
    return (16 * np.log2(2 * times_over.clip(1, 1024))).astype(np.int64)
