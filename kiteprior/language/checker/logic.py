"""Events, rules and controls: the statements that state a condition."""

from dataclasses import dataclass

from kiteprior.language.checker import terms, values
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.symbols import description_of, identity_of
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression, Operation, Reading, readings
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.rules.names import MisusedName
from kiteprior.language.rules.physics import BadControl
from kiteprior.language.spec import Edge, Event, Rule
from kiteprior.language.syntax.tree import Node


def check_event(statement: Node, formulas: Formulas) -> Event:
    formulas.allow_last = True
    try:
        return Event(condition=formulas.condition(statement.nodes[1]).expression, **identity_of(statement))
    finally:
        formulas.allow_last = False


def check_rule(statement: Node, formulas: Formulas) -> Rule:
    when = statement.find("when")
    guard = formulas.report.attempt(terms.guard_of, when, formulas)
    holds = terms.unlabelled(formulas.condition(statement.nodes[1]))
    if when and guard is None:
        raise AlreadyReported
    return Rule(kind="rule", holds=holds.expression, guard=guard, **identity_of(statement))


@dataclass(frozen=True)
class _Threshold:
    below: bool
    level: Value

    def passed(self, driver: Value, slack: float) -> Expression:
        level, shift = self.level.expression, -slack if self.below else slack
        if slack and isinstance(level, Constant):
            # 6.3 + 0.02 falls just short of 6.32, which a sensor may well read.
            level = Constant(values.tidy(level.value + shift))
        elif slack:
            level = Operation("+", (level, Constant(shift)))
        return Operation("<" if self.below else ">", (driver.expression, level))


def check_control(statement: Node, formulas: Formulas) -> tuple[Rule, list[Edge]]:
    clauses = [*statement.all("on"), *statement.all("off")]
    switch, driver, *levels = terms.inputs(
        [*statement.nodes[:2], *(one.nodes[0] for one in clauses)], formulas
    )
    if not (isinstance(switch.expression, Reading) and switch.truth):
        related = [(switch.variable.token, "declared here")] if switch.variable else []
        message = f"`{switch.node.text}` is not a status, so it cannot be switched on and off"
        raise Fault(
            BadControl, switch.node, message, "declare it as `var NAME : status`, or write a `rule`", related
        )
    if not driver.variable:
        raise Fault(
            MisusedName, driver.node, "a control is driven by a variable", "name the sensor after `by`"
        )
    values.comparable([driver, *levels], "compare")
    on, off = (
        _Threshold(one.own_tokens[1].text == "below", level)
        for one, level in zip(clauses, levels, strict=True)
    )
    _check_order(on, off, clauses)
    slack = terms.tolerance(statement.find("within"), driver, formulas)
    running, name = formulas.condition(switch.node).expression, switch.expression.name
    stuck_off = Operation("and", (Operation("not", (running,)), on.passed(driver, slack)))
    stuck_on = Operation("and", (running, off.passed(driver, slack)))
    location = statement.outermost.location
    rule = Rule(
        name=f"control_{name}",
        kind="control",
        holds=Operation("not", (Operation("or", (stuck_off, stuck_on)),)),
        description=description_of(statement),
        location=location,
    )
    return rule, [Edge(source, name, 1, location) for source in readings(driver.expression)]


def _check_order(on: _Threshold, off: _Threshold, clauses: list[Node]) -> None:
    related = [(clauses[0], "switches on here")]
    if on.below == off.below:
        hint = "write `on below … off above …`, or `on above … off below …`"
        raise Fault(BadControl, clauses[1], "on and off lie in the same direction", hint, related)
    low, high = (one.level.constant for one in ((on, off) if on.below else (off, on)))
    if low is not None and high is not None and values.tidy(low) > values.tidy(high):
        message = "the levels are inverted: between them it would have to be both on and off"
        raise Fault(BadControl, clauses[1], message, "swap the levels, or swap `below` and `above`", related)
