"""What a suggested law is made of: each term as it is written, and as it is computed."""

from dataclasses import dataclass, field
from enum import Enum, auto

from kiteprior.compiler.clocks import waves
from kiteprior.language.expressions import Constant, Expression, Operation, Reading, Window
from kiteprior.language.spec import Period, Spec, Variable
from kiteprior.language.writing import duration


class Form(Enum):
    READING = auto()
    LAG = auto()
    RATE = auto()
    MEAN = auto()
    MEAN_OVER_STEP = auto()
    PEERS = auto()
    SQUARE = auto()
    PRODUCT = auto()
    CURVE = auto()
    PERIOD = auto()


@dataclass(frozen=True)
class Term:
    text: str
    form: Form
    sensors: tuple[str, ...] = field(compare=False)
    # Up to a constant factor, which a `fit` absorbs. A period has one for each wave, a curve its input.
    expressions: tuple[Expression, ...] = field(compare=False)


def reading(sensor: str) -> Term:
    return Term(sensor, Form.READING, (sensor,), (Reading(sensor),))


def lagged(spec: Spec, sensor: str, steps: int) -> Term:
    text = f"lag({sensor}, {span(spec, steps)})"
    return Term(text, Form.LAG, (sensor,), (Window("lag", Reading(sensor), steps),))


def rate(sensor: str) -> Term:
    change = Operation("-", (Reading(sensor), Window("lag", Reading(sensor), 1)))
    return Term(f"rate({sensor})", Form.RATE, (sensor,), (change,))


def running_mean(spec: Spec, sensor: str, steps: int) -> Term:
    """For a slow response. `smooth` fits it better, but raises a false alarm at the start of each file."""
    text = f"mean({sensor}, {span(spec, steps)})"
    return Term(text, Form.MEAN, (sensor,), (Window("mean", Reading(sensor), steps),))


def mean_over_step(spec: Spec, flow: Variable) -> Term:
    """A flow as a balance with storage reads it, and to scale."""
    value: Expression = Reading(flow.name)
    if flow.counter:
        value = Operation("/", (value, Constant(spec.step)))
    elif not flow.averaged:
        value = Operation("/", (Operation("+", (value, Window("lag", value, 1))), Constant(2.0)))
    return Term(flow.name, Form.MEAN_OVER_STEP, (flow.name,), (value,))


def peers(sensor: str) -> Term:
    return Term(f"peers({sensor})", Form.PEERS, (sensor,), (Operation("peers", (Reading(sensor),)),))


def square(sensor: str) -> Term:
    return Term(f"{sensor}^2", Form.SQUARE, (sensor,), (Operation("*", (Reading(sensor), Reading(sensor))),))


def difference(first: str, second: str) -> Term:
    expression = Operation("-", (Reading(first), Reading(second)))
    return Term(f"({first} - {second})", Form.READING, (first, second), (expression,))


def combined(left: Term, operator: str, right: Term) -> Term:
    expression = Operation(operator, (*left.expressions, *right.expressions))
    return Term(
        f"{left.text} {operator} {right.text}", Form.PRODUCT, left.sensors + right.sensors, (expression,)
    )


def is_product(term: Term) -> bool:
    """And no ratio."""
    return (
        term.form is Form.PRODUCT
        and isinstance(whole := term.expressions[0], Operation)
        and whole.operator == "*"
    )


def curve(sensor: str) -> Term:
    return Term(f"curve({sensor})", Form.CURVE, (sensor,), (Reading(sensor),))


def clock(period: Period) -> Term:
    return Term(period.name, Form.PERIOD, (), tuple(waves(period)))


def span(spec: Spec, steps: int) -> str:
    return duration(steps * spec.step, spec.counted)
