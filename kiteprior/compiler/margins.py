"""Distances to the thresholds that a spec states: those of its events, then its `warn` bounds."""

import math
from collections.abc import Iterator

from kiteprior.compiler.tensors import Margin
from kiteprior.language.expressions import Constant, Expression, LastRow, Operation, Reading, Window, walk
from kiteprior.language.functions import LASTED
from kiteprior.language.spec import Spec, Variable


def margins(spec: Spec) -> tuple[Margin, ...]:
    """The channels of `scaled_margins`, in order."""
    return tuple(margin for margin, _ in margin_distances(spec))


def margin_distances(spec: Spec) -> list[tuple[Margin, Expression]]:
    """Each margin with its distance, which is positive on the side of the event or of the warning."""
    labels = {label.name for label in spec.labels}
    found = []
    for event in spec.events:
        distances = (each for each in _distances(event.condition) if _reads_sensors_only(each, labels))
        for number, distance in enumerate(distances, start=1):
            found.append((Margin(f"{event.name}:{number}", "event", event.name), distance))
    for variable in spec.variables:
        found.extend(_warn_distances(variable))
    return found


def _distances(condition: Expression) -> Iterator[Expression]:
    seen: set[tuple[int, bool, int]] = set()
    pending = [(condition, False, 0)]
    while pending:
        node, negated, delay = pending.pop()
        if (id(node), negated, delay) in seen:
            continue
        seen.add((id(node), negated, delay))
        if isinstance(node, Window) and node.function == "lag":
            pending.append((node.operand, negated, delay + node.steps))
        elif isinstance(node, Window) and node.function == LASTED.name:
            pending.append((node.operand, negated, delay))
        elif isinstance(node, Operation) and node.operator in ("and", "or", "not"):
            negated ^= node.operator == "not"
            pending.extend((operand, negated, delay) for operand in reversed(node.operands))
        elif isinstance(node, Operation) and node.operator in ("<", "<=", ">", ">="):
            rising = (node.operator in (">", ">=")) != negated
            distance = Operation("-", node.operands if rising else node.operands[::-1])
            yield Window("lag", distance, delay) if delay else distance


def _reads_sensors_only(distance: Expression, labels: set[str]) -> bool:
    nodes = list(walk(distance))
    names = {node.name for node in nodes if isinstance(node, Reading)}
    return bool(names) and not names & labels and not any(isinstance(node, LastRow) for node in nodes)


def _warn_distances(variable: Variable) -> Iterator[tuple[Margin, Expression]]:
    for side, bound in zip(("low", "high"), variable.warn, strict=True):
        if math.isfinite(bound):
            pair = (Reading(variable.name), Constant(bound * variable.unit.scale + variable.unit.offset))
            distance = Operation("-", pair if side == "high" else pair[::-1])
            yield Margin(f"{variable.name}:{side}", "warn", variable.name), distance
