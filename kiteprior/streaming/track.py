"""One series, followed a grid row at a time in constant memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.screening import blanked, void_cells
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.compiler.transform import lookback
from kiteprior.data.clock import times
from kiteprior.data.fleets import as_peer, in_fleet, reads_peers
from kiteprior.data.series import Fleet, FloatArray, Series
from kiteprior.language.expressions import Operation
from kiteprior.language.functions import carried_calls
from kiteprior.language.spec import Spec
from kiteprior.monitoring.lookout import Lookout
from kiteprior.runs.run import Run
from kiteprior.streaming.blocks import blank_rows, with_rows
from kiteprior.streaming.carrier import Carrier
from kiteprior.streaming.schedule import Schedule

_PEER_ROWS = 256  # A series that comes back within so many steps still finds its peers of the gap.


@dataclass(frozen=True)
class Needs:
    """What a run asks of every track."""

    lookback: int
    recalled: int  # The earlier rows that a row's columns depend on.
    kept: int
    calls: tuple[Operation, ...]
    peers: bool

    @classmethod
    def of(cls, run: Run) -> "Needs":
        spec, reach = run.spec, lookback(run.spec)
        recalled = reach + run.monitor.memory
        kept = max(recalled, reach + cls.history_of(spec))
        return cls(reach, recalled, kept, carried_calls(spec), reads_peers(spec))

    @staticmethod
    def history_of(spec: Spec) -> int:
        """Rows for a peer that is late, and for a run that takes over with a longer context."""
        return max(_PEER_ROWS, 2 * spec.context)


def warmed_up(run: Run, needs: Needs, rows: Series, tables: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """The arrays of a track that has seen just `rows`. `tables` has what is known of its carried calls."""
    spec, count = run.spec, len(rows)
    own = Carrier(spec, needs.calls, "own", tables)
    shown = Carrier(spec, needs.calls if needs.peers else (), "shown", tables)
    own.extend(blanked(rows, void_cells(spec.variables, run.monitor.extents(spec), rows.values)))
    shown.extend(as_peer(spec, rows))
    observation, lookout = run.observe(own.onto(rows)), Lookout(spec, run.monitor)
    risk = np.zeros((count, len(spec.events)), dtype=np.float32)
    arrays: dict[str, NDArray] = {}
    if run.forecaster:
        held = slice(max(0, count - run.monitor.forecast_hold), count)
        risk[held] = run.forecaster.surface(observation.tensors, held)[..., -1]
        arrays["window"] = run.forecaster.routing.past_rows(observation.tensors, count - spec.context, count)
    lookout.judge(observation, risk, slice(None))
    arrays |= {"values": rows.values, "observed": rows.observed, "risk": risk}
    arrays["end"] = np.array(rows.start + count * rows.step)
    return arrays | lookout.arrays() | own.arrays() | shown.arrays()


class Track:
    """Keeps just the rows that the next forecast and alarm depend on, and runs `predict`'s code on them."""

    def __init__(
        self,
        run: Run,
        needs: Needs,
        schedule: Schedule | None,
        saved: Mapping[str, NDArray] | None = None,
        *,
        details: bool = False,
        readings: bool = False,
    ) -> None:
        self._run, self._schedule, self._details, self._readings = run, schedule, details, readings
        self._needs = needs
        self._kept_rows = needs.kept
        saved = saved or {}
        self._values = saved.get("values", np.empty((0, len(run.spec.variables))))
        self._observed = saved.get("observed", np.empty(0, dtype=bool))
        self._risk = saved.get("risk", np.empty((0, len(run.spec.events)), dtype=np.float32))
        self._forecasts = run.forecaster.stream(saved.get("window")) if run.forecaster else None
        self._lookout = Lookout(run.spec, run.monitor, saved)
        self._own = Carrier(run.spec, needs.calls, "own", saved)
        # Its peers set other readings aside than its own laws do, so they may see other values.
        self._shown = Carrier(run.spec, needs.calls if needs.peers else (), "shown", saved)
        self.end = float(saved.get("end", -np.inf))  # The time of the row that comes next.

    def arrays(self) -> dict[str, NDArray]:
        """All there is to save."""
        window = {"window": self._forecasts.window} if self._forecasts else {}
        recent = {"values": self._values, "observed": self._observed, "risk": self._risk}
        end = {"end": np.array(self.end)}
        return recent | window | end | self._lookout.arrays() | self._own.arrays() | self._shown.arrays()

    def as_member(self, rows: Series | None) -> Series:
        """Its recent rows and then `rows`, for its peers to read."""
        recent = self._recent(rows or blank_rows(self._run.spec, "", self.end))
        # On the oldest rows, windows reach back to what has been forgotten.
        forgotten = self._needs.lookback if len(self._values) >= self._needs.lookback + _PEER_ROWS else 0
        observed = recent.observed & (np.arange(len(recent)) >= forgotten)
        return self._shown.onto(replace(recent, observed=observed))

    def extend(self, rows: Series, fleet: Fleet | None = None, place: int = 0) -> list[dict[str, Any]]:
        """A record with the columns of `predict` for each of `rows`, which follow on from the last ones."""
        run, old = self._run, len(self._values)
        recent = self._carrying(self._recent(rows), fleet, place)
        observation = run.observe(recent)
        risk = np.concatenate([self._risk, np.zeros((len(rows), len(run.spec.events)), dtype=np.float32)])
        named = {"series": rows.name} if run.spec.series_column else {}
        records: list[dict[str, Any]] = [{"time": time, **named} for time in times(rows).tolist()]
        if self._forecasts:
            columns = run.probability_columns()
            for row, record in enumerate(records, old):
                surface = self._forecasts.push(self._as_known_at(recent, row) or observation.tensors, row)
                risk[row] = surface[:, -1]
                # Through text, so that a single-precision 0.1 is not written as 0.10000000149.
                record.update(zip(columns, map(float, surface.ravel().astype(str)), strict=True))
        for name, column in self._lookout.judge(
            observation, risk, slice(old, None), trends=self._details, names=self._readings
        ).items():
            for record, value in zip(records, column.tolist(), strict=True):
                record[name] = None if value != value else value  # JSON has no NaN.
        if self._readings:
            names = [variable.name for variable in run.spec.variables]
            for record, values in zip(records, rows.values.tolist(), strict=True):
                record["asset"] = rows.asset if run.spec.series_column else ""
                record["readings"] = {n: v if v == v else None for n, v in zip(names, values, strict=True)}
        kept = slice(max(0, len(recent) - self._kept_rows), None)
        self._values, self._observed, self._risk = recent.values[kept], recent.observed[kept], risk[kept]
        self._own.keep(kept)
        self._shown.keep(kept)
        self.end = rows.start + len(rows) * rows.step
        return records

    def _recent(self, rows: Series) -> Series:
        values = np.concatenate([self._values, rows.values])
        observed = np.concatenate([self._observed, rows.observed])
        return with_rows(rows, rows.start - len(self._values) * rows.step, values, observed)

    def _carrying(self, recent: Series, fleet: Fleet | None, place: int) -> Series:
        if not self._needs.calls:
            return in_fleet(recent, fleet, place)
        spec, recent = self._run.spec, in_fleet(recent, fleet, place)
        void = void_cells(spec.variables, self._run.monitor.extents(spec), recent.values)
        self._own.extend(blanked(recent, void))
        self._shown.extend(as_peer(spec, recent))
        return self._own.onto(recent)

    def _as_known_at(self, recent: Series, row: int) -> SeriesTensors | None:
        """Tensors in which what follows `row` is the schedule, not rows that happened to arrive with it."""
        spec = self._run.spec
        if not any(variable.known for variable in spec.variables):
            return None
        future: FloatArray = np.full((spec.horizon, len(spec.variables)), np.nan)
        if self._schedule:
            future = self._schedule.rows(recent.name, recent.start + (row + 1) * recent.step, spec.horizon)
        values = np.concatenate([recent.values[: row + 1], future])
        observed = np.concatenate([recent.observed[: row + 1], np.ones(spec.horizon, dtype=bool)])
        return self._run.observe(with_rows(recent, recent.start, values, observed)).tensors
