"""What every format shows, with the wording and colours that they share."""

from dataclasses import dataclass

from kiteprior.language.expressions import expressions_in, readings
from kiteprior.language.spec import Constraint, Spec, Variable
from kiteprior.language.writing import duration

_FILLS = ("#dbeafe", "#dcfce7", "#fef3c7", "#fce7f3", "#ede9fe", "#cffafe", "#ffedd5", "#ecfccb", "#e5e7eb")
INK, EDGE_COLOUR, LAG_COLOUR = "#1f2937", "#64748b", "#c2410c"


@dataclass(frozen=True)
class Box:
    name: str
    detail: str  # The kind and the unit.
    description: str
    fill: str


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    lag: str  # Empty if the effect is immediate.


@dataclass(frozen=True)
class Diagram:
    title: str
    variables: dict[str, Box]
    arrows: list[Arrow]
    laws: list[tuple[Box, list[str]]]  # Each with the variables that it reads.


def diagram_of(spec: Spec, laws: bool) -> Diagram:
    kinds = {kind: index for index, kind in enumerate(dict.fromkeys(one.kind for one in spec.variables))}
    variables = {one.name: _variable(one, _FILLS[kinds[one.kind] % len(_FILLS)]) for one in spec.variables}
    lags: dict[tuple[str, str], list[int]] = {}
    for edge in spec.edges:
        lags.setdefault((edge.source, edge.target), []).append(edge.lag)
    return Diagram(
        plain(f"{spec.name}: {spec.description}" if spec.description else spec.name),
        variables,
        [Arrow(source, target, _lag_text(spec, steps)) for (source, target), steps in lags.items()],
        [_law(one) for one in spec.constraints] if laws else [],
    )


def plain(text: str) -> str:
    """One line with no control characters, which XML forbids and the other formats act on."""
    return "".join(one if one.isprintable() else " " for one in text)


def _variable(variable: Variable, fill: str) -> Box:
    detail = f"{variable.kind} [{variable.unit.text}]" if variable.unit.text else variable.kind
    return Box(variable.name, plain(detail), plain(variable.description), fill)


def _law(constraint: Constraint) -> tuple[Box, list[str]]:
    names = dict.fromkeys(name for part in expressions_in(constraint) for name in readings(part))
    return Box(constraint.name, constraint.kind, plain(constraint.description), "#ffffff"), list(names)


def _lag_text(spec: Spec, lags: list[int]) -> str:
    return ", ".join(duration(lag * spec.step, spec.counted) for lag in lags) if any(lags) else ""
