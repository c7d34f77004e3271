"""Learning the coefficients and scales from the rows set aside for it."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.compiler.events import normal_rows, span_masks
from kiteprior.compiler.margins import margin_distances
from kiteprior.compiler.regression import ROUNDING, deviation
from kiteprior.compiler.robust import robust_least_squares
from kiteprior.compiler.set_aside import OUTLIERS, scattered, screen, set_aside_notes, spans_of, times_text
from kiteprior.compiler.state import EquationFit, FittedState, Scaler
from kiteprior.data.series import BoolArray, Dataset, FloatArray, Note, Span
from kiteprior.errors import DataError
from kiteprior.language.expressions import Expression, readings
from kiteprior.language.spec import Equation, Spec, Variable
from kiteprior.language.writing import counted


class Sample:
    """Chosen rows of several series, end to end. Windows still see the rows that were not chosen."""

    def __init__(self, spec: Spec, dataset: Dataset, masks: Mapping[int, BoolArray]) -> None:
        self.dataset, self.masks = dataset, masks
        self._parts = [(Evaluator(spec, dataset.series[index]), mask) for index, mask in masks.items()]

    def __len__(self) -> int:
        return sum(int(mask.sum()) for _, mask in self._parts)

    def gather(self, compute: Callable[[Evaluator], FloatArray]) -> FloatArray:
        return np.concatenate([compute(evaluator)[mask] for evaluator, mask in self._parts])

    def column(self, index: int) -> FloatArray:
        """A variable, in its declared unit."""
        return self.gather(lambda evaluator: evaluator.series.values[:, index])

    def value(self, expression: Expression) -> FloatArray:
        return self.gather(lambda evaluator: evaluator.value(expression))

    def holds(self, guard: Expression | None) -> BoolArray:
        return self.gather(lambda evaluator: evaluator.condition(guard)) == 1

    def table(self, expressions: Sequence[Expression]) -> FloatArray:
        table = np.empty((len(self), len(expressions)), order="F")
        for index, expression in enumerate(expressions):
            table[:, index] = self.value(expression)
        return table


def fit_state(spec: Spec, dataset: Dataset, spans: Sequence[Span]) -> FittedState:
    """Fit the scalers on the rows of `spans`, and the equations on the normal ones among them.

    Impossible readings, and rows far off an equation's fit, teach nothing. The notes name them.
    """
    masks = span_masks(dataset, spans)
    if not any(mask.any() for mask in masks.values()):
        raise DataError("there are no rows to fit on", "give more data, or choose another split")
    normal_masks, notes = normal_rows(spec, dataset, masks)
    screened = screen(spec, dataset, masks)
    notes += set_aside_notes(dataset, screened.by_sensor(spec))
    sound = screened.sound(spec)
    rows, normal = Sample(spec, sound, masks), Sample(spec, sound, normal_masks)

    scalers = _fit_scalers(spec, rows, notes)
    equations = {
        constraint.name: fit_equation(constraint, normal, notes)
        for constraint in spec.constraints
        if isinstance(constraint, Equation)
    }
    si_spreads = {each.name: scalers[each.name].spread * each.unit.scale for each in spec.variables}
    margin_spreads = {}
    for margin, distance in margin_distances(spec):
        # A warn margin is its variable, shifted.
        own = deviation(_present(rows.value(distance))) if margin.source == "event" else 0.0
        margin_spreads[margin.name] = own or si_spreads[readings(distance)[0]]
    return FittedState(scalers, equations, margin_spreads, len(rows), len(normal), tuple(notes))


def fit_equation(equation: Equation, normal: Sample, notes: list[Note]) -> EquationFit:
    total, size = np.where(normal.holds(equation.guard), 0.0, np.nan), np.zeros(len(normal))
    with np.errstate(all="ignore"):
        for term in equation.terms:
            values = normal.value(term.value)
            total, size = total + values, np.maximum(size, np.abs(values))
    columns = normal.table([regressor.value for regressor in equation.regressors])
    usable = np.isfinite(total) & np.isfinite(columns).all(axis=1)
    residual, columns, rows = total[usable], columns[usable], int(usable.sum())
    subject = f"{equation.kind} '{equation.name}'"

    if rows < len(equation.regressors):
        message = (
            f"{subject} has {len(equation.regressors)} unknowns but only {rows} normal rows "
            "where it can be checked, so it stays unchecked"
        )
        notes.append(Note("unfitted", message, rows, warning=True))
        return EquationFit(None, rows, 0.0, equation.within or 1.0)

    rounding = ROUNDING * (float(np.quantile(size[usable], 0.9)) if rows else 0.0)
    floor = max(equation.within * equation.unit.scale, 1000 * rounding)
    solution, kept = robust_least_squares(columns, -residual, floor)
    coefficients = solution.coefficients
    if solution.rank < len(coefficients):
        message = (
            f"{subject}: the normal rows settle only {solution.rank} of its {len(coefficients)} "
            "unknowns, because some terms are constant or move together"
        )
        notes.append(Note("underdetermined", message, rows, warning=True))
    if count := int((~kept).sum()):
        usable[usable] = ~kept
        when = times_text(normal.dataset, spans_of(scattered(normal.masks, usable)))
        message = f"{subject}: its fit leaves out {counted(count, 'row')} far off it, at {when}"
        notes.append(Note(OUTLIERS, message, count, column=equation.name))

    spread = deviation((residual + columns @ coefficients)[kept])
    spread = spread / equation.unit.scale if spread > rounding else 0.0
    if not spread and not equation.within:
        cause = "has no spread on the normal rows" if rows else "cannot be checked on any normal row"
        divisor = f"1 {equation.unit.text}".strip()
        message = f"{subject} {cause}, so it is divided by {divisor}; state its tolerance with `within`"
        notes.append(Note("zero-spread", message, rows, warning=True))
    return EquationFit(tuple(coefficients.tolist()), rows, spread, max(spread, equation.within) or 1.0)


def _present(values: FloatArray) -> FloatArray:
    return values[np.isfinite(values)]


def _fit_scalers(spec: Spec, rows: Sample, notes: list[Note]) -> dict[str, Scaler]:
    measured = {}
    empty = []
    for index, variable in enumerate(spec.variables):
        values = _present(rows.column(index))
        if len(values):
            measured[variable.name] = Scaler(float(np.sum(values / len(values))), deviation(values))
        else:
            empty.append(variable.name)
            bounds = [bound for bound in variable.range if math.isfinite(bound)]
            si_zero = -variable.unit.offset / variable.unit.scale
            measured[variable.name] = Scaler(float(np.mean(bounds)) if bounds else si_zero, 0.0)

    still = [each for each in spec.variables if not measured[each.name].spread]
    constant = [variable.name for variable in still if variable.name not in empty]
    if constant:
        notes.append(Note("constant", f"constant on the fitted rows: {', '.join(constant)}", len(constant)))
    if empty:
        message = f"no reading on the fitted rows: {', '.join(empty)}"
        notes.append(Note("no-readings", message, len(empty), warning=True))
    return measured | {
        each.name: Scaler(measured[each.name].centre, _assumed_spread(each, spec, measured)) for each in still
    }


def _assumed_spread(variable: Variable, spec: Spec, measured: Mapping[str, Scaler]) -> float:
    """A physical size for a signal that never moved. 1 would mean something else in every unit."""
    if variable.kind == "status":
        return 0.5
    for low, high in (variable.warn, variable.range):
        if 0 < high - low < math.inf:
            return (high - low) / 4
    unit = variable.unit
    peers = [
        measured[other.name].spread * other.unit.scale
        for other in spec.variables
        if (other.kind, other.unit.dimension) == (variable.kind, unit.dimension)
        and measured[other.name].spread
    ]
    if peers:
        return float(np.median(peers)) / unit.scale
    return (abs(measured[variable.name].centre * unit.scale + unit.offset) / 10 or 1.0) / unit.scale
