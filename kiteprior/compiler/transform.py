"""Replaying a fitted state on a series. Nothing is learned here, and a column is worked on at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kiteprior.compiler.clocks import calendar_channels, clock_channels, local_time
from kiteprior.compiler.equation_rows import spread_inputs
from kiteprior.compiler.evaluator import Evaluator, finite, reach
from kiteprior.compiler.events import event_matrix
from kiteprior.compiler.margins import margin_distances
from kiteprior.compiler.residuals import FittedEquation, rule_residual
from kiteprior.compiler.screening import Extent, blanked, code_cells, void_cells
from kiteprior.compiler.state import FittedState
from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.series import FloatArray, Series
from kiteprior.language.expressions import Expression, expressions_in, readings
from kiteprior.language.spec import Constraint, Equation, Spec

SCALED_LIMIT = 1e6  # A sentinel such as 3e38 stays finite in single precision, even when squared.
_BLOCK_CELLS = 1 << 20


def transform(spec: Spec, state: FittedState, series: Series) -> SeriesTensors:
    return evaluated(spec, state, Evaluator(spec, series))


def evaluated(spec: Spec, state: FittedState, evaluator: Evaluator) -> SeriesTensors:
    series = evaluator.series
    residuals = np.empty((len(series), len(spec.constraints)))
    scaled_residuals = np.empty(residuals.shape, dtype=np.float32)
    for index, constraint in enumerate(spec.constraints):
        if isinstance(constraint, Equation):
            fitted = FittedEquation(constraint, state.equations[constraint.name], evaluator)
            residuals[:, index] = fitted.residual
            scaled_residuals[:, index] = _scaled(fitted.residual, 0.0, fitted.divisor)
        else:
            scaled_residuals[:, index] = residuals[:, index] = rule_residual(constraint, evaluator)

    distances = margin_distances(spec)
    scaled_margins = np.empty((len(series), len(distances)), dtype=np.float32)
    for index, (margin, distance) in enumerate(distances):
        scaled_margins[:, index] = _scaled(evaluator.value(distance), 0.0, state.margin_spreads[margin.name])

    scalers = [state.scalers[variable.name] for variable in spec.variables]
    centres, spreads = np.array([(scaler.centre, scaler.spread) for scaler in scalers]).T
    ahead = local_time(series, extra=spec.horizon)
    return SeriesTensors(
        values=series.values,
        residuals=residuals,
        events=event_matrix(spec, series),
        scaled_values=_scaled_table(series.values, centres, spreads),
        scaled_residuals=scaled_residuals,
        scaled_margins=scaled_margins,
        clock=clock_channels(spec, ahead),
        calendar=calendar_channels(spec, ahead),
    )


def sound_transform(
    spec: Spec, state: FittedState, extents: Sequence[Extent], series: Series, sound: Evaluator | None = None
) -> SeriesTensors:
    """As the model and the laws read it: only `values` still holds the impossible readings."""
    sound = sound or Evaluator(spec, blanked(series, void_cells(spec.variables, extents, series.values)))
    tensors = evaluated(spec, state, sound)
    if sound.series is series:
        return tensors
    # An event may be what drove a sensor past its `range`, but a logger's code is no event.
    events = event_matrix(spec, blanked(series, code_cells(extents, series.values)))
    return replace(tensors, values=series.values, events=events)


def lookback(spec: Spec) -> int:
    """How many rows before t the tensors of row t depend on, beside what a series carries."""
    return max(map(reach, expressions_in(spec)), default=0)


def expressions_of(constraint: Constraint) -> list[Expression]:
    """All that a constraint evaluates, with its guard last."""
    guard = [] if constraint.guard is None else [constraint.guard]
    if isinstance(constraint, Equation):
        terms = [term.value for term in constraint.terms]
        fitted = [regressor.value for regressor in constraint.regressors]
        return [*terms, *fitted, *spread_inputs(constraint), *guard]
    return [constraint.holds, *guard]


def variables_of(constraint: Constraint) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in expressions_of(constraint) for name in readings(each)))


def _scaled(values: FloatArray, centre: FloatArray | float, spread: FloatArray | float) -> FloatArray:
    with np.errstate(over="ignore"):
        return np.clip((finite(values) - centre) / spread, -SCALED_LIMIT, SCALED_LIMIT)


def _scaled_table(table: FloatArray, centres: FloatArray | float, spreads: FloatArray) -> Float32Array:
    scaled = np.empty(table.shape, dtype=np.float32)
    block = _BLOCK_CELLS // (table.shape[1] + 1) + 1
    for start in range(0, len(table), block):
        scaled[start : start + block] = _scaled(table[start : start + block], centres, spreads)
    return scaled
