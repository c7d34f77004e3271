"""The priors that a monitor watches, and how strongly each row speaks against one of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

import numpy as np

from kiteprior.compiler.screening import out_of_range
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.compiler.transform import variables_of
from kiteprior.compiler.windows import lowest
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.language.spec import UNBOUNDED, Constraint, Declaration, Equation, Event, Spec, Variable
from kiteprior.monitoring.switching import switching_rows

_RANKS = {"low": 0, "medium": 1, "high": 2}


@dataclass(frozen=True, eq=False)
class Watched:
    """A constraint, or the `range` of a variable."""

    subject: Constraint | Variable
    column: int  # In the residuals, or in the values for a range.
    spec: Spec
    jointly: bool = False  # It is inside its own limits, but leads a breach of the joint one.

    @property
    def name(self) -> str:
        return f"range of {self.subject.name}" if isinstance(self.subject, Variable) else self.subject.name

    @property
    def graded(self) -> bool:
        """Whether it can be broken by more or less. The others are either broken or not."""
        return isinstance(self.subject, Equation)

    @cached_property
    def sensors(self) -> tuple[str, ...]:
        return (self.subject.name,) if isinstance(self.subject, Variable) else variables_of(self.subject)

    @cached_property
    def sensor_columns(self) -> list[int]:
        return [column for column, each in enumerate(self.spec.variables) if each.name in self.sensors]

    def switching(self, tensors: SeriesTensors) -> BoolArray:
        return switching_rows(tensors.values[:, self.sensor_columns])

    @property
    def cause(self) -> str:
        if isinstance(self.subject, Variable):
            return f"{self.subject.name} out of range {citation(self.subject)}"
        how = " when judged with the others" if self.jointly else ""
        return f"{self.name} broken{how}{urgency(self.subject)} {citation(self.subject, self.sensors)}"

    @property
    def rank(self) -> int:
        """Of its priority: higher is more urgent."""
        return _RANKS["medium" if isinstance(self.subject, Variable) else self.subject.priority]

    @property
    def lasts(self) -> int:
        """The rows on end for which it must depart. A rule's `for` is part of its residual."""
        return max(self.subject.lasts, 1) if isinstance(self.subject, Equation) else 1

    def lasting(self, sizes: FloatArray) -> FloatArray:
        """The least over the rows that a `for` covers. A row with no residual ends a streak."""
        if self.lasts == 1:
            return sizes
        least = np.nan_to_num(lowest(np.nan_to_num(sizes), self.lasts))
        return np.where(np.isnan(sizes), np.nan, least)

    def departure(self, tensors: SeriesTensors) -> FloatArray:
        """The size of the scaled residual, or 1 where broken; NaN where it cannot be checked."""
        if not isinstance(self.subject, Variable):
            return self.lasting(np.abs(tensors.scaled_residuals[:, self.column], dtype=np.float64))
        values = tensors.values[:, self.column]
        return np.where(np.isnan(values), np.nan, out_of_range(self.subject, values))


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


def urgency(declaration: Constraint | Event) -> str:
    return "" if declaration.priority == "medium" else f", {declaration.priority} priority"


def citation(declaration: Declaration, sensors: Sequence[str] = ()) -> str:
    """Such as "(plant.prior:17: level, supply)"."""
    place = f"{PurePath(declaration.location.path).name}:{declaration.location.line}"
    return f"({place}: {', '.join(sensors)})" if sensors else f"({place})"


def window_lengths(count: int) -> list[int]:
    return [3**power for power in range(count)]


def typical_departures(departure: FloatArray, windows: int) -> FloatArray:
    """Windows × rows: the typical departure over the last 1, 3, 9… rows. An unchecked row counts as 0.

    Each is the median of three of the window before. Unlike a mean, that ignores a lone wild reading,
    so the limits of long windows stay tight on laws with occasional spikes.
    """
    rows, widest = departure.shape[-1], 2 * 3 ** max(windows - 2, 0)
    padded = np.zeros((windows, *departure.shape[:-1], widest + rows))
    result = padded[..., widest:]
    np.copyto(result[0], departure, where=departure == departure)
    for index, length in enumerate(window_lengths(windows - 1)):
        old, middle = (
            padded[index][..., widest - back : widest - back + rows] for back in (2 * length, length)
        )
        floored = np.maximum(result[index], np.minimum(old, middle))
        np.minimum(floored, np.maximum(old, middle), out=result[index + 1])
    return result


def excess(
    departure: FloatArray, limits: Sequence[float] | FloatArray, calm: float | FloatArray
) -> FloatArray:
    """How many times over its limit the worst window is. Above 1, the prior is broken on that row.

    A long window counts only while this row and most of the last three are above `calm`.
    For priors × rows, `limits` is windows × priors, and `calm` a column.
    """
    typical = typical_departures(departure, len(limits))
    ratios = typical / np.asarray(limits)[..., None]
    ratios[1:] *= (typical[:2] > calm).all(axis=0)
    return ratios.max(axis=0)
