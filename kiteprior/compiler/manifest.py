"""The manifest of a compiled folder: what each row and column of the tensors stands for.

It holds no time of day, source position or path to the spec, so equal inputs give equal bytes.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from numpy.typing import NDArray

from kiteprior.compiler.clocks import waves
from kiteprior.compiler.margins import margins
from kiteprior.compiler.state import FittedState
from kiteprior.compiler.tensors import DESCRIPTOR_NAMES
from kiteprior.compiler.transform import lookback, variables_of
from kiteprior.data.series import Dataset, Note, Span
from kiteprior.language.expressions import Constant, readings
from kiteprior.language.spec import Constraint, Declaration, Equation, Spec, Variable

FORMAT = "kiteprior-compiled"
FORMAT_VERSION = 1


def describe_spec(spec: Spec) -> dict[str, Any]:
    modes = [{"name": each.name, "modes": list(each.names), "settle": each.settle} for each in spec.modes]
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "plant": spec.name,
        "description": spec.description,
        "step": spec.step,
        "time_unit": "cycle" if spec.counted else "s",
        "context": spec.context,
        "horizon": spec.horizon,
        "lookback": lookback(spec),
        "variables": [_variable(variable) for variable in spec.variables],
        "descriptors": list(DESCRIPTOR_NAMES),
        "edges": [{"source": edge.source, "target": edge.target, "lag": edge.lag} for edge in spec.edges],
        "residuals": [_residual(constraint) for constraint in spec.constraints],
        "margins": [asdict(margin) for margin in margins(spec)],
        "clock": [
            {"name": period.name, **asdict(shape)} for period in spec.periods for shape in waves(period)
        ],
        "calendars": [calendar.name for calendar in spec.calendars],
        "events": [
            {"name": each.name, "reads": list(readings(each.condition)), **_stated(each, "priority")}
            for each in spec.events
        ],
        **({"modes": modes} if modes else {}),
        **_reading(spec),
    }


def _reading(spec: Spec) -> dict[str, Any]:
    """How the data is read, where the spec says."""
    exclusions = [
        {"start": each.start.isoformat(), "end": each.end.isoformat(), "description": each.description}
        for each in spec.exclusions
    ]
    return {
        **_stated(spec, "average", "encoding"),
        **{name: asdict(layout) for name, layout in _stated(spec, "layout", "log").items()},
        **({"exclusions": exclusions} if exclusions else {}),
    }


def describe_data(
    dataset: Dataset, spans: tuple[Span, ...], state: FittedState, notes: list[Note]
) -> dict[str, Any]:
    series, first_row = [], 0
    for each in dataset.series:
        series.append(
            {"name": each.name, "first_row": first_row, "rows": len(each), "start": float(each.start)}
        )
        first_row += len(each)
    return {
        "series": series,
        "fitted_on": [{key: int(value) for key, value in asdict(span).items()} for span in spans],
        "state": state.to_json(),
        "notes": [{**asdict(note), "count": int(note.count)} for note in notes],
    }


def describe_tensors(tensors: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    return {name: {"shape": list(each.shape), "dtype": each.dtype.name} for name, each in tensors.items()}


def _variable(variable: Variable) -> dict[str, Any]:
    return {
        "name": variable.name,
        "column": variable.column,
        "kind": variable.kind,
        "unit": variable.unit.text,
        "range": [bound if math.isfinite(bound) else None for bound in variable.range],
        "warn": [bound if math.isfinite(bound) else None for bound in variable.warn],
        "known": variable.known,
        "description": variable.description,
        **_stated(variable, "scale", "offset", "shared", "time_columns", "quality_column", "external"),
    }


def _residual(constraint: Constraint) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "name": constraint.name,
        "kind": constraint.kind,
        "reads": list(variables_of(constraint)),
        "description": constraint.description,
        **_stated(constraint, "priority", "lasts"),
    }
    if isinstance(constraint, Equation):
        entry["unit"], entry["within"] = constraint.unit.text, constraint.within
        entry["unknowns"] = [regressor.text for regressor in constraint.regressors]
        entry |= _stated(constraint, "relation", "margin", "per_series", "circular")
        limit = constraint.limit
        later = {
            "curves": [
                {"text": curve.text, "inputs": [each.text for each in curve.inputs]}
                for curve in constraint.curves
            ],
            "relative_tolerance": constraint.tolerance is not None,
            "limit": isinstance(limit, Constant) and limit.value / constraint.unit.scale,
            "relative_limit": not isinstance(limit, Constant | None),
            "per_modes": constraint.per_modes and constraint.per_modes.name,
        }
        entry |= {key: value for key, value in later.items() if value}
    return entry


def _stated(declaration: Declaration | Spec, *names: str) -> dict[str, Any]:
    """Those of these fields that are not at their defaults."""
    defaults = {field.name: field.default for field in fields(declaration)}
    return {name: value for name in names if (value := getattr(declaration, name)) != defaults[name]}
