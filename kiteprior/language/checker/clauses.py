"""The clauses that laws, balances, rules, controls and events share."""

from typing import Any, cast

from kiteprior.language.checker import terms, values
from kiteprior.language.checker.draft import Draft
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression, Operation, Window
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.functions import LASTED
from kiteprior.language.rules.dimensions import BareNumber, OffsetMisuse
from kiteprior.language.rules.names import MisusedName
from kiteprior.language.rules.structure import InvalidValue, RepeatedStatement
from kiteprior.language.spec import DIMENSIONLESS, StatedPriority
from kiteprior.language.syntax.formulas import Formula, Name
from kiteprior.language.syntax.statement import For, Limit, Per, PriorityClause, Statement, When, Within


def refuse_repeats(statement: Statement, draft: Draft) -> None:
    draft.report.refuse_repeats(statement.all(When, Within, Limit, For, Per, PriorityClause))


def priority(statement: Statement) -> StatedPriority:
    clause = statement.find(PriorityClause)
    return cast(StatedPriority, clause.last.text) if clause else "medium"


def lasts(statement: Statement, formulas: Formulas) -> int:
    """The rows of its `for`, or zero. An error in it does not hide those of the rest."""
    clause = statement.find(For)
    return (formulas.report.attempt(formulas.steps, clause.value, "`for`") if clause else 0) or 0


def lasting(condition: Expression, steps: int) -> Expression:
    return Window(LASTED.name, condition, steps) if steps else condition


def both(first: Expression | None, second: Expression) -> Expression:
    return Operation("and", (first, second)) if first else second


def equation_fields(statement: Statement, guard: Expression | None, draft: Draft) -> dict[str, Any]:
    """What `for`, `per` and `priority` give an Equation, with its guard."""
    refuse_repeats(statement, draft)
    fields = {"guard": guard, "lasts": lasts(statement, draft.formulas), "priority": priority(statement)}
    if per := statement.find(Per):
        fields |= draft.report.attempt(_groups, per, guard, draft) or {}
    return fields


def _groups(per: Per, guard: Expression | None, draft: Draft) -> dict[str, Any]:
    names = [_modes_name(node, draft.formulas) for node in per.modes]
    if len(per.series) > 1:
        raise Fault(RepeatedStatement, per.series[1], "`series` is given twice", "keep one of them")
    if len(names) > 1:
        hint = "declare one `modes` with a line for each combination"
        raise Fault(InvalidValue, per.modes[1], "`per` takes one set of modes", hint)
    if not names:
        return {"per_series": bool(per.series)}
    if names[0] not in draft.settled:
        raise AlreadyReported
    modes, settled = draft.settled[names[0]]
    return {"per_series": bool(per.series), "per_modes": modes, "guard": both(guard, settled)}


def _modes_name(node: Formula, formulas: Formulas) -> str:
    symbol = formulas.symbol(node) if isinstance(node, Name) else None
    if symbol and symbol.kind == "modes":
        return symbol.name
    hint = "write `per series`, or `per NAME` after `modes NAME { … }`"
    if symbol and symbol.kind == "mode":
        hint = f"write `per {symbol.statement.name}`, or `when {symbol.name}` for this mode alone"
    related = [(symbol.token, "declared here")] if symbol else []
    raise Fault(MisusedName, node, f"`{node.text}` is not a set of modes", hint, related)


def tolerance_fields(statement: Statement, like: Value, formulas: Formulas) -> dict[str, Any]:
    """What `within` and `limit` give an Equation whose residual is like `like`."""
    within, limit = statement.find(Within), statement.find(Limit)
    fields: dict[str, Any] = {"limit": limit and _limit(limit, like, formulas)}
    if limit:
        fields["limit_text"] = " of ".join(
            " ".join(one.value.text.split()) for one in (limit, limit.of) if one
        )
    if within and within.of:
        return fields | {"tolerance": relative_tolerance(within, like, formulas)}
    return fields | {"within": values.tidy(terms.tolerance(within, like, formulas) / like.unit.scale)}


def _limit(limit: Limit, like: Value, formulas: Formulas) -> Expression:
    size = (
        relative_tolerance(limit, like, formulas)
        if limit.of
        else Constant(terms.tolerance(limit, like, formulas))
    )
    if Constant(0.0) in (size, formulas.value(limit.value).expression if limit.of else None):
        hint = "give the departure that is worth an alarm, or leave `limit` out and let training learn one"
        raise Fault(InvalidValue, limit.value, "a limit of zero is passed by any noise", hint)
    return size


def relative_tolerance(clause: Within | Limit, like: Value, formulas: Formulas) -> Expression:
    """`within part of whole`, in SI."""
    assert clause.of is not None
    part, whole = clause.value, clause.of.value
    share, base = terms.inputs([part, whole], formulas)
    amount = values.constant_of(share)
    if share.dimension != DIMENSIONLESS or (share.bare and amount >= 1):
        rule = BareNumber if share.bare else InvalidValue
        raise Fault(rule, part, f"`of` needs a share, and this is {share.in_words}", "such as `5 % of`")
    if amount < 0:
        raise terms.negative(part, clause)
    values.common_unit([like, base], "compare")
    if base.unit.offset:
        message = f"a share of a value in {base.unit.text} depends on where its zero lies"
        hint = f"take it of a difference, such as `({whole.text[:60]} - 0 {base.unit.text})`"
        raise Fault(OffsetMisuse, whole, message, hint)
    return values.apply("*", whole, [share, values.apply("abs", whole, [base], abs)]).expression
