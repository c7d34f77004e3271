"""The new rows as one monitor sees them. Two of these, before and after, show what a refit changed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.sample import Sample
from kiteprior.data.series import BoolArray, Dataset, FloatArray, IntArray
from kiteprior.language.expressions import Expression
from kiteprior.language.spec import Constraint, Equation
from kiteprior.monitoring.engine import Lookout
from kiteprior.monitoring.observation import Observation
from kiteprior.runs.run import Run

ALL = slice(None)
COLUMNS = ("alarm", "law_broken", "drifting", "event_likely")


@dataclass(frozen=True, eq=False)
class Trace:
    """One law on the normal rows, end to end. Sizes are in the unit of its measured side."""

    broken: BoolArray
    # A rule has none of these.
    expected: NDArray
    offset: NDArray  # Measured less expected.
    limit: NDArray
    spread: NDArray


class Replay:
    def __init__(self, run: Run, dataset: Dataset, normal: Sample) -> None:
        self.run, self.normal = run, normal
        self._observed = {index: run.observe(dataset.series[index]) for index in normal.masks}
        self._broken = {
            index: {
                breach.prior.name: breach.weight > 0
                for breach in run.monitor.breaches(run.spec, each.excused, each.applies)
                if not breach.prior.jointly
            }
            for index, each in self._observed.items()
        }
        self._traces: dict[str, Trace] = {}
        self._values: dict[int, FloatArray] = {}

    @cached_property
    def columns(self) -> dict[str, NDArray]:
        """Those of `predict`, on the normal rows."""
        run, judged = self.run, []
        for index, each in self._observed.items():
            risk = run.forecaster.surface(each.tensors, ALL)[..., -1] if run.forecaster else None
            own = Lookout(run.spec, run.monitor).judge(each, risk, ALL)
            judged.append({name: own[name][self.normal.masks[index]] for name in (*COLUMNS, "sensor_faults")})
        return {name: np.concatenate([each[name] for each in judged]) for name in judged[0]}

    def broken(self, name: str) -> BoolArray:
        return np.concatenate(
            [self._broken[at].get(name, np.zeros_like(mask))[mask] for at, mask in self.normal.masks.items()]
        )

    def trace(self, law: Constraint) -> Trace:
        if law.name not in self._traces:
            self._traces[law.name] = self._traced(law)
        return self._traces[law.name]

    def value(self, expression: Expression) -> FloatArray:
        if id(expression) not in self._values:
            self._values[id(expression)] = self.normal.value(expression)
        return self._values[id(expression)]

    @cached_property
    def origins(self) -> IntArray:
        """For each normal row, its series and its row there."""
        places = [(at, np.flatnonzero(mask)) for at, mask in self.normal.masks.items()]
        return np.concatenate([np.column_stack([np.full(len(rows), at), rows]) for at, rows in places])

    def _gather(self, of: Callable[[Observation], NDArray]) -> NDArray:
        return np.concatenate([of(self._observed[at])[mask] for at, mask in self.normal.masks.items()])

    def _traced(self, law: Constraint) -> Trace:
        column = self.run.spec.constraints.index(law)
        if not isinstance(law, Equation):
            return Trace(self.broken(law.name), *np.empty((4, 0)))
        expected = self._gather(lambda each: each.expected(column, ALL))
        size = law.unit.scale / law.measured.unit.scale
        return Trace(
            self.broken(law.name),
            expected,
            self._gather(lambda each: each.measured(column, ALL)) - expected,
            size * self._gather(lambda each: each.limit(column, ALL)),
            size * self._gather(lambda each: each.fitted(column).divisor),
        )
