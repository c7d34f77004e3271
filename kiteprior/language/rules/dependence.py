"""Finds the laws that repeat, follow from or contradict others."""

import math
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

from kiteprior.language.checker.values import tidy
from kiteprior.language.expressions import Expression
from kiteprior.language.functions import Interval
from kiteprior.language.rules.linear import ONE, Forms, Span
from kiteprior.language.spec import Equation

Verdict = Literal["says the same as", "follows from", "contradicts"]


class Dependence(NamedTuple):
    equation: Equation
    verdict: Verdict
    others: list[Equation]


def dependences(equations: list[Equation]) -> Iterator[Dependence]:
    forms = Forms()
    groups: dict[Hashable, list[Equation]] = {}
    for equation in equations:
        groups.setdefault(_setting(equation, forms), []).append(equation)
    for group in groups.values():
        yield from _combinations([one for one in group if one.relation == "="], forms)
        if any(one.relation != "=" for one in group):
            yield from _overlaps(group, forms)


def _setting(equation: Equation, forms: Forms) -> Hashable:
    """Laws are compared only if they learn the same things on the same rows, and alarm alike."""

    def number(expression: Expression | None) -> int | None:
        return forms.number(expression) if expression else None

    fitted = frozenset(frozenset(forms.of([one.value])) for one in equation.regressors)
    curves = frozenset(
        (
            frozenset(forms.of([curve.factor])),
            frozenset((number(one.value), abs(one.direction)) for one in curve.inputs),
        )
        for curve in equation.curves
    )
    rows = (number(equation.guard), equation.per_series, equation.per_modes and equation.per_modes.name)
    alarm = (
        equation.margin,
        number(equation.tolerance),
        number(equation.limit),
        equation.lasts,
        equation.priority,
    )
    return fitted, curves, rows, alarm


def _combinations(equalities: list[Equation], forms: Forms) -> Iterator[Dependence]:
    span = Span(forms)
    for index, equation in enumerate(equalities):
        rest, needed = span.include(forms.of(term.value for term in equation.terms), index)
        if needed and set(rest) <= {ONE}:
            verdict: Verdict = "says the same as" if len(needed) == 1 else "follows from"
            verdict = "contradicts" if rest and not equation.regressors else verdict
            yield Dependence(equation, verdict, [equalities[other] for other in needed])


def _overlaps(equations: list[Equation], forms: Forms) -> Iterator[Dependence]:
    """A one-sided law against each other law on the same sum."""
    seen: dict[Hashable, list[tuple[Equation, Interval]]] = {}
    for equation in equations:
        total, allowed = _allowed(equation, forms)
        earlier = seen.setdefault(total, []) if total else []
        forms.spend(len(earlier))
        for other, before in earlier:
            shared = max(allowed[0], before[0]), min(allowed[1], before[1])
            if equation.relation == other.relation == "=":
                continue
            if shared[0] > shared[1]:
                yield Dependence(equation, "contradicts", [other])
            elif shared == before:
                yield Dependence(
                    equation, "says the same as" if allowed == before else "follows from", [other]
                )
            elif shared == allowed:
                yield Dependence(other, "follows from", [equation])
            else:
                continue
            break
        earlier.append((equation, allowed))


def _allowed(equation: Equation, forms: Forms) -> tuple[Hashable, Interval]:
    """The sum of its variables, scaled to a standard size, and the values that the law leaves for it."""
    form = forms.of(term.value for term in equation.terms)
    constant = form.pop(ONE, 0.0)
    lead = form[min(form)] if form else 1.0
    bound = 0.0 if equation.regressors else tidy(-constant / lead)
    total = frozenset((atom, tidy(coefficient / lead)) for atom, coefficient in form.items())
    if equation.relation == "=":
        return total, (bound, bound)
    return total, (bound, math.inf) if (equation.relation == ">=") == (lead > 0) else (-math.inf, bound)
