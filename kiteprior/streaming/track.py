"""One series, followed a grid row at a time in constant memory."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.compiler.transform import lookback
from kiteprior.data.clock import times
from kiteprior.data.series import FloatArray, Series
from kiteprior.monitoring.lookout import Lookout
from kiteprior.runs.run import Run
from kiteprior.streaming.schedule import Schedule


class Track:
    """Keeps just the rows that the next forecast and alarm depend on, and runs `predict`'s code on them."""

    def __init__(
        self,
        run: Run,
        schedule: Schedule | None,
        saved: Mapping[str, NDArray] | None = None,
        *,
        details: bool = False,
    ) -> None:
        self._run, self._schedule, self._details = run, schedule, details
        self._kept_rows = lookback(run.spec) + run.monitor.memory
        saved = saved or {}
        self._values = saved.get("values", np.empty((0, len(run.spec.variables))))
        self._observed = saved.get("observed", np.empty(0, dtype=bool))
        self._risk = saved.get("risk", np.empty((0, len(run.spec.events)), dtype=np.float32))
        self._forecasts = run.forecaster.stream(saved.get("window")) if run.forecaster else None
        self._lookout = Lookout(run.spec, run.monitor, saved)

    def arrays(self) -> dict[str, NDArray]:
        """All there is to save."""
        window = {"window": self._forecasts.window} if self._forecasts else {}
        recent = {"values": self._values, "observed": self._observed, "risk": self._risk}
        return recent | window | self._lookout.arrays()

    def extend(self, rows: Series) -> list[dict[str, Any]]:
        """A record with the columns of `predict` for each of `rows`, which follow on from the last ones."""
        run, old = self._run, len(self._values)
        values = np.concatenate([self._values, rows.values])
        observed = np.concatenate([self._observed, rows.observed])
        recent = _with_rows(replace(rows, start=rows.start - old * rows.step), values, observed)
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
            observation, risk, slice(old, None), trends=self._details
        ).items():
            for record, value in zip(records, column.tolist(), strict=True):
                record[name] = None if value != value else value  # JSON has no NaN.
        kept = slice(max(0, len(values) - self._kept_rows), None)
        self._values, self._observed, self._risk = values[kept], observed[kept], risk[kept]
        return records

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
        return self._run.observe(_with_rows(recent, values, observed)).tensors


def _with_rows(series: Series, values: FloatArray, observed: NDArray) -> Series:
    """Labels are dropped: they reach neither the forecaster nor the alarms."""
    labels = np.full((len(values), series.labels.shape[1]), np.nan)
    return replace(series, values=values, observed=observed, labels=labels, logged_events=None)
