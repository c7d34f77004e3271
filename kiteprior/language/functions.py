"""The functions of the language. The checker, the linter, the editors and the evaluator read this table."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

from kiteprior.language.checker import values
from kiteprior.language.checker.grid import Grid
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression, Operation, Window, expressions_in, walk
from kiteprior.language.faults import Fault
from kiteprior.language.rules.dimensions import BadDuration, DimensionMismatch, OffsetMisuse
from kiteprior.language.spec import DIMENSIONLESS, UNBOUNDED, Spec
from kiteprior.language.syntax.tree import Node
from kiteprior.language.units import difference_unit, family_of
from kiteprior.language.written_units import rate_unit

Interval = tuple[float, float]
_TWIN = "circular_"


class Beyond(Enum):
    PAST = auto()  # Every earlier row, however long ago.
    FLEET = auto()  # The other series.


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
    # What it reads that the rows within reach cannot tell. Its values are then carried with the series.
    beyond: Beyond | None = None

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
        steps = self.grid().steps(
            duration, f"the duration of `{name.removeprefix(_TWIN)}`", least, round_up=False
        )
        window = Window(name, operand.expression, steps)
        return values.derive(window, self.node, [operand], **(_like(operand) | traits))

    def carried(self, operand: Value, *constants: float, **traits: Any) -> Value:
        """Of a function that reads `beyond`. It is in the unit of `operand`, unless `traits` differ."""
        parts = [operand, *(Value(Constant(number), self.node) for number in constants)]
        return values.apply(self.function.name, self.node, parts, **(_like(operand) | traits))


def _like(operand: Value) -> dict[str, Any]:
    return {
        "unit": operand.unit,
        "points": operand.points,
        "increment": operand.increment,
        "bare": False,
        "bearings": operand.bearings,
    }


def _times(value: Value, factor: float, **traits: Any) -> Value:
    return values.apply("*", value.node, [value, Value(Constant(factor), value.node)], **traits)


def _abs(call: Application) -> Value:
    (operand,) = call.arguments
    offset = isinstance(operand.expression, Operation) and operand.expression.operator in ("+", "-")
    if offset and operand.bearings is not None:  # `abs(wind - 350 deg)` is how far it lies from 350 deg.
        call = call._replace(arguments=[values.short_way(operand)])
    return call.pointwise(unit=operand.unit, points=operand.points)


def _sqrt(call: Application) -> Value:
    (operand,) = call.arguments
    return call.pointwise(unit=values.raised_unit(operand.unit, 0.5, call.node))


def _dimensionless(call: Application) -> Value:
    (operand,) = call.arguments
    values.require_plain(operand, f"the argument of `{call.function.name}`")
    return call.pointwise()


def _of_angle(call: Application) -> Value:
    (angle,) = call.arguments
    message = f"`{call.function.name}` takes an angle or a plain number, and this is {angle.in_words}"
    if angle.dimension != DIMENSIONLESS or family_of(angle.unit.text) not in (None, family_of("rad")):
        hint = f"multiply it by the angle that one unit stands for, such as `1 deg / 1 [{angle.unit.text}]`"
        raise Fault(DimensionMismatch, angle.node, message, hint)
    return call.pointwise()


def _missing(call: Application) -> Value:
    return call.pointwise(truth=True, bare=False)


def _if(call: Application) -> Value:
    condition, *branches = call.arguments
    condition, unit = values.as_condition(condition), values.comparable(branches, "choose between")
    if truth := all(one.truth for one in branches):
        branches = [values.as_condition(one) for one in branches]
    amounts = [one for one in branches if one.constant != 0]
    return call._replace(arguments=[condition, *branches]).pointwise(
        unit=unit,
        points=next((one.points for one in branches if one.points is not None), None),
        increment=bool(amounts) and all(one.increment for one in amounts),
        bearings=next((one.bearings for one in branches if one.bearings is not None), None),
        truth=truth,
        bare=False,
    )


def _extreme(call: Application) -> Value:
    unit = values.comparable(call.arguments, "compare")
    points = next((one.points for one in call.arguments if one.points is not None), None)
    extreme = values.chain(call.function.name, call.node, call.arguments, call.function.fold)
    return extreme._replace(unit=unit, points=points)


def _one_row(call: Application) -> Value:
    """A window that picks one of its rows, so that of a condition it is a condition."""
    operand, _ = call.arguments
    return call.window(truth=operand.truth)


def _on_the_compass(call: Application) -> Application:
    """For a direction, the function's twin that knows of north."""
    return call._replace(function=_CIRCULAR[call.function.name]) if call.arguments[0].bearings else call


def _mean(call: Application) -> Value:
    return _on_the_compass(call).window()


def _std(call: Application) -> Value:
    operand, _ = call.arguments
    return _on_the_compass(call).window(least=2, unit=difference_unit(operand.unit), points=0, bearings=None)


def _sum(call: Application) -> Value:
    """Written out with `mean`, so that a blank row counts as an average one and not as nothing."""
    operand, _ = call.arguments
    if operand.unit.offset and operand.points:
        message = f"a sum of absolute values {operand.in_words} has no meaning"
        hint = f"sum a difference, such as `{operand.node.text[:60]} - 0 {operand.unit.text}`, or use `mean`"
        raise Fault(OffsetMisuse, operand.node, message, hint)
    window = call.window()
    assert isinstance(window.expression, Window)
    mean = window._replace(expression=replace(window.expression, function="mean"))
    return _times(mean, window.expression.steps, unit=operand.unit, points=0 if operand.points == 0 else None)


