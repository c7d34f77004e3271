"""`law`: an equation, written out as a sum of terms."""

from dataclasses import replace

from kiteprior.language.checker import terms, values
from kiteprior.language.checker.draft import Constraining, Draft
from kiteprior.language.checker.terms import SignedValue
from kiteprior.language.checker.values import Value
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.rules.physics import EmptyLaw
from kiteprior.language.spec import Equation, Measured, Unit
from kiteprior.language.syntax.formulas import formula
from kiteprior.language.syntax.statement import When, Within
from kiteprior.language.syntax.tree import Node, optional
from kiteprior.language.units import difference_unit, si_unit

_Sides = dict[int, list[SignedValue]]  # The terms of each side, under the sign that it has in the residual.


class LawStatement(Constraining):
    kind = "law"
    example = "law curve: head = fit(flow, flow^2) when pump within 0.1 m"
    words = ("when", "within")
    offers = "values"
    tight_before = ("':'",)

    left = formula(0)
    right = formula(1)
    when = optional(When)
    within = optional(Within)

    def declaration(self, draft: Draft) -> Equation:
        formulas, attempt = draft.formulas, draft.report.attempt
        draft.report.refuse_repeats(self.all(When, Within))
        guard = attempt(terms.guard_of, self.when, formulas)
        left = list(terms.summands(self.left))
        both = [*left, *terms.summands(self.right, -1)]
        fit = terms.single_fit(both)
        unknowns = attempt(terms.unknowns, fit[1], formulas, draft.periods) if fit else []
        known = terms.known(both, formulas)
        on_left = sum(not terms.is_fit(node) for _, node in left)
        sides = {1: known[:on_left], -1: [(-sign, value) for sign, value in known[on_left:]]}
        like = self._residual(sides, bool(fit))
        within = terms.tolerance(self.within, like, formulas)
        if unknowns is None or (self.when and guard is None):
            raise AlreadyReported
        return Equation(
            kind="law",
            terms=terms.as_terms(known),
            regressors=tuple(terms.regressors(fit[0], unknowns, like.unit)) if fit else (),
            guard=guard,
            unit=like.unit,
            within=values.tidy(within / like.unit.scale),
            measured=_measured_side(self, sides, like.unit, fit_on_left=on_left < len(left)),
            **self.identity,
        )

    def _residual(self, known: _Sides, fitted: bool) -> Value:
        """A stand-in for left minus right, in the unit that it is reported in."""
        first = next((value.variable for _, value in known[1] + known[-1] if value.variable), None)
        if first is None:
            hint = "put a measured variable outside `fit`; the fit would otherwise match it exactly"
            raise Fault(EmptyLaw, self.subject, "this law holds no variable to its equation", hint)
        parts = zip((self.left, self.right), known.values(), strict=True)
        sides = [values.add_up(node, part) for node, part in parts if part]
        dimension = (values.common_unit if fitted else values.comparable)(sides, "equate").dimension
        unit = first.unit if first.unit and first.unit.dimension == dimension else si_unit(dimension)
        return sides[0]._replace(unit=difference_unit(unit), bare=False)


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
