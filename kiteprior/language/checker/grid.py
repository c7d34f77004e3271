"""The step grid, which turns durations into counts of rows."""

import math
from dataclasses import dataclass

from kiteprior.language import limits
from kiteprior.language.checker.values import Value
from kiteprior.language.faults import Fault
from kiteprior.language.rules.dimensions import BadDuration
from kiteprior.language.rules.structure import LimitExceeded
from kiteprior.language.spec import Unit
from kiteprior.language.syntax.tree import Node
from kiteprior.language.units import parse_unit


@dataclass(frozen=True)
class Grid:
    step: float
    unit: Unit
    node: Node

    @classmethod
    def of(cls, step: Value) -> "Grid":
        if not step.bare and step.dimension != parse_unit("s").dimension:
            hint = "write a time such as `step 1 min`, or `step 1` for counted cycles"
            raise Fault(BadDuration, step.node, f"the step is {step.in_words}, which is not a time", hint)
        if not step.constant or not 1e-9 <= step.constant <= 1e12:
            hint = "a step lies between a nanosecond and 10^12 seconds or cycles"
            raise Fault(BadDuration, step.node, "the step must be above zero and of a usable size", hint)
        return cls(step.constant, step.unit, step.node)

    @property
    def counted(self) -> bool:
        return not self.unit.text

    def show(self, steps: float) -> str:
        return f"{steps * self.step / self.unit.scale:.10g} {self.unit.text}".strip()

    def length(self, duration: Value, what: str) -> float:
        """In seconds or cycles."""
        amount, related = duration.constant or 0.0, [(self.node, "the step")]
        if self.counted and not duration.bare:
            hint = "drop the unit, or give `step` one"
            raise Fault(
                BadDuration, duration.node, f"steps are counted, so {what} is a bare count", hint, related
            )
        if duration.dimension != self.unit.dimension and not (duration.bare and amount == 0):
            hint = f"write a time, such as `{self.show(amount if duration.bare else 6)}`"
            raise Fault(
                BadDuration, duration.node, f"{what} must be a time, not {duration.in_words}", hint, related
            )
        if amount / self.step > limits.STEPS:
            message = f"{what} is more than {limits.STEPS:,} steps"
            raise Fault(LimitExceeded, duration.node, message, "shorten it, or use a longer step", related)
        return amount

    def steps(self, duration: Value, what: str, least: int, round_up: bool) -> int:
        exact = max(self.length(duration, what) / self.step, -1)
        whole = math.isclose(exact, round(exact), rel_tol=1e-9)
        count = round(exact) if whole else math.ceil(exact)
        related = [(self.node, "the step")]
        if count < least or exact < 0:
            message = f"{what} must be at least {self.show(least)}"
            raise Fault(BadDuration, duration.node, message, f"write `{self.show(least)}` or more", related)
        if not whole and not round_up:
            message = f"{what} is {exact:.6g} steps, not a whole number"
            raise Fault(
                BadDuration, duration.node, message, f"the next whole step is `{self.show(count)}`", related
            )
        return count
