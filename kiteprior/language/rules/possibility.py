"""Decides whether a condition can come out true or false, given the variables' ranges.

It errs one way only: what it calls impossible is impossible.
"""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise

from kiteprior.language.checker.values import tidy
from kiteprior.language.expressions import (
    Constant,
    Expression,
    Lookup,
    Operation,
    Reading,
    Window,
    operands_of,
)
from kiteprior.language.functions import COMPUTED, LASTED, Interval
from kiteprior.language.rules.linear import ONE, Form, Forms
from kiteprior.language.spec import UNBOUNDED, Variable

Goal = tuple[Expression, bool]
_Test = tuple[Callable[[float, float], bool], float, bool]  # Comparison, threshold, wanted outcome.
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_STEPS = 300  # Of one search; past them the answer is "possible".


class Possibility:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self._variables = {variable.name: variable for variable in variables}
        self._forms = Forms()
        self._intervals: dict[int, Interval] = {}

    def can(self, *goals: Goal) -> bool:
        """Whether all the conditions can have their wanted outcomes at once."""
        branches: list[tuple[tuple[Goal, ...], dict[Hashable, tuple[_Test, ...]]]] = [(goals, {})]
        for _ in range(_STEPS):
            if not branches:
                return False
            pending, tests = branches.pop()
            if not pending:
                return True
            (condition, wanted), rest = pending[0], pending[1:]
            match condition:
                case Operation("not", (operand,)):
                    branches.append((((operand, not wanted), *rest), tests))
                case Operation("and" | "or" as name, operands) if (name == "and") == wanted:
                    branches.append(((*((one, wanted) for one in operands), *rest), tests))
                case Operation("and" | "or", operands):
                    branches += [(((one, wanted), *rest), dict(tests)) for one in operands]
                case Operation(name, (left, right)) if name in _COMPARISONS:
                    if self._assume(name, self._forms.of([left, Operation("neg", (right,))]), wanted, tests):
                        branches.append((rest, tests))
                case Window(LASTED.name, operand) if wanted:
                    branches.append((((operand, True), *rest), tests))
                case Window(LASTED.name, operand):  # It failed on some row, perhaps not on this one.
                    branches += [(rest, tests)] * self.can((operand, False))
                case _:
                    branches.append((rest, tests))
        return True

    def _assume(self, name: str, form: Form, wanted: bool, tests: dict[Hashable, tuple[_Test, ...]]) -> bool:
        """Add `form name 0` to what is assumed of that same sum, and see if any value is left for it."""
        constant = form.pop(ONE, 0.0)
        lead = form[min(form)] if form else 1.0
        form = {atom: tidy(coefficient / lead) for atom, coefficient in form.items()}
        compare = _COMPARISONS[_MIRRORED.get(name, name) if lead < 0 else name]
        key = frozenset(form.items())
        assumed = tests[key] = (*tests.get(key, ()), (compare, tidy(-constant / lead), wanted))
        self._forms.spend(len(assumed) ** 2)
        candidates = self._candidates(form, [threshold for _, threshold, _ in assumed])
        return any(all(test(value, at) == outcome for test, at, outcome in assumed) for value in candidates)

    def _candidates(self, form: Form, thresholds: list[float]) -> list[float]:
        """One value from each stretch between the thresholds."""
        if len(form) == 1 and self._is_switch(self._forms.expressions[min(form)[0]]):
            return [0.0, 1.0]
        low, high = map(tidy, self._sum_interval(form))
        points = sorted({low, high, *(one for one in thresholds if low <= one <= high)})
        middles = [
            0.0 if math.isnan(left + right) else (left + right) / 2 for left, right in pairwise(points)
        ]
        return points + middles

    def _is_switch(self, expression: Expression) -> bool:
        variable = self._variables.get(expression.name) if isinstance(expression, Reading) else None
        return bool(variable and variable.kind == "status" and not variable.text_values)

    def _sum_interval(self, form: Form) -> Interval:
        low = high = 0.0
        for (number, _), coefficient in form.items():
            one, other = (end * coefficient for end in self._atom_interval(number))
            low, high = low + min(one, other), high + max(one, other)
        return (low, high) if low <= high else UNBOUNDED

    def _atom_interval(self, number: int) -> Interval:
        if number not in self._intervals:
            self._intervals[number] = (1, 1) if number < 0 else self._measure(self._forms.expressions[number])
        return self._intervals[number]

    def interval(self, expression: Expression) -> Interval:
        """The lowest and highest values that it can take, or wider."""
        return self._sum_interval(self._forms.of([expression]))

    def _measure(self, expression: Expression) -> Interval:
        match expression:
            case Reading() if self._is_switch(expression):
                return 0, 1
            case Reading(name) if (variable := self._variables.get(name)) and not variable.counter:
                low, high = (end * variable.unit.scale + variable.unit.offset for end in variable.range)
                return (low, high) if low <= high else UNBOUNDED
            case Lookup(outputs=outputs):
                return min(outputs), max(outputs)
            case Window(name) | Operation(name) if name in COMPUTED:
                return COMPUTED[name].bounds(map(self.interval, operands_of(expression)))
            case Operation("*", (left, right)):
                ends = [a * b if a and b else 0.0 for a in self.interval(left) for b in self.interval(right)]
                return min(ends), max(ends)
            case Operation("^", (_, Constant(power))) if power % 2 == 0:
                return 0, math.inf
            case Operation(name) if name in (*_COMPARISONS, "and", "or", "not"):
                return 0, 1
        return UNBOUNDED
