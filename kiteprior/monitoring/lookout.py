"""Every column that a monitor writes. However a series is cut into blocks, each row gets the same values."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.spec import Spec, Variable
from kiteprior.monitoring import details
from kiteprior.monitoring.causes import SEPARATOR
from kiteprior.monitoring.clearing import latest
from kiteprior.monitoring.diagnosis import wording
from kiteprior.monitoring.diagnosis.ranking import Diagnosis
from kiteprior.monitoring.diagnosis.symptoms import symptoms_of
from kiteprior.monitoring.drift import DriftWatch
from kiteprior.monitoring.evidence import Watched, excess
from kiteprior.monitoring.health import health_columns
from kiteprior.monitoring.monitor import Breach, Monitor
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.sensors import MISSING, SensorWatch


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
        self,
        observation: Observation,
        risk: NDArray | None,
        rows: slice,
        *,
        trends: bool = False,
        names: bool = False,
    ) -> dict[str, NDArray]:
        """The columns of the next `rows`. `risk` covers the observation: rows × events of p(t, K).

        `names` adds the priors that are `broken` and the laws that have `drifts`, strongest first.
        """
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
        excused = self._excused(observation, recalled)[new]
        checked = ((trusted & ~excused) | heard)[:, self._columns]
        applies = observation.applies[rows][:, self._columns]
        drift, signs = self._drift_levels(observation, rows, trusted & ~alarmed)
        detail = self._details(observation, rows, recalled.start, breaches, drift, signs)
        suspects = np.full(stop - start, "", dtype=object)
        findings = chain(
            self._diagnosed(observation, start, breaches, drift > 1, faults > MISSING),
            wording.common_causes(observation, start, excused | alarmed),
        )
        for at, named, remarks in findings:
            suspects[at] = suspects[at] or SEPARATOR.join(named)
            detail[at] = SEPARATOR.join(filter(None, [detail[at], *remarks]))
        return {
            **{name: column[new] for name, column in alarms.items()},
            **health_columns(self._spec.variables, faults, frozen, applies, checked),
            "drifting": np.asarray((drift > 1).any(axis=1), dtype=np.int8),
            "detail": detail,
            "suspects": suspects,
            **(details.trend_columns(observation, rows) if trends else {}),
            **(self._named(breaches, new, drift) if names else {}),
        }

    def _named(self, breaches: Sequence[Breach], new: slice, drift: FloatArray) -> dict[str, NDArray]:
        weights = np.reshape([breach.weight[new] for breach in breaches], (len(breaches), len(drift))).T
        drifting = [self._spec.constraints[column].name for column in self._drifting]
        return {
            "broken": _strongest_first([breach.prior.name for breach in breaches], weights, 0),
            "drifts": _strongest_first(drifting, drift, 1),
        }

    def _diagnosed(
        self,
        observation: Observation,
        start: int,
        breaches: Sequence[Breach],
        drifts: BoolArray,
        faulty: BoolArray,
    ) -> Iterable[tuple[int, list[str], list[str]]]:
        places = {prior.name: place for place, prior in enumerate(self._priors)}
        broken, drifting = np.zeros((2, len(faulty), len(places)), dtype=bool)
        for breach in breaches:
            broken[:, places[breach.prior.name]] |= breach.weight[len(breach.weight) - len(faulty) :] > 0
        drifting[:, [places[self._spec.constraints[column].name] for column in self._drifting]] = drifts
        symptoms = symptoms_of(observation, self._priors, start, broken, drifting, faulty)
        verdicts = self._diagnosis.judge(observation.state, symptoms, len(faulty))
        return wording.explained(observation, start, symptoms, verdicts) if symptoms else ()

    def _trusted(
        self, observation: Observation, rows: slice, faults: IntArray, frozen: BoolArray
    ) -> BoolArray:
        """Rows × constraints: it has a residual, and reads no stuck or impossible sensor."""
        trusted = ~np.isnan(observation.tensors.residuals[rows]) & ~frozen[:, None]
        trusted[:, self._columns] &= ((faults > MISSING) @ self._reads == 0) & ~self._deaf
        return trusted

    def _excused(self, observation: Observation, rows: slice) -> BoolArray:
        """Rows × constraints: it passes only for being extrapolated, or for being reported elsewhere."""
        sizes = np.abs(observation.tensors.scaled_residuals[rows], dtype=np.float64)
        excused = np.zeros(sizes.shape, dtype=bool)
        reasons = [(column, each.farthest >= 0) for column, each in observation.extrapolations.items()]
        reasons += [(column, each.deferred) for column, each in observation.common_causes.items()]
        for column, reason in reasons:
            name = self._spec.constraints[column].name
            limits, calm = self._monitor.limits[name], self._monitor.usual[name].calm
            lasting = Watched(observation.equation(column), column, self._spec).lasting(sizes[:, column])
            over = excess(lasting / observation.widening(column)[rows], limits, calm) > 1
            excused[:, column] |= reason[rows] & over
        return excused

    def _drift_levels(
        self, observation: Observation, rows: slice, usable: BoolArray
    ) -> tuple[FloatArray, IntArray]:
        """A sudden fault has its own alarm, and must not leave a drift behind it."""
        residuals = np.where(usable, observation.tensors.scaled_residuals[rows], np.nan).astype(np.float64)
        for column, cause in observation.common_causes.items():
            residuals[cause.deferred[rows], column] = np.nan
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


def _strongest_first(names: Sequence[str], strengths: NDArray, least: float) -> NDArray:
    """For each row, a tuple of the names whose strength is above `least`."""
    column = np.empty(len(strengths), dtype=object)
    column.fill(())
    for row in np.flatnonzero((strengths > least).any(axis=1)).tolist():
        order = np.argsort(-strengths[row], kind="stable")[: (strengths[row] > least).sum()]
        column[row] = tuple(dict.fromkeys(names[at] for at in order.tolist()))
    return column
