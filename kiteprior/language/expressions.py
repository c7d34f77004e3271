"""Checked expressions. Every value is in absolute SI; a condition is 1, 0 or NaN (unknown).

The checker has already expanded `let`s, converted units and rewritten `rate` with `lag`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Literal, assert_never

# One of + - * / ^ neg < <= > >= == != and or not, or the name of a function that is not a window.
Operator = str


@dataclass(frozen=True)
class Constant:
    value: float


@dataclass(frozen=True)
class Reading:
    """A variable or a label at the current row. A counter reads as its increment over the step."""

    name: str


@dataclass(frozen=True)
class Operation:
    operator: Operator
    operands: tuple["Expression", ...]


@dataclass(frozen=True)
class Window:
    """A function that reads earlier rows. Its entry in the table of functions says how far `steps` reach."""

    function: str
    operand: "Expression"
    steps: int


@dataclass(frozen=True)
class Lookup:
    """A `table`: linear between its points, and missing beyond its ends. `inputs` rise."""

    operand: "Expression"
    inputs: tuple[float, ...]
    outputs: tuple[float, ...]


@dataclass(frozen=True)
class Wave:
    """sin or cos of 2π·harmonic·(t mod period)/period, with t and the period in seconds or cycles."""

    function: Literal["sin", "cos"]
    period: float
    harmonic: int


@dataclass(frozen=True)
class LastRow:
    """True on the last row of a series that ran to failure."""


Expression = Constant | Reading | Operation | Window | Lookup | Wave | LastRow


def operands_of(node: Expression) -> tuple[Expression, ...]:
    match node:
        case Operation():
            return node.operands
        case Constant() | Reading() | Wave() | LastRow():
            return ()
        case Window() | Lookup():
            return (node.operand,)
        case _:
            assert_never(node)


def walk(expression: Expression) -> Iterator[Expression]:
    """Every distinct node, parents first. A `let` is shared between its uses, so it is visited once."""
    seen: set[int] = set()
    pending = [expression]
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        yield node
        pending.extend(reversed(operands_of(node)))


def expressions_in(owner: object) -> Iterator[Expression]:
    """Those of a spec or of any part of one, in the order of its fields."""
    if isinstance(owner, Expression):
        yield owner
    elif isinstance(owner, tuple):
        for part in owner:
            yield from expressions_in(part)
    elif is_dataclass(owner):
        for field in fields(owner):
            yield from expressions_in(getattr(owner, field.name))


def readings(expression: Expression) -> tuple[str, ...]:
    """The variables and labels that an expression reads, in order of first use."""
    return tuple(dict.fromkeys(node.name for node in walk(expression) if isinstance(node, Reading)))
