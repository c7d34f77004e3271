"""`law` and `conserve`, each written out as a sum of terms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from kiteprior.language.checker import terms, values
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.settings import once
from kiteprior.language.checker.symbols import identity_of
from kiteprior.language.checker.terms import Signed, with_sign
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression, Operation, Wave, Window, readings
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.rules.physics import EmptyLaw, MisplacedFit
from kiteprior.language.spec import Equation, Measured, Period, Regressor, Term, Unit
from kiteprior.language.syntax.tree import Node
from kiteprior.language.units import combine, difference_unit, si_unit

_SignedValue = tuple[int, Value]
_Sides = dict[int, list[_SignedValue]]  # The terms of each side, under the sign that it has in the residual.


@dataclass
class Equations:
    formulas: Formulas
    periods: Mapping[str, Period]
    averaged: frozenset[str]  # Variables that already cover a whole step: averaged ones and counters.

    def law(self, statement: Node) -> Equation:
        attempt = self.formulas.report.attempt
        options = once(statement.all("when", "within"), self.formulas.report)
        guard = attempt(terms.guard_of, options.get("when"), self.formulas)
        left, right = (list(terms.summands(side)) for side in statement.nodes[1:3])
        both = left + [(-sign, node) for sign, node in right]
        fit = terms.single_fit(both)
        unknowns = attempt(terms.unknowns, fit[1], self.formulas, self.periods) if fit else []
        known = self._known(both)
        on_left = sum(not terms.is_fit(node) for _, node in left)
        sides = {1: known[:on_left], -1: [(-sign, value) for sign, value in known[on_left:]]}
        like = self._residual_of_law(statement, sides, bool(fit))
        within = terms.tolerance(options.get("within"), like, self.formulas)
        if unknowns is None or ("when" in options and guard is None):
            raise AlreadyReported
        return Equation(
            kind="law",
            terms=_terms(known),
            regressors=tuple(_regressors(fit[0], unknowns, like.unit)) if fit else (),
            guard=guard,
            unit=like.unit,
            within=values.tidy(within / like.unit.scale),
            measured=_measured_side(statement, sides, like.unit, fit_on_left=on_left < len(left)),
            **identity_of(statement),
        )

    def _known(self, signed: list[Signed]) -> list[_SignedValue]:
        kept = [(sign, node) for sign, node in signed if not terms.is_fit(node)]
        checked = terms.inputs((node for _, node in kept), self.formulas)
        return [(sign, value) for (sign, _), value in zip(kept, checked, strict=True)]

    def _residual_of_law(self, statement: Node, known: _Sides, fitted: bool) -> Value:
        """A stand-in for left minus right, in the unit that it is reported in."""
        first = next((value.variable for _, value in known[1] + known[-1] if value.variable), None)
        if first is None:
            hint = "put a measured variable outside `fit`; the fit would otherwise match it exactly"
            raise Fault(EmptyLaw, statement.nodes[0], "this law holds no variable to its equation", hint)
        parts = zip(statement.nodes[1:3], known.values(), strict=True)
        sides = [values.add_up(node, part) for node, part in parts if part]
        dimension = (values.common_unit if fitted else values.comparable)(sides, "equate").dimension
        unit = first.unit if first.unit and first.unit.dimension == dimension else si_unit(dimension)
        return replace(sides[0], unit=difference_unit(unit), bare=False)

    def conserve(self, statement: Node) -> Equation:
        if statement.all("error") or not statement.last.text:  # A broken line, or no closing brace.
            self.formulas.each(node for line in statement.all("inflow", "outflow") for node in _plain(line))
            raise AlreadyReported
        flows = _listed(statement.all("inflow", "outflow"))
        stores = _listed(statement.all("storage"))
        attempt = self.formulas.report.attempt
        fitted = [attempt(self._fit_of, signed) for signed in (flows, stores)]
        flowing, stored = attempt(self._known, flows), attempt(self._known, stores)
        if flowing is None or stored is None or fitted[0] is None or fitted[1] is None:
            raise AlreadyReported
        flowing = [(sign, self._per_step(value) if value.increment else value) for sign, value in flowing]
        like = self._residual_of_balance(statement, flowing, stored)
        within = once(statement.all("within"), self.formulas.report).get("within")
        flow = self._over_step if stores else lambda expression: expression
        regressors = []
        if flow_fit := terms.single_fit(flows):
            means = [replace(one, expression=flow(one.expression)) for one in fitted[0]]
            regressors += _regressors(flow_fit[0], means, like.unit)
        if store_fit := terms.single_fit(stores):
            regressors += self._capacities(store_fit, fitted[1], like.unit)
        flowing = [(sign, replace(value, expression=flow(value.expression))) for sign, value in flowing]
        stored = [(sign, replace(value, expression=self._change(value))) for sign, value in stored]
        return Equation(
            kind="conserve",
            terms=_terms(flowing + stored),
            regressors=tuple(regressors),
            unit=like.unit,
            within=values.tidy(terms.tolerance(within, like, self.formulas) / like.unit.scale),
            measured=_measured_flow(statement, flowing, stored, like.unit),
            **identity_of(statement),
        )

    def _fit_of(self, signed: list[Signed]) -> list[terms.Unknown]:
        fit = terms.single_fit(signed)
        return terms.unknowns(fit[1], self.formulas, self.periods) if fit else []

    def _residual_of_balance(
        self, statement: Node, flows: list[_SignedValue], stores: list[_SignedValue]
    ) -> Value:
        if not any(value.variable for _, value in flows + stores):
            hint = "add an `inflow`, `outflow` or `storage` that reads a variable outside `fit`"
            raise Fault(EmptyLaw, statement.nodes[0], "this balance holds no variable to account", hint)
        per_time = self.formulas.known_grid().unit.dimension
        changes = [
            replace(value, unit=si_unit(combine(value.dimension, per_time, -1)), bare=False)
            for _, value in stores
            if not (value.bare and value.constant == 0)
        ]
        parts = [value for _, value in flows] + changes
        unit = difference_unit(values.common_unit(parts, "balance"))
        return replace(parts[0], unit=unit, bare=False)

    def _per_step(self, increment: Value) -> Value:
        """A counter's increment as a flow."""
        grid, unit = self.formulas.known_grid(), increment.unit
        if grid.counted:
            rate = replace(unit, scale=unit.scale / grid.step)
        else:
            above = values.enclosed(unit.text) if "/" in unit.text else unit.text or "1"
            dimension = combine(unit.dimension, grid.unit.dimension, -1)
            rate = Unit(
                f"{above}/{values.enclosed(grid.unit.text)}",
                unit.scale / grid.unit.scale,
                dimension=dimension,
            )
        return replace(
            increment, expression=Operation("/", (increment.expression, Constant(grid.step))), unit=rate
        )

    def _over_step(self, flow: Expression) -> Expression:
        """The mean of a flow over rows t-1 and t. A wave stays as it is: its mean is a wave too."""
        before = flow if isinstance(flow, Wave) else self._previous(flow)
        return flow if before is flow else Operation("/", (Operation("+", (flow, before)), Constant(2.0)))

    def _previous(self, flow: Expression) -> Expression:
        read = set(readings(flow))
        if read <= self.averaged:
            return flow
        if isinstance(flow, Operation) and read & self.averaged:
            return Operation(flow.operator, tuple(map(self._previous, flow.operands)))
        return Window("lag", flow, 1)

    def _change(self, store: Value | terms.Unknown) -> Expression:
        now, step = store.expression, Constant(self.formulas.known_grid().step)
        if isinstance(store, Value) and store.increment:
            return Operation("/", (now, step))
        return Operation("/", (Operation("-", (now, Window("lag", now, 1))), step))

    def _capacities(self, fit: Signed, unknowns: list[terms.Unknown], residual: Unit) -> list[Regressor]:
        if not unknowns:
            raise Fault(
                MisplacedFit, fit[1], "a constant store never changes", "name what fills, as in `fit(level)`"
            )
        amount = combine(residual.dimension, self.formulas.known_grid().unit.dimension)
        return [
            Regressor(
                f"rate({one.text})",
                with_sign(fit[0], self._change(one)),
                si_unit(combine(amount, one.unit.dimension, -1)),
            )
            for one in unknowns
        ]


