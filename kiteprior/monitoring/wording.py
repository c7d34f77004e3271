"""The words of the `detail` column, and the numbers of `predict --details`."""

import math

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.stack import parts_of
from kiteprior.data.series import IntArray
from kiteprior.language.spec import Declaration, Equation, Variable
from kiteprior.language.writing import counted
from kiteprior.language.written_units import shown
from kiteprior.monitoring.causes import SEPARATOR
from kiteprior.monitoring.extrapolation import inputs_by_column
from kiteprior.monitoring.observation import Observation
from kiteprior.monitoring.priors import Watched

_MOST_SENSORS = 6
_STRANGER = "this series was not seen in training, so it has the pooled fit of "


def broken_detail(observation: Observation, prior: Watched, row: int, rows_ago: int) -> str:
    """What the prior read on `row`, the last on which it was broken."""
    subject = prior.subject
    if isinstance(subject, Equation):
        numbers, above = _measured_and_expected(observation, prior.column, row)
        text = f"{subject.name}: {numbers} ({_direction(above)})"
        text += ", which is at odds with the other laws" if prior.jointly else ""
    elif isinstance(subject, Variable):
        value, (low, high) = observation.series.values[row, prior.column], subject.range
        bound = f"at most {high:g}" if value > high else f"at least {low:g}"
        numbers = f"measured {_reading(subject, value)}, expected {with_unit(bound, subject.unit.text)}"
        text = f"{subject.name}: {numbers} ({_direction(value > high)})"
    else:
        text = f"{subject.name}: does not hold with {_readings(observation, prior, row)}"
    return _described(text + (f", {counted(rows_ago, 'row')} ago" if rows_ago else ""), subject)


def drifting_detail(observation: Observation, column: int, row: int, sign: int) -> str:
    """The direction is that of the drift, which one row's noise may hide."""
    law = observation.equation(column)
    text = f"{law.name}: drifting {_direction(sign * law.measured.sign > 0)}"
    if not np.isnan(observation.tensors.residuals[row, column]):
        text += f", {_measured_and_expected(observation, column, row)[0]}"
    return _described(text, law)


def extrapolation_notes(observation: Observation, rows: IntArray) -> dict[int, str]:
    """By place in `rows`. Each says which fits are outside what they learned, and by which input."""
    notes: dict[int, list[str]] = {}
    for column, outside in observation.extrapolations.items():
        law, farthest = observation.equation(column), outside.farthest[rows]
        for at in np.flatnonzero(farthest >= 0).tolist():
            term = " ".join(inputs_by_column(observation.spec)[column][farthest[at]].text.split())
            notes.setdefault(at, []).append(
                f"{law.name} is extrapolating: {term} is outside its learned range"
            )
    return {at: SEPARATOR.join(_shortened(texts, 3)) for at, texts in notes.items()}


def stranger_notes(observation: Observation) -> list[str]:
    """For each part of the series: which laws should have a fit of its own, and have none."""
    fits = observation.state.equations
    known = {
        law.name: groups.assets
        for law in observation.spec.constraints
        if isinstance(law, Equation)
        and law.per_series
        and (groups := fits[law.name].groups)
        and groups.assets
    }
    pooled = (
        [law for law, assets in known.items() if part.asset not in assets]
        for part, _ in parts_of(observation.series)
    )
    return [_STRANGER + ", ".join(_shortened(laws, 3)) if laws else "" for laws in pooled]


def trend_columns(observation: Observation, rows: IntArray) -> dict[str, NDArray]:
    """A rule has only its residual, which is 1 where it fails."""
    columns = {}
    for column, law in enumerate(observation.spec.constraints):
        if law.name in observation.monitor.limits:
            columns[f"{law.name}_residual"] = observation.tensors.residuals[rows, column]
            if isinstance(law, Equation):
                to_shown = law.unit.scale / shown(law.unit).scale
                columns[f"{law.name}_residual"] = columns[f"{law.name}_residual"] * to_shown
                columns[f"{law.name}_measured"] = observation.measured(column, rows)
                columns[f"{law.name}_expected"] = observation.expected(column, rows)
                columns[f"{law.name}_limit"] = observation.limit(column, rows) * to_shown
    return columns


def _measured_and_expected(observation: Observation, column: int, row: int) -> tuple[str, bool]:
    law, rows = observation.equation(column), slice(row, row + 1)
    values = observation.measured(column, rows)[0], observation.expected(column, rows)[0]
    # Rounding twice keeps a tie, such as 24.015, from going by the last bit of a sum.
    values = float(f"{values[0]:.12g}"), float(f"{values[1]:.12g}")
    scatter = observation.fitted(column).divisor[row] * law.unit.scale / law.measured.unit.scale
    # Enough digits to show the law's usual scatter, and no more.
    decimals = min(max(1 - math.floor(math.log10(scatter)), 0), 9)
    measured, expected = (
        with_unit(f"{value:z.{decimals}f}" if abs(value) < 1e12 else f"{value:.4g}", law.measured.unit.text)
        for value in values
    )
    bound = (
        ""
        if law.relation == "="
        else "at least "
        if (law.relation == ">=") == (law.measured.sign > 0)
        else "at most "
    )
    return f"{law.measured.text} measured {measured}, expected {bound}{expected}", bool(values[0] > values[1])


def _readings(observation: Observation, prior: Watched, row: int) -> str:
    readings = zip(observation.spec.variables, observation.series.values[row], strict=True)
    texts = [f"{each.name} {_reading(each, value)}" for each, value in readings if each.name in prior.sensors]
    return ", ".join(_shortened(texts, _MOST_SENSORS))


def _reading(variable: Variable, value: float) -> str:
    if math.isnan(value):
        return "missing"
    word = next((text for text, number in variable.text_values if number == value), None)
    return word or with_unit(f"{value:.6g}", variable.unit.text)


def _shortened(texts: list[str], most: int) -> list[str]:
    return texts if len(texts) <= most else [*texts[:most], f"{len(texts) - most} more"]


def with_unit(number: str, unit: str) -> str:
    return f"{number} {unit}".rstrip()


def _direction(above: bool) -> str:
    return "high" if above else "low"


def _described(text: str, subject: Declaration) -> str:
    return f"{text} - {' '.join(subject.description.split())}" if subject.description else text
