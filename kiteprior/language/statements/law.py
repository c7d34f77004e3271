"""`law`: an equation or a one-sided bound, written out as a sum of terms."""

from typing import Literal, cast

from kiteprior.language.checker import clauses, fits, terms, values
from kiteprior.language.checker.draft import Constraining, Draft
from kiteprior.language.checker.terms import SignedValue
from kiteprior.language.checker.values import Value
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.rules.dimensions import OffsetMisuse
from kiteprior.language.rules.physics import EmptyLaw
from kiteprior.language.spec import Equation, Measured, Unit
from kiteprior.language.syntax.formulas import formula
from kiteprior.language.syntax.statement import PRIORITY_WORDS, When
from kiteprior.language.syntax.tree import Node, optional, token
from kiteprior.language.units import difference_unit, si_unit
from kiteprior.language.written_units import shown, written_like

_Sides = dict[int, list[SignedValue]]  # The terms of each side, under the sign that it has in the residual.


class LawStatement(Constraining):
    kind = "law"
    example = "law curve: head = fit(flow, flow^2) when pump within 0.1 m"
    words = ("when", "within", "limit", "of", "for", "per", "series", *PRIORITY_WORDS)
    offers = "values"
    tight_before = ("':'",)

    left = formula(0)
    relation = token("'='", "'>='", "'<='")
    right = formula(1)
    when = optional(When)

    def declaration(self, draft: Draft) -> Equation:
        formulas, attempt = draft.formulas, draft.report.attempt
        guard = attempt(terms.guard_of, self.when, formulas)
        fields = clauses.equation_fields(self, guard, draft)
        relation = cast(Literal["=", ">=", "<="], self.relation.kind.strip("'"))
        left = list(terms.summands(self.left))
        both = [*left, *terms.summands(self.right, -1)]
        learned = attempt(fits.learned, both, draft, one_sided=relation != "=")
        known = terms.known(both, formulas)
        on_left = sum(not terms.holds_fit(node) for _, node in left)
        sides = {1: known[:on_left], -1: [(-sign, value) for sign, value in known[on_left:]]}
        like = self._residual(sides, fitted=len(known) < len(both))
        fields |= clauses.tolerance_fields(self, like, formulas)
        if learned is None or (self.when and guard is None):
            raise AlreadyReported
        measured = _measured_side(self, sides, like.unit, fit_on_left=on_left < len(left))
        if learned.margin != 1 and measured.unit.offset:
            message = f"a share of a value in {measured.unit.text} depends on where its zero lies"
            hint = "give the margin with `within`, or write the law for a difference"
            raise Fault(OffsetMisuse, self.subject, message, hint)
        return Equation(
            kind="law",
            terms=terms.as_terms(known),
            regressors=tuple(one.regressor(like.unit) for one in learned.unknowns),
            curves=tuple(learned.curves),
            relation=relation,
            margin=learned.margin,
            unit=like.unit,
            circular=_is_circular(known, relation, learned),
            measured=measured,
            **fields,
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
        if first.unit and first.unit.dimension == dimension:
            unit = difference_unit(first.unit)
        else:
            written = [difference_unit(value.unit) for _, value in known[1] + known[-1] if value.variable]
            unit = written_like(si_unit(dimension), written)
        return sides[0]._replace(unit=unit, bare=False)


def _is_circular(known: list[SignedValue], relation: str, learned: fits.Learned) -> bool:
    """A bound on one direction, such as `pitch <= 350 deg`, is a bound on its reading."""
    counts = [value.bearings for _, value in known if value.bearings is not None]
    if relation == "=" or not counts:
        return bool(counts)
    return values.opposed(known) or (bool(learned.unknowns) and (learned.bearings or not any(counts)))


def _measured_side(statement: Node, sides: _Sides, residual: Unit, *, fit_on_left: bool) -> Measured:
    """The left side, unless it reads no variable or holds the `fit`."""
    order = (-1, 1) if fit_on_left else (1, -1)
    sign = next(sign for sign in order if any(value.variable for _, value in sides[sign]))
    side = values.add_up(statement, sides[sign])
    text = " ".join(f"{'+' if own > 0 else '-'} {value.node.text}" for own, value in sides[sign])
    unit = shown(residual)
    # A difference of temperatures is shown in the degrees that its sensors use.
    if scale := next((value.unit for _, value in sides[sign] if value.unit.offset), None):
        unit = scale if side.points == 1 else shown(difference_unit(scale))
    return Measured(" ".join(text.removeprefix("+ ").split()), side.expression, unit, sign)