def _terms(signed: list[_SignedValue]) -> tuple[Term, ...]:
    return tuple(Term(value.node.text, with_sign(sign, value.expression)) for sign, value in signed)


def _measured_side(statement: Node, sides: _Sides, residual: Unit, *, fit_on_left: bool) -> Measured:
    """The left side, unless it reads no variable or holds the `fit`."""
    order = (-1, 1) if fit_on_left else (1, -1)
    sign = next(sign for sign in order if any(value.variable for _, value in sides[sign]))
    side = values.add_up(statement, sides[sign])
    text = " ".join(f"{'+' if own > 0 else '-'} {value.node.text}" for own, value in sides[sign])
    unit = residual
    # A difference of temperatures is shown in the degrees that its sensors use.
    if scale := next((value.unit for _, value in sides[sign] if value.unit.offset), None):
        unit = scale if side.points == 1 else replace(scale, offset=0.0)
    return Measured(" ".join(text.removeprefix("+ ").split()), side.expression, unit, sign)


def _measured_flow(
    statement: Node, flows: list[_SignedValue], stores: list[_SignedValue], unit: Unit
) -> Measured:
    """The inflow, or else the first side that reads a variable."""
    sides = [
        ("inflow", 1, [value for sign, value in flows if sign > 0]),
        ("outflow", -1, [value for sign, value in flows if sign < 0]),
        (
            "change in storage",
            -1,
            [value if sign < 0 else values.apply("neg", statement, [value]) for sign, value in stores],
        ),
    ]
    text, sign, side = next(side for side in sides if any(value.variable for value in side[2]))
    return Measured(text, Operation("+", tuple(value.expression for value in side)), unit, sign)


def _plain(line: Node) -> list[Node]:
    return [node for node in line.nodes if not terms.holds_fit(node)]


def _listed(lines: list[Node]) -> list[Signed]:
    """The items of a balance's lines, signed as they enter its residual."""
    signed = [(1 if line.kind == "inflow" else -1, item) for line in lines for item in line.nodes]
    return [
        term
        for sign, item in signed
        for term in (terms.summands(item, sign) if terms.holds_fit(item) else [(sign, item)])
    ]


def _regressors(sign: int, unknowns: list[terms.Unknown], residual: Unit) -> list[Regressor]:
    return [
        Regressor(one.text, with_sign(sign, one.expression), terms.coefficient_unit(residual, one.unit))
        for one in [terms.Unknown("1", Constant(1.0)), *unknowns]
    ]
