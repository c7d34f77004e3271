"""What the spec says already, so that it is not proposed again."""

from collections.abc import Iterable

from kiteprior.compiler.equation_rows import spread_inputs
from kiteprior.compiler.transform import variables_of
from kiteprior.language.expressions import Expression, Window, readings, walk
from kiteprior.language.spec import Equation, Rule, Spec


class Written:
    def __init__(self, spec: Spec) -> None:
        self._equations = [each for each in spec.constraints if isinstance(each, Equation)]
        self._rules = [each for each in spec.constraints if isinstance(each, Rule)]
        self.ruled = {name for rule in self._rules for name in readings(rule.holds)}
        # For each sensor that a law holds to a level, the sensors that give that level.
        self.explained: dict[str, tuple[str, ...]] = {}
        self.followed: set[str] = set()  # Sensors that a law holds to their own past.
        self.balanced: dict[str, tuple[str, ...]] = {}  # By sensor: those of its balance with storage.
        # A law of few sensors has the least choice of which it explains, so it chooses first.
        for equation in sorted(self._equations, key=lambda each: len(_stated(each))):
            remembered = _remembered(equation)
            own = remembered if equation.kind == "conserve" else remembered.intersection(_stated(equation))
            if own:
                self.followed |= own
                if equation.kind == "conserve":
                    self.balanced |= dict.fromkeys(variables_of(equation), variables_of(equation))
            elif free := [name for name in _stated(equation) if name not in self.explained]:
                self.explained[free[0]] = tuple(name for name in variables_of(equation) if name != free[0])

    def relates(self, sensors: Iterable[str]) -> bool:
        """Whether one law reads all of these."""
        return any(set(sensors) <= set(variables_of(each)) for each in self._equations)

    def rules_over(self, sensors: Iterable[str]) -> bool:
        return any(set(sensors) <= set(variables_of(each)) for each in self._rules)

    def controls(self, status: str) -> bool:
        return any(each.name == f"control_{status}" for each in self._rules)


def _stated(equation: Equation) -> list[str]:
    """The sensors outside its `fit`."""
    return list(dict.fromkeys(name for term in equation.terms for name in readings(term.value)))


def _remembered(equation: Equation) -> set[str]:
    """The sensors whose earlier rows it reads."""
    parts: list[Expression] = [each.value for each in equation.terms]
    parts += [*(each.value for each in equation.regressors), *spread_inputs(equation)]
    windows = (node for part in parts for node in walk(part) if isinstance(node, Window))
    return {name for window in windows for name in readings(window)}
