"""The priors that a monitor watches, and how strongly each row speaks against one of them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import FloatArray
from kiteprior.language.expressions import Expression, readings
from kiteprior.language.spec import UNBOUNDED, Constraint, Declaration, Equation, Spec

_LARGEST_DEPARTURE = 1e12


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
            residual = tensors.scaled_residuals[:, self.column].astype(np.float64)
            return np.minimum(np.abs(residual), _LARGEST_DEPARTURE)
        values = tensors.values[:, self.column]
        return np.where(np.isnan(values), np.nan, (values < self.bounds[0]) | (values > self.bounds[1]))


def watched_priors(spec: Spec, muted: Collection[str] = ()) -> tuple[Watched, ...]:
    priors = []
    for column, constraint in enumerate(spec.constraints):
        if constraint.name not in muted:
            sensors = sensors_in(spec, _expressions(constraint))
            cause = f"{constraint.name} broken {citation(constraint, sensors)}"
            priors.append(Watched(constraint.name, constraint.kind, column, cause, sensors))
    for column, variable in enumerate(spec.variables):
        if variable.range != UNBOUNDED and "bounds" not in muted:
            name, cause = f"range of {variable.name}", f"{variable.name} out of range {citation(variable)}"
            priors.append(Watched(name, "range", column, cause, (variable.name,), variable.range))
    return tuple(priors)


def _expressions(constraint: Constraint) -> list[Expression]:
    if isinstance(constraint, Equation):
        return [part.value for part in constraint.terms] + [part.value for part in constraint.regressors]
    return [constraint.holds]


def sensors_in(spec: Spec, expressions: Iterable[Expression]) -> tuple[str, ...]:
    variables = {variable.name for variable in spec.variables}
    names = (name for expression in expressions for name in readings(expression))
    return tuple(name for name in dict.fromkeys(names) if name in variables)


def citation(declaration: Declaration, sensors: Sequence[str] = ()) -> str:
    """Such as "(plant.prior:17: level, supply)"."""
    place = f"{PurePath(declaration.location.path).name}:{declaration.location.line}"
    return f"({place}: {', '.join(sensors)})" if sensors else f"({place})"


def window_lengths(count: int) -> list[int]:
    return [3**power for power in range(count)]


def trailing_rms(departure: FloatArray, windows: int) -> FloatArray:
    """Windows × rows: the root mean square over the last 1, 3, 9… rows. An unchecked row adds nothing.

    Each sum is three of the one before, so a row gets the same bits wherever the array starts.
    """
    squares = np.nan_to_num(departure) ** 2
    result = np.empty((windows, len(squares)))
    for index, length in enumerate(window_lengths(windows)):
        result[index] = np.sqrt(squares / length)
        shorter = squares.copy()
        squares[length:] += shorter[:-length]
        squares[2 * length :] += shorter[: -2 * length]
    return result


def excess(departure: FloatArray, limits: Sequence[float] | FloatArray) -> FloatArray:
    """How many times over its limit the worst window is. Above 1, the prior is broken on that row.

    A window counts only as far as the row itself is off, so one wild reading does not linger in it.
    """
    rms = trailing_rms(departure, len(limits))
    return (np.minimum(rms, rms[0]) / np.asarray(limits)[:, None]).max(axis=0)
