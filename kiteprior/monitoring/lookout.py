"""Every column that a monitor writes. However a series is cut into blocks, each row gets the same values."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.spec import Spec, Variable
from kiteprior.monitoring import details
from kiteprior.monitoring.causes import SEPARATOR
from kiteprior.monitoring.clearing import latest
from kiteprior.monitoring.diagnosis import wording
from kiteprior.monitoring.diagnosis.ranking import Diagnosis, Symptoms
from kiteprior.monitoring.drift import DriftWatch
from kiteprior.monitoring.evidence import Watched, excess
from kiteprior.monitoring.health import health_columns
from kiteprior.monitoring.monitor import Breach, Monitor
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.sensors import MISSING, SensorWatch

_DRIFT_ROWS = 27
_DRIFT_GAIN = 3.0  # Less than the root of those rows, since residuals wander.


class Lookout:
    """Follows one series. Give it each row once, in order."""

    def __init__(self, spec: Spec, monitor: Monitor, saved: Mapping[str, NDArray] | None = None) -> None:
        self._spec, self._monitor, saved = spec, monitor, saved or {}
        self._priors = monitor.watched(spec)
        self._laws = [prior for prior in self._priors if not isinstance(prior.subject, Variable)]
        self._columns = [law.column for law in self._laws]
        self._reads = np.zeros((len(spec.variables), len(self._laws)), np.float32)
        for index, law in enumerate(self._laws):
            self._reads[law.sensor_columns, index] = 1
        # A rule that was always broken in training has limits that nothing can pass.
        self._deaf = np.array(
            [not law.graded and min(monitor.limits[law.name]) >= 1 for law in self._laws], bool
        )
        self._sensors = SensorWatch(spec.variables, monitor.habits_of(spec), saved.get("sensor_counts"))
        drifts = {
            law.column: usual.drift
            for law in self._laws
            if (usual := monitor.usual.get(law.name)) and usual.drift
        }
        self._drifting = list(drifts)
        self._drift = DriftWatch(list(drifts.values()), saved.get("drift_sums"))
        self._diagnosis = Diagnosis(spec, monitor, self._priors, saved.get("evidence"))

    def arrays(self) -> dict[str, NDArray]:
        """All that it remembers, beside the monitor's `memory` rows."""
        return {
            "sensor_counts": self._sensors.counts,
            "drift_sums": self._drift.sums,
            "evidence": self._diagnosis.evidence,
        }

    def judge(
        self, observation: Observation, risk: NDArray | None, rows: slice, *, trends: bool = False
    ) -> dict[str, NDArray]:
        """The columns of the next `rows`. `risk` covers the observation: rows × events of p(t, K)."""
        monitor, (start, stop, _) = self._monitor, rows.indices(len(observation.series))
        rows, recalled = slice(start, stop), slice(max(0, start - monitor.memory), stop)
        new = slice(start - recalled.start, None)
        breaches = monitor.breaches(
            self._spec, observation.excused.rows(recalled), observation.applies[recalled]
        )
        alarms = monitor.alarm_columns(
            self._spec, breaches, None if risk is None else risk[recalled], stop - recalled.start
        )
        alarmed = np.zeros((stop - start, len(self._spec.constraints)), dtype=bool)
        for breach in breaches:
            if not isinstance(breach.prior.subject, Variable):
                alarmed[:, breach.prior.column] = breach.weight[new] > 0

        faults, frozen = self._sensors.judge(observation.series.values[rows])
        trusted = self._trusted(observation, rows, faults, frozen)
        # A law that holds proves nothing if it reads a faulty sensor. One that is broken has been heard.
        heard = alarmed & ~np.isnan(observation.tensors.residuals[rows])
        checked = ((trusted & ~self._excused(observation, recalled)[new]) | heard)[:, self._columns]
        applies = observation.applies[rows][:, self._columns]
        drift, signs = self._drift_levels(observation, rows, trusted & ~alarmed)
        detail = self._details(observation, rows, recalled.start, breaches, drift, signs)
        suspects = np.full(stop - start, "", dtype=object)
        symptoms = self._symptoms(observation.excused.rows(recalled), new, breaches, drift > 1, faults)
        verdicts = self._diagnosis.judge(observation.state, symptoms, stop - start)
        for at, residuals, gain in zip(
            symptoms.rows.tolist(), symptoms.residuals, symptoms.gains, strict=True
        ):
            if verdict := verdicts.get(at):
                suspects[at] = wording.names(verdict)
                remarks = wording.remarks(observation, verdict, start + at, residuals, gain)
                detail[at] = SEPARATOR.join([detail[at], *remarks])
        return {
            **{name: column[new] for name, column in alarms.items()},
            **health_columns(self._spec.variables, faults, frozen, applies, checked),
            "drifting": np.asarray((drift > 1).any(axis=1), dtype=np.int8),
            "detail": detail,
            "suspects": suspects,
            **(details.trend_columns(observation, rows) if trends else {}),
        }

    def _symptoms(
        self,
        tensors: SeriesTensors,
        new: slice,
        breaches: Sequence[Breach],
        drifting: BoolArray,
        faults: IntArray,
    ) -> Symptoms:
        """A drift is too small to show in one row, so the latest rows are taken together."""
        places = {prior.name: place for place, prior in enumerate(self._priors)}
        flagged = np.zeros((len(faults), len(places)), dtype=bool)
        for breach in breaches:
            flagged[:, places[breach.prior.name]] |= breach.weight[new] > 0
        calm = ~np.asarray(flagged.any(axis=1))
        flagged[:, [places[self._spec.constraints[column].name] for column in self._drifting]] |= (
            drifting & calm[:, None]
        )
        if not len(rows := np.flatnonzero(flagged.any(axis=1))):
            return Symptoms(rows, np.empty((0, 0)), flagged[rows], faults[rows] > MISSING, np.empty(0))
        recalled = self._monitor.joint_residuals(self._priors, tensors)
        residuals = recalled[new][rows]
        for at in np.flatnonzero(calm[rows]).tolist():
            stop = new.start + rows[at] + 1
            recent = recalled[max(stop - _DRIFT_ROWS, 0) : stop]
            counts = (~np.isnan(recent)).sum(axis=0)
            residuals[at] = np.nansum(recent, axis=0) / np.where(counts, counts, np.nan)
        return Symptoms(
            rows, residuals, flagged[rows], faults[rows] > MISSING, np.where(calm[rows], _DRIFT_GAIN, 1.0)
        )

    def _trusted(
        self, observation: Observation, rows: slice, faults: IntArray, frozen: BoolArray
    ) -> BoolArray:
        """Rows × constraints: it has a residual, and reads no stuck or impossible sensor."""
        trusted = ~np.isnan(observation.tensors.residuals[rows]) & ~frozen[:, None]
        trusted[:, self._columns] &= ((faults > MISSING) @ self._reads == 0) & ~self._deaf
        return trusted

    def _excused(self, observation: Observation, rows: slice) -> BoolArray:
        """Rows × constraints: it passes only for being extrapolated, so nobody can say if it holds."""
        sizes = np.abs(observation.tensors.scaled_residuals[rows], dtype=np.float64)
        excused = np.zeros(sizes.shape, dtype=bool)
        for column, outside in observation.extrapolations.items():
            name = self._spec.constraints[column].name
            limits, calm = self._monitor.limits[name], self._monitor.usual[name].calm
            lasting = Watched(observation.equation(column), column, self._spec).lasting(sizes[:, column])
            over = excess(lasting / observation.widening(column)[rows], limits, calm) > 1
            excused[:, column] = (outside.farthest[rows] >= 0) & over
        return excused

    def _drift_levels(
        self, observation: Observation, rows: slice, usable: BoolArray
    ) -> tuple[FloatArray, IntArray]:
        """A sudden fault has its own alarm, and must not leave a drift behind it."""
        residuals = np.where(usable, observation.tensors.scaled_residuals[rows], np.nan).astype(np.float64)
        allowances = np.zeros_like(residuals)
        for column, outside in observation.extrapolations.items():
            allowances[:, column] = outside.allowance[rows]
        return self._drift.judge(residuals[:, self._drifting], allowances[:, self._drifting])

    def _details(
        self,
        observation: Observation,
        rows: slice,
        first: int,
        breaches: Sequence[Breach],
        drift: FloatArray,
        signs: IntArray,
    ) -> NDArray:
        """`breaches` begin at row `first` of the series. A broken law comes before a drifting one."""
        texts: dict[int, str] = {}
        if breaches:
            weights = np.array([breach.weight[rows.start - first :] for breach in breaches])
            last_broken = [latest(breach.broken) + first for breach in breaches]
            for row in (np.flatnonzero(weights.any(axis=0)) + rows.start).tolist():
                leader = int(weights[:, row - rows.start].argmax())
                then = int(last_broken[leader][row - first])
                texts[row] = details.broken_detail(observation, breaches[leader].prior, then, row - then)
        for at in np.flatnonzero((drift > 1).any(axis=1)).tolist():
            if (row := rows.start + at) not in texts:
                leader = int(drift[at].argmax())
                texts[row] = details.drifting_detail(
                    observation, self._drifting[leader], row, signs[at, leader]
                )
        for row, note in details.extrapolation_notes(observation, rows).items():
            texts[row] = f"{texts[row]}{SEPARATOR}{note}" if row in texts else note
        stranger = details.stranger_note(observation)
        texts = {row: SEPARATOR.join(filter(None, [text, stranger])) for row, text in texts.items()}
        column = np.full(rows.stop - rows.start, stranger, dtype=object)
        column[np.array(list(texts), dtype=int) - rows.start] = list(texts.values())
        return column
