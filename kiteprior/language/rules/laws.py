"""Rules on balances and laws."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from kiteprior.language.alarming import lone_external
from kiteprior.language.expressions import Reading
from kiteprior.language.faults import Fault
from kiteprior.language.rules.dependence import dependences
from kiteprior.language.rules.linear import ONE, Atom, Forms, Span
from kiteprior.language.rules.plant import Plant, PlantRule
from kiteprior.language.spec import Constraint, Equation, Rule
from kiteprior.language.statements.conserve import ConserveStatement
from kiteprior.language.syntax.statement import Limit, Within
from kiteprior.language.syntax.tree import Node

_SHOWN = 5


class _Flow(NamedTuple):
    balance: Equation
    side: str
    node: Node
    name: str
    share: float


def _flows(plant: Plant) -> Iterator[tuple[Atom, _Flow]]:
    """Every metered flow of every balance, with `let`s opened."""
    forms = Forms()
    units = {variable.name: variable.unit for variable in plant.spec.variables}
    for balance, statement in plant.stated(plant.equations, ConserveStatement):
        for line in statement.flows:
            for node in line.metered:
                value = plant.formulas.value(node)
                for atom, share in forms.of([value.expression]).items():
                    read = forms.expressions[atom[0]] if atom != ONE else None
                    if (
                        isinstance(read, Reading)
                        and units[read.name].dimension == value.dimension
                        and share > 0
                    ):
                        yield atom, _Flow(balance, line.kind, node, read.name, share)


class FlowOnBothSides(PlantRule):
    """A flow both enters and leaves one balance.

    It cancels, so the balance says nothing about it. One of the two is usually another meter.

    Bad:
        var supply, draw, spill : flow [L/s]
        conserve water {
          inflow supply
          outflow draw, supply
        }

    Good:
        var supply, draw, spill : flow [L/s]
        conserve water {
          inflow supply
          outflow draw, spill
        }
    """

    code = "W201"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        seen: dict[Hashable, _Flow] = {}
        for atom, flow in _flows(plant):
            first = seen.setdefault((flow.balance.name, atom, flow.share), flow)
            if first.side != flow.side:
                message = f"`{flow.name}` is on both sides of `{flow.balance.name}`, and cancels"
                hint = "remove it, or correct one of the two names"
                yield Fault(cls, flow.node, message, hint, [(first.node, f"an {first.side} here")])


class FlowCountedTwice(PlantRule):
    """A flow leaves two zones, enters two, or is listed twice in one.

    What passes one meter comes from one place and goes to one place. Shares that add up to one
    are accepted. If one zone is meant to contain the other, suppress the warning.

    Bad:
        var supply, transfer, draw : flow [L/s]
        conserve upper {
          inflow supply
          outflow transfer
        }
        conserve lower {
          outflow transfer, draw
        }

    Good:
        var supply, transfer, draw : flow [L/s]
        conserve upper {
          inflow supply
          outflow transfer
        }
        conserve lower {
          inflow transfer
          outflow draw
        }
    """

    code = "W202"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        seen: dict[Hashable, _Flow] = {}
        for atom, flow in _flows(plant):
            first = seen.get((atom, flow.side))
            seen[atom, flow.side] = first._replace(share=first.share + flow.share) if first else flow
            if first and max(first.share, flow.share) <= 1 + 1e-9 < first.share + flow.share:
                verb = "enters" if flow.side == "inflow" else "leaves"
                where = f"both `{first.balance.name}` and `{flow.balance.name}`"
                where = f"`{flow.balance.name}` twice" if first.balance is flow.balance else where
                hint = "a flow between two zones is an outflow of one and an inflow of the other"
                yield Fault(
                    cls, flow.node, f"`{flow.name}` {verb} {where}", hint, [(first.node, "counted here")]
                )


def _name(plant: Plant, constraint: Constraint) -> Node:
    return plant.statement(constraint).subject


class DuplicateLaw(PlantRule):
    """A law, balance or rule repeats an earlier one.

    Rearranging or scaling an equation does not make a new one. The copy costs a channel, and one
    fault is then reported as two.

    Bad:
        var supply, draw, spill : flow [L/s]
        law split: supply = draw + spill
        law rest: spill = supply - draw

    Good:
        var supply, draw, spill : flow [L/s]
        law split: supply = draw + spill
    """

    code = "W203"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for repeat, first in cls._pairs(plant):
            message = f"`{repeat.name}` says the same as `{first.name}`"
            yield Fault(
                cls, _name(plant, repeat), message, "remove one", [(_name(plant, first), "first stated here")]
            )

    @staticmethod
    def _pairs(plant: Plant) -> Iterator[tuple[Constraint, Constraint]]:
        forms, seen = Forms(), dict[Hashable, Rule]()
        for rule in plant.rules:
            key = (forms.number(rule.holds), rule.guard and forms.number(rule.guard))
            if (first := seen.setdefault(key, rule)) is not rule:
                yield rule, first
        for equation, verdict, needed in dependences(plant.equations):
            if verdict == "says the same as":
                yield equation, needed[0]


class DependentLaws(PlantRule):
    """A law is a linear combination of earlier ones, or contradicts them.

    Its residual then follows from theirs and tells the model nothing new. Laws are compared only if
    they have the same `fit`, curves and clauses, a plain `within` aside. A one-sided law is compared
    with each other law on the same sum.

    Bad:
        var a, b, c : flow [L/s]
        law first: a = b
        law second: b = c
        law overall: a = c

    Good:
        var a, b, c : flow [L/s]
        law first: a = b
        law second: b = c
    """

    code = "W204"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for equation, verdict, needed in dependences(plant.equations):
            if verdict != "says the same as":
                others = ", ".join(f"`{one.name}`" for one in needed[:_SHOWN]) + ", …" * (
                    len(needed) > _SHOWN
                )
                message = f"`{equation.name}` {verdict} {others}"
                clash = verdict == "contradicts"
                hint = "they cannot all hold: check the constants" if clash else "remove one of them"
                related = [(_name(plant, one), "stated here") for one in needed[:_SHOWN]]
                yield Fault(cls, _name(plant, equation), message, hint, related)


class TrivialLaw(PlantRule):
    """A law's variables cancel, or its `fit` or `curve` contains what it is meant to explain.

    The residual is then the same whatever the plant does.

    Bad:
        var head : head [m]
        var flow : flow [L/s]
        law curve: head = fit(flow, head)

    Good:
        var head : head [m]
        var flow : flow [L/s]
        law curve: head = fit(flow, flow^2)
    """

    code = "W205"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        forms = Forms()
        for equation in plant.equations:
            span = Span(forms)
            inputs = [one.value for curve in equation.curves for one in curve.inputs]
            for index, given in enumerate([*inputs, *(one.value for one in equation.regressors)]):
                span.include(forms.of([given]), index)
            rest, needed = span.include(forms.of(term.value for term in equation.terms), -1)
            if set(rest) <= {ONE}:
                word = "curve" if needed and needed[0] < len(inputs) else "fit"
                cause = f"its `{word}` contains its other terms" if needed else "its variables cancel"
                message = f"`{equation.name}` does not depend on the data: {cause}"
                yield Fault(cls, _name(plant, equation), message, "check the names on each side")


class LimitInsideTolerance(PlantRule):
    """A law's `limit` is narrower than its `within`.

    `within` is how far a healthy plant may miss the law, so such a limit alarms on a healthy plant.

    Bad:
        var pumped, delivered : flow [L/s]
        law leak: delivered = pumped within 0.5 L/s limit 0.2 L/s

    Good:
        var pumped, delivered : flow [L/s]
        law leak: delivered = pumped within 0.2 L/s limit 0.5 L/s
    """

    code = "W209"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        forms = Forms()
        for law in plant.equations:
            limit, within = map(plant.statement(law).find, (Limit, Within))
            if not (limit and within and law.limit):
                continue
            own = forms.of([law.limit])
            allowed = forms.of([law.tolerance]) if law.tolerance else {ONE: law.within * law.unit.scale}
            if all(share < allowed.get(atom, 0.0) * (1 - 1e-9) for atom, share in own.items()):
                message = f"the limit of `{law.name}` is narrower than its `within`"
                hint = "widen the limit, or narrow `within`"
                yield Fault(cls, limit, message, hint, [(within, "a healthy plant may be off by this")])


class UsualExternal(PlantRule):
    """A law only holds an `external` variable to its usual level.

    An unusual value of such a variable is no fault, so the law raises no alarm. To be told of a
    value all the same, write a `rule`, or give the law a `limit`.

    Bad:
        var outdoor : temperature [degC] external
        law usual: outdoor = fit()

    Good:
        var outdoor : temperature [degC] external
        var heat : power [kW]
        law heating: heat = fit(outdoor)
    """

    code = "W210"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for law in plant.equations:
            if law.priority != "none" and (name := lone_external(plant.spec, law)):
                message = f"`{law.name}` raises no alarm: it reads only `{name}`, which is external"
                hint = "remove it, or add `priority none` to keep it for the forecast"
                yield Fault(cls, _name(plant, law), message, hint)
