"""Many expressions in an order that lets like operations be done at once, as one table."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from kiteprior.language.expressions import Constant, Expression, Operation, Reading, Window, operands_of
from kiteprior.language.functions import beyond


@dataclass(frozen=True)
class Step:
    """Nodes that differ only in their operands."""

    nodes: list[Expression]
    ids: list[int]
    operands: list[tuple[int, ...]]  # For each place among the operands, every node's.


def operands_first(*expressions: Expression) -> list[Expression]:
    """Every distinct node, after its operands. No recursion: a long sum is a deep tree."""
    ordered: list[Expression] = []
    opened: set[int] = set()
    pending = [(expression, False) for expression in expressions]
    while pending:
        node, ready = pending.pop()
        if ready:
            ordered.append(node)
        elif id(node) not in opened:
            opened.add(id(node))
            pending.append((node, True))
            pending.extend((operand, False) for operand in reversed(operands_of(node)))
    return ordered


def program_of(expressions: Iterable[Expression]) -> list[Step]:
    depths: dict[int, int] = {}
    numbers: set[int] = set()  # The nodes that give one number, and no column.
    alike: dict[tuple[int, Hashable], list[Expression]] = defaultdict(list)
    for node in operands_first(*expressions):
        operands = [id(operand) for operand in operands_of(node)]
        depths[id(node)] = 1 + max((depths[operand] for operand in operands), default=0)
        flags = tuple(operand in numbers for operand in operands)
        if isinstance(node, Constant) or (
            flags and all(flags) and not (isinstance(node, Window) or beyond(node))
        ):
            numbers.add(id(node))
        alike[depths[id(node)], _kind(node, flags)].append(node)
    return [_step(nodes) for _, nodes in sorted(alike.items(), key=lambda item: item[0][0])]


def _kind(node: Expression, numbers: tuple[bool, ...]) -> Hashable:
    match node:
        case Constant() | Reading():
            return type(node).__name__
        case Window() if not all(numbers):
            return node.function, node.steps
        case Operation() if not (all(numbers) or beyond(node)):
            return node.operator, numbers
        case _:
            return id(node)


def _step(nodes: list[Expression]) -> Step:
    operands = zip(*(map(id, operands_of(node)) for node in nodes), strict=True)
    return Step(nodes, list(map(id, nodes)), list(operands))
