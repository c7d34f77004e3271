"""The functions of the language. The checker, the linter, the editors and the evaluator read this table."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from kiteprior.language.checker import values
from kiteprior.language.checker.grid import Grid
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Window
from kiteprior.language.faults import Fault
from kiteprior.language.rules.dimensions import BadDuration
from kiteprior.language.spec import UNBOUNDED
from kiteprior.language.syntax.tree import Node
from kiteprior.language.units import combine, difference_unit, si_unit

Interval = tuple[float, float]


class Function(NamedTuple):
    # The signature, and the help that editors show. `…` stands for any number of further arguments.
    usage: str
    # The unit rule, which builds the checked expression. None if a statement takes the call apart.
    check: Callable[["Application"], Value] | None
    # What computes it on arrays, by name, because linting imports no numpy. A window is given its
    # column and its steps, and a function with `…` two arguments at a time.
    evaluation: str = ""
    # The same on constants, so that the result is a constant too.
    fold: Callable[..., float] | None = None
    # Of a window of so many steps: how many rows before this one it reads.
    reach: Callable[[int], int] = lambda steps: steps - 1
    # What values it can take, given those of its operands. Lint finds impossible conditions by this.
    bounds: Callable[[Iterator[Interval]], Interval] = lambda operands: UNBOUNDED

    @property
    def name(self) -> str:
        return self.usage.partition("(")[0]

    @property
    def variadic(self) -> bool:
        return "…" in self.usage

    def takes(self, count: int) -> bool:
        commas = self.usage.count(",")
        return count >= commas if self.variadic else count == commas + 1


class Application(NamedTuple):
    """A call whose arguments are checked and of the right number."""

    function: Function
    node: Node
    arguments: list[Value]
    grid: Callable[[], Grid]  # Fails in the `step` statement, so only what needs the grid asks for it.

    def pointwise(self, **traits: Any) -> Value:
        return values.apply(self.function.name, self.node, self.arguments, self.function.fold, **traits)

    def window(self, least: int = 1, **traits: Any) -> Value:
        """Over `least` steps or more. It is in the unit of its operand, unless `traits` say otherwise."""
        name, (operand, duration) = self.function.name, self.arguments
        if values.constant_of(duration) < 0:
            message = "no expression may see the future"
            raise Fault(BadDuration, duration.node, message, "use a duration above zero")
        steps = self.grid().steps(duration, f"the duration of `{name}`", least, round_up=False)
        traits = {"unit": operand.unit, "points": operand.points, "increment": operand.increment} | traits
        return values.derive(
            Window(name, operand.expression, steps), self.node, [operand], bare=False, **traits
        )


def _abs(call: Application) -> Value:
    (operand,) = call.arguments
    return call.pointwise(unit=operand.unit, points=operand.points)


def _sqrt(call: Application) -> Value:
    (operand,) = call.arguments
    return call.pointwise(unit=values.raised_unit(operand.unit, 0.5, call.node))


def _dimensionless(call: Application) -> Value:
    (operand,) = call.arguments
    values.require_plain(operand, f"the argument of `{call.function.name}`")
    return call.pointwise()


def _extreme(call: Application) -> Value:
    unit = values.comparable(call.arguments, "compare")
    points = next((one.points for one in call.arguments if one.points is not None), None)
    extreme = values.chain(call.function.name, call.node, call.arguments, call.function.fold)
    return extreme._replace(unit=unit, points=points)


def _lag(call: Application) -> Value:
    operand, _ = call.arguments
    return call.window(truth=operand.truth)


def _std(call: Application) -> Value:
    operand, _ = call.arguments
    return call.window(least=2, unit=difference_unit(operand.unit), points=0)


def _rate(call: Application) -> Value:
    """Written out with `lag`, so it needs no evaluation of its own."""
    (operand,), node, grid = call.arguments, call.node, call.grid()
    before = values.derive(Window("lag", operand.expression, 1), node, [operand])
    change = values.apply("-", node, [operand, before])
    unit = si_unit(combine(operand.dimension, grid.unit.dimension, -1))
    unit = difference_unit(operand.unit) if grid.counted else unit
    return values.apply("/", node, [change, Value(Constant(grid.step), node)], unit=unit, points=0)


def _magnitudes(operands: Iterator[Interval]) -> Interval:
    low, high = next(operands)
    return max(low, -high, 0), max(high, -low)


def _not_negative(operands: Iterator[Interval]) -> Interval:
    return 0, math.inf


def _endwise(pick: Callable[[Iterable[float]], float]) -> Callable[[Iterator[Interval]], Interval]:
    def bounds(operands: Iterator[Interval]) -> Interval:
        lows, highs = zip(*operands, strict=True)
        return pick(lows), pick(highs)

    return bounds


_WINDOWS = "kiteprior.compiler.windows"
FUNCTIONS = {
    function.name: function
    for function in (
        Function("abs(x)", _abs, "numpy:abs", fold=abs, bounds=_magnitudes),
        Function("sqrt(x)", _sqrt, "numpy:sqrt", fold=math.sqrt, bounds=_not_negative),
        Function("exp(x)", _dimensionless, "numpy:exp", fold=math.exp, bounds=_not_negative),
        Function("log(x)", _dimensionless, "numpy:log", fold=math.log),
        Function("min(a, b, …)", _extreme, "numpy:minimum", fold=min, bounds=_endwise(min)),
        Function("max(a, b, …)", _extreme, "numpy:maximum", fold=max, bounds=_endwise(max)),
        Function("lag(x, duration)", _lag, f"{_WINDOWS}:lag", reach=lambda steps: steps),
        Function("rate(x)", _rate),
        Function("mean(x, duration)", Application.window, f"{_WINDOWS}:mean", bounds=next),
        Function("std(x, duration)", _std, f"{_WINDOWS}:std", bounds=_not_negative),
        Function("fit(a, b, …)", None),
        Function("curve(x, …)", None),
    )
}
# What `for` is written out with. It cannot be called by name.
LASTED = Function("lasted(condition, duration)", None, f"{_WINDOWS}:lasted")
COMPUTED = FUNCTIONS | {LASTED.name: LASTED}
