"""Rules on clocks and durations, and advice on what a prior can be expected to add."""

from collections.abc import Iterator

from kiteprior.language.checker import clauses
from kiteprior.language.faults import Fault
from kiteprior.language.rules.plant import Plant, PlantRule
from kiteprior.language.statements.period import Harmonics
from kiteprior.language.syntax.statement import Declared, For


class AliasedHarmonic(PlantRule):
    """A period's highest harmonic is under two steps.

    On the step grid it cannot be told from a lower one, so its channels repeat others.

    Bad:
        step 6 h
        var load : power [kW]
        period daily = 24 h harmonics 3

    Good:
        step 6 h
        var load : power [kW]
        period daily = 24 h harmonics 2
    """

    code = "W501"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for period in plant.spec.periods:
            if period.harmonics > (most := int(period.length / plant.spec.step / 2 + 1e-6)):
                message = f"harmonic {period.harmonics} of `{period.name}` is under two steps"
                yield Fault(cls, plant.statement(period).one(Harmonics), message, f"use at most {most}")


class LastsOneStep(PlantRule):
    """`for` is a single step, so it changes nothing.

    The rows are counted with this one included, and whatever holds on a row has lasted one step.

    Bad:
        step 30 min
        var oil : temperature [degC]
        rule cool: oil < 80 degC for 30 min

    Good:
        step 10 min
        var oil : temperature [degC]
        rule cool: oil < 80 degC for 30 min
    """

    code = "W502"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for declaration in (*plant.spec.constraints, *plant.spec.events):
            statement = plant.statement(declaration)
            if clauses.lasts(statement, plant.formulas) == 1:
                grid = plant.formulas.known_grid()
                hint = f"write `for {grid.show(2)}` or more, or remove it"
                message = "this is one step, so a single row is still enough"
                yield Fault(cls, statement.one(For), message, hint, [(grid.node, "the step")])


class ClockWithinContext(PlantRule):
    """The context already spans a period, so its clock may add little.

    With a whole cycle in view, the model can read the phase from the sensors. In the KITE paper
    the clock helped with a short context and not with one of a full period. The period is still
    needed by any `fit` that names it. `kiteprior ablate` measures the gain on your data.

    Bad:
        context 48 h
        var load : power [kW]
        period daily = 24 h

    Good:
        context 6 h
        var load : power [kW]
        period daily = 24 h
    """

    code = "A101"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for period in plant.spec.periods:
            if plant.spec.context * plant.spec.step >= period.length:
                message = f"the context already spans `{period.name}`, so its clock may add little"
                hint = "`kiteprior ablate` measures what it adds; a shorter context may do as well"
                related = [(plant.settings["context"], "the context")]
                yield Fault(cls, plant.statement(period).subject, message, hint, related)


class ResidualOnlyDetects(PlantRule):
    """A residual shows a fault that has begun, and does not foresee one.

    A law is broken only once the leak or the attack is under way. In the KITE paper, residuals
    raised the score on ongoing events and not before their onset. This is said once, for a spec
    that forecasts an event and has no variable with a known future.

    Bad:
        label leak
        event leaking = leak == 1
        var supply, draw : flow [L/s]
        law balance: supply = draw

    Good:
        label leak
        event leaking = leak == 1
        var supply, draw : flow [L/s]
        var planned : flow [L/s] known
        law balance: supply = draw
    """

    code = "A102"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        spec = plant.spec
        if plant.equations and spec.events and not any(variable.known for variable in spec.variables):
            first = plant.equations[0]
            message = (
                f"residuals such as `{first.name}` detect `{spec.events[0].name}` but do not anticipate it"
            )
            hint = "judge early warning by the onset scores; clocks and `known` variables are what look ahead"
            yield Fault(cls, plant.statement(first).outermost.one(Declared), message, hint)
