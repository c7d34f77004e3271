"""`control`: a device that is switched on and off at two levels."""

from kiteprior.language.checker import clauses, terms, values
from kiteprior.language.checker.draft import Constraining, Draft
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression, Operation, Reading, readings
from kiteprior.language.faults import Fault
from kiteprior.language.rules.names import MisusedName
from kiteprior.language.rules.physics import BadControl
from kiteprior.language.spec import Edge, Rule
from kiteprior.language.syntax.formulas import formula
from kiteprior.language.syntax.statement import PRIORITY_WORDS, Within
from kiteprior.language.syntax.tree import Node, Token, one, optional, token

_NO_SLACK = Constant(0.0)


class Switching(Node):
    direction = token("'below'", "'above'")
    level = formula()

    @property
    def below(self) -> bool:
        return self.direction.text == "below"

    def passed(self, driver: Value, level: Value, slack: Expression = _NO_SLACK) -> Expression:
        threshold, shift = level.expression, terms.with_sign(-1 if self.below else 1, slack)
        if slack != _NO_SLACK and isinstance(threshold, Constant) and isinstance(shift, Constant):
            # 6.3 + 0.02 falls just short of 6.32, which a sensor may well read.
            threshold = Constant(values.tidy(threshold.value + shift.value))
        elif slack != _NO_SLACK:
            threshold = Operation("+", (threshold, shift))
        return Operation("<" if self.below else ">", (driver.expression, threshold))


class On(Switching):
    kind = "on"


class Off(Switching):
    kind = "off"


class ControlStatement(Constraining):
    kind = "control"
    example = "control pump by level on below 1 m off above 5 m"
    opens_with = "name"
    words = ("by", "on", "off", "below", "above", "within", "of", "for", *PRIORITY_WORDS)
    offers = "values"
    repeat_hint = "keep one `control` and add a `rule`"

    device = formula(0)  # A name, unless a component was given something else for it.
    driver = formula(1)
    on = one(On)
    off = one(Off)
    within = optional(Within)

    @property
    def subject(self) -> Node:
        return self.device

    @property
    def declarations(self) -> list[tuple[str, Token]]:
        return [(f"control_{self.name}", self.device.first)]

    def declaration(self, draft: Draft) -> Rule:
        formulas, on, off = draft.formulas, self.on, self.off
        clauses.refuse_repeats(self, draft)
        steps = clauses.lasts(self, formulas)
        switch, driver, start, stop = terms.inputs([self.device, self.driver, on.level, off.level], formulas)
        if not (isinstance(switch.expression, Reading) and switch.truth):
            related = [(switch.variable.token, "declared here")] if switch.variable else []
            message = f"`{switch.node.text}` is not a status, so it cannot be switched on and off"
            raise Fault(
                BadControl,
                switch.node,
                message,
                "declare it as `var NAME : status`, or write a `rule`",
                related,
            )
        if not driver.variable:
            raise Fault(
                MisusedName, driver.node, "a control is driven by a variable", "name the sensor after `by`"
            )
        values.comparable([driver, start, stop], "compare")
        self._check_order(start, stop)
        slack = self._slack(driver, formulas)
        running, name = values.as_condition(switch).expression, switch.expression.name
        stuck_off = Operation("and", (Operation("not", (running,)), on.passed(driver, start, slack)))
        stuck_on = Operation("and", (running, off.passed(driver, stop, slack)))
        location = self.outermost.location
        draft.edges += [Edge(source, name, 1, location) for source in readings(driver.expression)]
        return Rule(
            name=f"control_{name}",
            kind="control",
            holds=Operation("not", (clauses.lasting(Operation("or", (stuck_off, stuck_on)), steps),)),
            lasts=steps,
            priority=clauses.priority(self),
            description=self.description,
            location=location,
        )

    def _slack(self, driver: Value, formulas: Formulas) -> Expression:
        if self.within and self.within.of:
            return clauses.relative_tolerance(self.within, driver, formulas)
        return Constant(terms.tolerance(self.within, driver, formulas))

    def _check_order(self, start: Value, stop: Value) -> None:
        related = [(self.on, "switches on here")]
        if self.on.below == self.off.below:
            hint = "write `on below … off above …`, or `on above … off below …`"
            raise Fault(BadControl, self.off, "on and off lie in the same direction", hint, related)
        low, high = (start.constant, stop.constant) if self.on.below else (stop.constant, start.constant)
        if low is not None and high is not None and values.tidy(low) > values.tidy(high):
            message = "the levels are inverted: between them it would have to be both on and off"
            raise Fault(
                BadControl, self.off, message, "swap the levels, or swap `below` and `above`", related
            )
