"""The priors that a monitor watches, and how strongly each row speaks against one of them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kiteprior.compiler.identity import cached_by_identity
from kiteprior.compiler.screening import out_of_range
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.compiler.transform import variables_of
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.language.alarming import is_silent
from kiteprior.language.spec import UNBOUNDED, Constraint, Equation, Spec, Variable

_RANKS = {"none": 0, "low": 0, "medium": 1, "high": 2}


@dataclass(frozen=True, eq=False)
class Watched:
    """A constraint, or the `range` of a variable."""

    subject: Constraint | Variable
    column: int  # In the residuals, or in the values for a range.
    spec: Spec

    @property
    def name(self) -> str:
        return f"range of {self.subject.name}" if isinstance(self.subject, Variable) else self.subject.name

    @property
    def graded(self) -> bool:
        """Whether it can be broken by more or less. The others are either broken or not."""
        return isinstance(self.subject, Equation)

    @cached_property
    def silent(self) -> bool:
        """It is worked out and shown, but raises no alarm."""
        return not isinstance(self.subject, Variable) and is_silent(self.spec, self.subject)

    @property
    def stated(self) -> bool:
        """The engineer gave its `limit`, which nothing widens or narrows."""
        return isinstance(self.subject, Equation) and self.subject.limit is not None

    @property
    def budgeted(self) -> bool:
        """Its limits are learned to keep the budget of false alarms, and it takes part in the joint test."""
        return self.graded and not (self.silent or self.stated)

    @cached_property
    def sensors(self) -> tuple[str, ...]:
        return (self.subject.name,) if isinstance(self.subject, Variable) else variables_of(self.subject)

    @cached_property
    def sensor_columns(self) -> list[int]:
        return [column for column, each in enumerate(self.spec.variables) if each.name in self.sensors]

    def switching(self, tensors: SeriesTensors) -> BoolArray:
        """Where one of its sensors goes to or from zero, or may have, as on the first row."""
        idle = tensors.values[:, self.sensor_columns] == 0
        return np.append(True, (idle[1:] != idle[:-1]).any(axis=1))[: len(idle)]

    @property
    def rank(self) -> int:
        """Of its priority: higher is more urgent."""
        return _RANKS["medium" if isinstance(self.subject, Variable) else self.subject.priority]

    @property
    def lasts(self) -> int:
        """The rows on end for which it must depart. A rule's `for` is part of its residual."""
        return max(self.subject.lasts, 1) if isinstance(self.subject, Equation) else 1

    def signed(self, tensors: SeriesTensors) -> FloatArray:
        """The scaled residual, or 1 where broken; NaN where it cannot be checked."""
        if not isinstance(self.subject, Variable):
            return tensors.scaled_residuals[:, self.column].astype(np.float64)
        values = tensors.values[:, self.column]
        return np.where(np.isnan(values), np.nan, out_of_range(self.subject, values))


@cached_by_identity
def silent_columns(spec: Spec) -> list[int]:
    return [column for column, law in enumerate(spec.constraints) if is_silent(spec, law)]


def watched_priors(spec: Spec, muted: Collection[str] = ()) -> list[Watched]:
    laws = [
        Watched(law, column, spec) for column, law in enumerate(spec.constraints) if law.name not in muted
    ]
    ranges = [
        Watched(sensor, column, spec)
        for column, sensor in enumerate(spec.variables)
        if sensor.range != UNBOUNDED
    ]
    return laws if "bounds" in muted else laws + ranges
