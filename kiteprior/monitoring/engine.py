"""Every column that a monitor writes. However a series is cut into blocks, each row gets the same values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.stretches import held
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.spec import Spec
from kiteprior.monitoring import wording as details
from kiteprior.monitoring.alarms import Breach
from kiteprior.monitoring.causes import SEPARATOR
from kiteprior.monitoring.clearing import latest
from kiteprior.monitoring.diagnosis import remarks as wording
from kiteprior.monitoring.diagnosis.ranking import Diagnosis
from kiteprior.monitoring.diagnosis.symptoms import DRIFT_ROWS, symptoms_of
from kiteprior.monitoring.drift import DriftWatch
from kiteprior.monitoring.health import health_columns
from kiteprior.monitoring.monitor import Monitor
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.sensors import MISSING, SensorWatch
from kiteprior.monitoring.trail import Trail


@dataclass
class Memory:
    """All that a lookout remembers of one series."""

    sensor_counts: FloatArray
    drift_sums: FloatArray
    evidence: FloatArray
    trail: Trail | None = None  # Without one, it is worked out from the observation's earlier rows.

    def arrays(self) -> dict[str, NDArray]:
        return {"sensor_counts": self.sensor_counts, "drift_sums": self.drift_sums, "evidence": self.evidence}


class Lookout:
    """Give it each row of a series once, in order."""

    def __init__(self, spec: Spec, monitor: Monitor) -> None:
        self._spec, self._monitor, self._panel = spec, monitor, monitor.panel(spec)
        laws, self._columns = self._panel.laws, self._panel.columns
        self.depth = max(monitor.memory, DRIFT_ROWS)  # The earlier rows that a row's columns depend on.
        # A rule that was always broken in training has limits that nothing can pass.
        self._deaf = np.array([not law.graded and min(monitor.limits[law.name]) >= 1 for law in laws], bool)
        self._sensors = SensorWatch(spec.variables, monitor.habits_of(spec))
        drifts = {place: drift for place, law in enumerate(laws) if (drift := monitor.usual_of(law).drift)}
        self._drifting = np.array(list(drifts), dtype=np.int64)  # Places among the priors.
        self._drift = DriftWatch(list(drifts.values()))
        self._diagnosis = Diagnosis(spec, monitor)
        self._memory = self.memory({})

    def memory(self, saved: Mapping[str, NDArray]) -> Memory:
        """From its `arrays`. A new series has none."""
        return Memory(
            saved.get("sensor_counts", self._sensors.fresh),
            saved.get("drift_sums", self._drift.fresh),
            saved.get("evidence", self._diagnosis.fresh),
        )

    def judge(
        self, observation: Observation, risk: NDArray | None, rows: slice, *, trends: bool = False
    ) -> dict[str, NDArray]:
        """The columns of the next `rows` of one series. `risk` is p(t, K), by observed row and event."""
        numbers = np.arange(*rows.indices(len(observation.series)))
        return self.judge_each([self._memory], observation, risk, numbers[None], trends=trends)

    def judge_each(
        self,
        memories: Sequence[Memory],
        observation: Observation,
        risk: NDArray | None,
        next_rows: IntArray,
        *,
        trends: bool = False,
        names: bool = False,
    ) -> dict[str, NDArray]:
        """The columns of `next_rows`, which are series × rows of a stack, series after series.

        `names` adds the priors that are `broken` and the laws that have `drifts`, strongest first.
        """
        spec, monitor, panel, count = self._spec, self._monitor, self._panel, next_rows.shape[1]
        rows, trail = next_rows.ravel(), self._trail(memories, observation, risk, next_rows)
        new = np.arange(trail.signed.shape[1]).reshape(len(memories), -1)[:, self.depth :].ravel()
        breaches = panel.breaches(trail, monitor.hold, clears=not monitor.is_first_format)
        priors = [breach.prior for breach in breaches]
        weights = np.array([breach.weight[new] for breach in breaches], np.int32).reshape(-1, len(rows)).T
        likely = held(trail.likely.T, monitor.forecast_hold)[new]
        broken, drifting = np.zeros((2, len(rows), len(panel.priors)), dtype=bool)
        for prior, weight in zip(priors, weights.T, strict=True):
            broken[:, panel.places[prior.name]] |= weight > 0
        alarmed = broken[:, : len(panel.laws)]

        faults, frozen = self._faults(memories, observation.series.values[next_rows.T])
        present = ~np.isnan(observation.tensors.residuals[rows][:, self._columns])
        trusted = present & ~frozen[:, None] & ((faults > MISSING) @ panel.reads == 0) & ~self._deaf
        excused = self._excused(observation, rows, trail, new)
        # A law that holds proves nothing if it reads a faulty sensor. One that is broken has been heard.
        checked = (trusted & ~excused) | (alarmed & present)
        drift, signs = self._drift_levels(memories, observation, next_rows, trusted & ~alarmed)
        drifting[:, self._drifting] = drift > 1

        detail = self._details(observation, next_rows, breaches, new, weights, drift, signs)
        suspects = np.full(len(rows), "", dtype=object)
        symptoms = symptoms_of(observation, rows, trail, new, broken, drifting, faults > MISSING)
        evidence = [memory.evidence for memory in memories]
        verdicts, evidence = self._diagnosis.judge(observation.state, symptoms, count, evidence)
        for memory, own in zip(memories, evidence, strict=True):
            memory.evidence = own
        noticed = np.zeros((len(rows), len(spec.constraints)), dtype=bool)
        noticed[:, self._columns] = excused | alarmed
        for at, named, remarks in chain(
            wording.explained(observation, rows, symptoms, verdicts) if symptoms else (),
            wording.common_causes(observation, rows, noticed),
        ):
            suspects[at] = suspects[at] or SEPARATOR.join(named)
            detail[at] = SEPARATOR.join(filter(None, [detail[at], *remarks]))
        columns = {
            **monitor.alarm_columns(spec, priors, weights, likely),
            **health_columns(spec.variables, faults, frozen, ~trail.idle[:, new].T, checked),
            "drifting": np.asarray(drifting.any(axis=1), dtype=np.int8),
            "detail": detail,
            "suspects": suspects,
            **(details.trend_columns(observation, rows) if trends else {}),
        }
        if names:
            columns["broken"] = _strongest_first([prior.name for prior in priors], weights, 0)
            columns["drifts"] = _strongest_first([panel.laws[at].name for at in self._drifting], drift, 1)
        return columns

    def _trail(
        self, memories: Sequence[Memory], observation: Observation, risk: NDArray | None, next_rows: IntArray
    ) -> Trail:
        """For each series, `depth` earlier rows and then the new ones."""
        likely = self._monitor.over_threshold(self._spec, risk, len(observation.series))
        tables = observation.excused, observation.tensors.scaled_residuals, observation.applies, likely
        trail_of, ages = partial(self._panel.trail, *tables), observation.ages
        earlier = [
            memory.trail
            or trail_of(np.arange(first - min(ages[first], self.depth), first), ages).padded(self.depth)
            for memory, first in zip(memories, next_rows[:, 0].tolist(), strict=True)
        ]
        trail, kept = trail_of(next_rows.ravel(), ages).continuing(earlier)
        for memory, own in zip(memories, kept, strict=True):
            memory.trail = own
        return trail

    def _faults(self, memories: Sequence[Memory], values: FloatArray) -> tuple[IntArray, BoolArray]:
        counts = np.array([memory.sensor_counts for memory in memories]).swapaxes(0, 1)
        faults, frozen, counts = self._sensors.judge(values, counts)
        for memory, own in zip(memories, counts.swapaxes(0, 1), strict=True):
            memory.sensor_counts = own.copy()
        return _by_series(faults), _by_series(frozen)

    def _excused(self, observation: Observation, rows: IntArray, trail: Trail, new: IntArray) -> BoolArray:
        """Rows × laws: it passes only for being extrapolated, or for being reported elsewhere."""
        reasons = np.zeros((len(rows), len(self._spec.constraints)), dtype=bool)
        for column, outside in observation.extrapolations.items():
            reasons[:, column] = outside.farthest[rows] >= 0
        for column, cause in observation.common_causes.items():
            reasons[:, column] |= cause.deferred[rows]
        reasons = reasons[:, self._columns]
        excused, places = np.zeros_like(reasons), np.flatnonzero(reasons.any(axis=0))
        for place, _, times_over in self._panel.excesses(trail, trail.unexcused, places):
            excused[:, place] = reasons[:, place] & (times_over[new] > 1)
        return excused

    def _drift_levels(
        self, memories: Sequence[Memory], observation: Observation, next_rows: IntArray, usable: BoolArray
    ) -> tuple[FloatArray, IntArray]:
        """A sudden fault has its own alarm, and must not leave a drift behind it."""
        rows, columns = next_rows.T, self._columns[self._drifting]
        residuals = observation.tensors.scaled_residuals[rows].astype(np.float64)
        for column, cause in observation.common_causes.items():
            residuals[cause.deferred[rows], column] = np.nan
        allowances = np.zeros_like(residuals)
        for column, outside in observation.extrapolations.items():
            allowances[..., column] = outside.allowance[rows]
        usable = usable[:, self._drifting].reshape(*next_rows.shape, len(columns)).swapaxes(0, 1)
        levels, signs, sums = self._drift.judge(
            np.where(usable, residuals[..., columns], np.nan),
            allowances[..., columns],
            np.array([memory.drift_sums for memory in memories]),
        )
        for memory, own in zip(memories, sums, strict=True):
            memory.drift_sums = own.copy()
        return _by_series(levels), _by_series(signs)

    def _details(
        self,
        observation: Observation,
        next_rows: IntArray,
        breaches: Sequence[Breach],
        new: IntArray,
        weights: NDArray,
        drift: FloatArray,
        signs: IntArray,
    ) -> NDArray:
        """A broken law comes before a drifting one. `new` has the rows' places in the breaches."""
        texts: dict[int, str] = {}
        rows, rows_since = next_rows.ravel(), [new - latest(breach.broken)[new] for breach in breaches]
        for at in np.flatnonzero(weights.any(axis=1)).tolist():
            leader = int(weights[at].argmax())
            ago = int(rows_since[leader][at])
            texts[at] = details.broken_detail(observation, breaches[leader].prior, int(rows[at]) - ago, ago)
        for at in np.flatnonzero((drift > 1).any(axis=1)).tolist():
            if at not in texts:
                leader = int(drift[at].argmax())
                law = self._panel.laws[self._drifting[leader]]
                texts[at] = details.drifting_detail(observation, law.column, int(rows[at]), signs[at, leader])
        for at, note in details.extrapolation_notes(observation, rows).items():
            texts[at] = f"{texts[at]}{SEPARATOR}{note}" if at in texts else note
        column = np.repeat(np.array(details.stranger_notes(observation), dtype=object), next_rows.shape[1])
        for at, text in texts.items():
            column[at] = SEPARATOR.join(filter(None, [text, column[at]]))
        return column


def _by_series(table: NDArray) -> NDArray:
    """From rows × series × …, to the rows of one series after another's."""
    return table.swapaxes(0, 1).reshape(table.shape[0] * table.shape[1], *table.shape[2:])


def _strongest_first(names: Sequence[str], strengths: NDArray, least: float) -> NDArray:
    """For each row, a tuple of the names whose strength is above `least`."""
    column = np.empty(len(strengths), dtype=object)
    column.fill(())
    for row in np.flatnonzero((strengths > least).any(axis=1)).tolist():
        order = np.argsort(-strengths[row], kind="stable")[: (strengths[row] > least).sum()]
        column[row] = tuple(dict.fromkeys(names[at] for at in order.tolist()))
    return column