def _smooth(call: Application) -> Value:
    (operand, duration), grid = call.arguments, call.grid()
    if values.constant_of(duration) <= 0:
        message = "the time constant of `smooth` must be above zero"
        raise Fault(BadDuration, duration.node, message, f"write one such as `{grid.show(3)}`")
    return _on_the_compass(call).carried(
        operand, grid.length(duration, "the time constant of `smooth`") / grid.step
    )


def _since(call: Application) -> Value:
    (condition,), grid = call.arguments, call.grid()
    return _times(call.carried(values.as_condition(condition)), grid.step, unit=grid.unit)


def _peers(call: Application) -> Value:
    (operand,) = call.arguments
    return _on_the_compass(call).carried(operand)


def _rate(call: Application) -> Value:
    """Written out with `lag`, so it needs no evaluation of its own."""
    (operand,), node, grid = call.arguments, call.node, call.grid()
    before = values.derive(Window("lag", operand.expression, 1), node, [operand])
    change = values.apply("-", node, [operand, before])
    change = change if operand.bearings is None else values.short_way(change)
    unit = difference_unit(operand.unit) if grid.counted else rate_unit(operand.unit, grid.unit)
    return values.apply("/", node, [change, Value(Constant(grid.step), node)], unit=unit, points=0)


def _magnitudes(operands: Iterator[Interval]) -> Interval:
    low, high = next(operands)
    return max(low, -high, 0), max(high, -low)


def _not_negative(operands: Iterator[Interval]) -> Interval:
    return 0, math.inf


def _within(low: float, high: float) -> Callable[[Iterator[Interval]], Interval]:
    return lambda operands: (low, high)


def _either_branch(operands: Iterator[Interval]) -> Interval:
    _, one, other = operands
    return min(one[0], other[0]), max(one[1], other[1])


def _endwise(pick: Callable[[Iterable[float]], float]) -> Callable[[Iterator[Interval]], Interval]:
    def bounds(operands: Iterator[Interval]) -> Interval:
        lows, highs = zip(*operands, strict=True)
        return pick(lows), pick(highs)

    return bounds


_WINDOWS = "kiteprior.compiler.windows"
_COMPILED = "kiteprior.compiler.functions"
_COMPASS = "kiteprior.compiler.directions"
FUNCTIONS = {
    function.name: function
    for function in (
        Function("abs(x)", _abs, "numpy:abs", fold=abs, bounds=_magnitudes),
        Function("sqrt(x)", _sqrt, "numpy:sqrt", fold=math.sqrt, bounds=_not_negative),
        Function("exp(x)", _dimensionless, "numpy:exp", fold=math.exp, bounds=_not_negative),
        Function("log(x)", _dimensionless, "numpy:log", fold=math.log),
        Function("sin(x)", _of_angle, "numpy:sin", fold=math.sin, bounds=_within(-1, 1)),
        Function("cos(x)", _of_angle, "numpy:cos", fold=math.cos, bounds=_within(-1, 1)),
        Function("min(a, b, …)", _extreme, "numpy:minimum", fold=min, bounds=_endwise(min)),
        Function("max(a, b, …)", _extreme, "numpy:maximum", fold=max, bounds=_endwise(max)),
        Function("if(condition, a, b)", _if, f"{_COMPILED}:choose", bounds=_either_branch),
        Function("missing(x)", _missing, f"{_COMPILED}:missing", bounds=_within(0, 1)),
        Function("lag(x, duration)", _one_row, f"{_WINDOWS}:lag", reach=lambda steps: steps),
        Function("rate(x)", _rate),
        Function("mean(x, duration)", _mean, f"{_WINDOWS}:mean", bounds=next),
        Function("std(x, duration)", _std, f"{_WINDOWS}:std", bounds=_not_negative),
        Function("sum(x, duration)", _sum),
        Function("highest(x, duration)", _one_row, f"{_WINDOWS}:highest", bounds=next),
        Function("lowest(x, duration)", _one_row, f"{_WINDOWS}:lowest", bounds=next),
        Function("smooth(x, duration)", _smooth, f"{_COMPILED}:smooth", bounds=next, beyond=Beyond.PAST),
        Function("since(condition)", _since, f"{_COMPILED}:since", bounds=_not_negative, beyond=Beyond.PAST),
        Function("peers(x)", _peers, f"{_COMPILED}:median", bounds=next, beyond=Beyond.FLEET),
        Function("fit(a, b, …)", None),
        Function("curve(x, …)", None),
    )
}
# What `for` is written out with. It cannot be called by name.
LASTED = Function("lasted(condition, duration)", None, f"{_WINDOWS}:lasted")
# What directions are written out with. Nor can these be called.
_CIRCULAR = {
    name: Function(_TWIN + FUNCTIONS[name].usage, None, f"{_COMPASS}:{name}", beyond=FUNCTIONS[name].beyond)
    for name in ("mean", "std", "smooth", "peers")
}
_SHORT_WAY = Function(
    f"{values.SHORT_WAY}(x)", None, f"{_COMPASS}:short_way", bounds=_within(-math.pi, math.pi)
)
COMPUTED = FUNCTIONS | {one.name: one for one in (LASTED, _SHORT_WAY, *_CIRCULAR.values())}


def beyond(node: Expression) -> Beyond | None:
    function = COMPUTED.get(node.operator) if isinstance(node, Operation) else None
    return function.beyond if function else None


def carried_calls(spec: Spec) -> tuple[Operation, ...]:
    """The distinct calls that read beyond their reach, in an order that depends on the spec alone."""
    nodes = (node for expression in expressions_in(spec) for node in walk(expression))
    return tuple(dict.fromkeys(node for node in nodes if isinstance(node, Operation) and beyond(node)))
