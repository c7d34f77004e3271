"""Rules on the conditions of rules, guards, controls, events and modes."""

from collections.abc import Iterator
from functools import reduce

from kiteprior.language.expressions import Constant, Expression, Operation, readings
from kiteprior.language.faults import Fault, Place
from kiteprior.language.rules.plant import Plant, PlantRule
from kiteprior.language.rules.possibility import Goal, Possibility
from kiteprior.language.spec import Constraint
from kiteprior.language.statements.control import ControlStatement, Switching
from kiteprior.language.statements.event import EventStatement
from kiteprior.language.statements.modes import ModesStatement
from kiteprior.language.statements.rule import RuleStatement
from kiteprior.language.statements.var import Known, Range
from kiteprior.language.syntax.statement import Per, When

_CHECK_THRESHOLDS = "check the thresholds, their units, and `and` against `or`"


def _ranges(plant: Plant, condition: Expression) -> list[tuple[Place, str]]:
    symbols = [plant.formulas.table.values[name] for name in readings(condition)[:3]]
    return [(option, f"the range of `{one.name}`") for one in symbols for option in one.statement.all(Range)]


def _claims(plant: Plant) -> Iterator[tuple[Constraint, Expression, Place]]:
    """What each rule, and each one-sided law that learns nothing, says of a single row."""
    for rule, statement in plant.stated(plant.rules, RuleStatement):
        yield rule, plant.formulas.condition(statement.condition).expression, statement.condition
    for law in plant.equations:
        if law.relation != "=" and not law.regressors:
            total = reduce(
                lambda left, right: Operation("+", (left, right)), (one.value for one in law.terms)
            )
            yield law, Operation(law.relation, (total, Constant(0.0))), plant.statement(law).subject


def _never(rule: type[PlantRule], plant: Plant, outcome: bool, verdict: str) -> Iterator[Fault]:
    """For claims that are checked at times, and then never come out as `outcome`."""
    possibility = Possibility(plant.spec.variables)
    for constraint, claim, place in _claims(plant):
        guard: list[Goal] = [(constraint.guard, True)] if constraint.guard else []
        if possibility.can(*guard) and not possibility.can((claim, outcome), *guard):
            yield Fault(
                rule, place, f"`{constraint.name}` {verdict}", _CHECK_THRESHOLDS, _ranges(plant, claim)
            )


class RuleNeverFires(PlantRule):
    """A rule or one-sided law holds for every possible reading.

    Its channel stays at zero. Readings outside `range` are already reported without a rule.

    Bad:
        var level : level [m] range 0 .. 6
        rule safe: level < 55 m

    Good:
        var level : level [m] range 0 .. 6
        rule safe: level < 5.5 m
    """

    code = "W301"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        return _never(cls, plant, False, "can never be broken")


class RuleNeverHolds(PlantRule):
    """A rule or one-sided law is broken by every possible reading.

    A rule states what is true in normal operation, so this one would alarm all the time.

    Bad:
        var level : level [m]
        rule band: level < 1 m and level > 5 m

    Good:
        var level : level [m]
        rule band: level > 1 m and level < 5 m
    """

    code = "W302"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        return _never(cls, plant, True, "can never hold")


class UnreachableCondition(PlantRule):
    """A guard is never true, or a control's level is never passed.

    That law, rule or half of the control is never checked.

    Bad:
        var pump : status
        var level : level [m] range 0 .. 6
        control pump by level on below 1 m off above 50 m

    Good:
        var pump : status
        var level : level [m] range 0 .. 6
        control pump by level on below 1 m off above 5 m
    """

    code = "W303"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        possibility = Possibility(plant.spec.variables)
        for constraint in plant.spec.constraints:
            statement, guard = plant.statement(constraint), constraint.guard
            if guard and not possibility.can((guard, True)):
                message = f"this is never true, so `{constraint.name}` is never checked"
                place = statement.find(When) or statement.one(Per)
                yield Fault(cls, place, message, _CHECK_THRESHOLDS, _ranges(plant, guard))
            if isinstance(statement, ControlStatement):
                driver = plant.formulas.value(statement.driver)
                for clause in statement.all(Switching):
                    if not possibility.can((clause.passed(driver, plant.formulas.value(clause.level)), True)):
                        message = f"`{statement.driver.text}` never passes this level"
                        related = _ranges(plant, driver.expression)
                        yield Fault(cls, clause, message, "check the level and its unit", related)


class ConstantEvent(PlantRule):
    """An event never happens, or never stops.

    Training needs rows of both kinds.

    Bad:
        var CO2 : concentration [ppm] range 300 .. 5000
        event stuffy = CO2 > 15 %

    Good:
        var CO2 : concentration [ppm] range 300 .. 5000
        event stuffy = CO2 > 0.15 %
    """

    code = "W304"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        possibility = Possibility(plant.spec.variables)
        for event, statement in plant.stated(plant.spec.events, EventStatement):
            for outcome, verdict in ((True, "can never happen"), (False, "is always happening")):
                if not possibility.can((event.condition, outcome)):
                    place, related = statement.condition, _ranges(plant, event.condition)
                    yield Fault(cls, place, f"`{event.name}` {verdict}", _CHECK_THRESHOLDS, related)


class EventReadsKnown(PlantRule):
    """An event reads a variable whose future is known.

    The model is given `known` variables at the time it forecasts for, so it is handed part of the
    answer and the score flatters it. If that is intended, as with a set-point that is really
    scheduled ahead, suppress the warning.

    Bad:
        var price : tariff known
        event dear = price > 0.4

    Good:
        var price : tariff
        event dear = price > 0.4
    """

    code = "W305"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        known = {variable.name: variable for variable in plant.spec.variables if variable.known}
        for event, statement in plant.stated(plant.spec.events if known else (), EventStatement):
            for name in (name for name in readings(event.condition) if name in known):
                message = f"`{event.name}` reads `{name}`, whose future the model is given"
                hint = "drop `known`, or define the event without it"
                related = [(plant.statement(known[name]).one(Known), "declared known here")]
                yield Fault(cls, statement.condition, message, hint, related)


class UnreachableMode(PlantRule):
    """A mode can never be a row's mode.

    Its condition is impossible, or the lines above it take all of its rows. Put the narrower
    condition first.

    Bad:
        var speed : ratio [%]
        var flow : flow [L/s]
        modes duty {
          running when speed > 5 %
          fast when speed > 80 %
        }
        law usual: flow = fit(speed) per duty

    Good:
        var speed : ratio [%]
        var flow : flow [L/s]
        modes duty {
          fast when speed > 80 %
          running when speed > 5 %
        }
        law usual: flow = fit(speed) per duty
    """

    code = "W306"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        possibility, formulas = Possibility(plant.spec.variables), plant.formulas
        for _, statement in plant.stated(plant.spec.modes, ModesStatement):
            for line in statement.lines:
                mode, own = formulas.define(formulas.symbol(line.name)), line.condition(formulas).expression
                if mode and not possibility.can((mode.expression, True)):
                    message, hint = f"`{line.name.text}` can never hold", _CHECK_THRESHOLDS
                    if possibility.can((own, True)):
                        message += ": the modes above it take all of its rows"
                        hint = "move it up, or remove it"
                    yield Fault(cls, line, message, hint, _ranges(plant, own))
