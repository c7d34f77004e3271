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
from kiteprior.monitoring.engine import Result
from kiteprior.runs.run import Run

ALL = slice(None)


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
        self.run, self.normal, self._dataset = run, normal, dataset
        self._results: dict[int, Result] = {}
        self._traces: dict[str, Trace] = {}
        self._values: dict[int, FloatArray] = {}

    def result(self, series: int) -> Result:
        if series not in self._results:
            self._results[series] = self.run.engine.judge(self._dataset.series[series])
        return self._results[series]

    @cached_property
    def shares(self) -> dict[str, float]:
        """By column of `predict`: the share of the rows that set it."""
        flags = self._gather(
            lambda each: np.column_stack(
                [each.alarm, each.law_broken, each.drifting, each.likely.any(axis=1)]
            )
        )
        return dict(
            zip(("alarm", "law_broken", "drifting", "event_likely"), flags.mean(axis=0).tolist(), strict=True)
        )

    @cached_property
    def sensor_faults(self) -> IntArray:
        return self._gather(lambda each: each.sensor_faults)

    def broken(self, name: str) -> BoolArray:
        """By its own limits."""
        place = [prior.name for prior in self.run.engine.priors].index(name)
        return self._gather(lambda each: each.broken[:, place] & ~each.breaches.jointly)

    def over(self, place: int) -> BoolArray:
        """The rows that themselves pass the limit of the engine's prior in this place."""
        return self._gather(lambda each: each.breaches.over[:, place])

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

    def _gather(self, of: Callable[[Result], NDArray]) -> NDArray:
        return np.concatenate([of(self.result(at))[mask] for at, mask in self.normal.masks.items()])

    def _traced(self, law: Constraint) -> Trace:
        column = self.run.spec.constraints.index(law)
        if not isinstance(law, Equation):
            return Trace(self.broken(law.name), *np.empty((4, 0)))
        expected = self._gather(lambda each: each.observation.expected(column, ALL))
        size = law.unit.scale / law.measured.unit.scale
        return Trace(
            self.broken(law.name),
            expected,
            self._gather(lambda each: each.observation.measured(column, ALL)) - expected,
            size * self._gather(lambda each: each.observation.limit(column, ALL)),
            size * self._gather(lambda each: each.observation.fitted(column).divisor),
        )
