"""The priors that a monitor watches, and how strongly each row speaks against one of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.compiler.transform import variables_of
from kiteprior.data.series import FloatArray
from kiteprior.language.spec import UNBOUNDED, Declaration, Spec


@dataclass(frozen=True)
class Watched:
    """A constraint, or the `range` of a variable."""

    name: str
    kind: str  # "conserve", "law", "rule", "control" or "range".
    column: int  # In the residuals, or in the values for a range.
    cause: str  # How the `cause` column names it.
    sensors: tuple[str, ...]
    bounds: tuple[float, float] = UNBOUNDED

    @property
    def graded(self) -> bool:
        """Whether it can be broken by more or less. The others are either broken or not."""
        return self.kind in ("conserve", "law")

    def departure(self, tensors: SeriesTensors) -> FloatArray:
        """The size of the scaled residual, or 1 where broken; NaN where it cannot be checked."""
        if self.kind != "range":
            return np.abs(tensors.scaled_residuals[:, self.column], dtype=np.float64)
        values = tensors.values[:, self.column]
        return np.where(np.isnan(values), np.nan, (values < self.bounds[0]) | (values > self.bounds[1]))


def watched_priors(spec: Spec, muted: Collection[str] = ()) -> tuple[Watched, ...]:
    priors = []
    for column, constraint in enumerate(spec.constraints):
        if constraint.name not in muted:
            sensors = variables_of(constraint)
            cause = f"{constraint.name} broken {citation(constraint, sensors)}"
            priors.append(Watched(constraint.name, constraint.kind, column, cause, sensors))
    for column, variable in enumerate(spec.variables):
        if variable.range != UNBOUNDED and "bounds" not in muted:
            name, cause = f"range of {variable.name}", f"{variable.name} out of range {citation(variable)}"
            priors.append(Watched(name, "range", column, cause, (variable.name,), variable.range))
    return tuple(priors)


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
    rows = len(departure)
    result = np.empty((windows, rows))
    result[0] = np.nan_to_num(departure)
    for index, length in enumerate(window_lengths(windows - 1)):
        padded = np.concatenate([np.zeros(2 * length), result[index]])
        old, middle, new = padded[:rows], padded[length : length + rows], result[index]
        result[index + 1] = np.clip(new, np.minimum(old, middle), np.maximum(old, middle))
    return result


def excess(departure: FloatArray, limits: Sequence[float] | FloatArray) -> FloatArray:
    """How many times over its limit the worst window is. Above 1, the prior is broken on that row."""
    return (typical_departures(departure, len(limits)) / np.asarray(limits)[:, None]).max(axis=0)
