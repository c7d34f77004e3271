"""All the rules, and running those that have a check of their own."""

from collections.abc import Iterable
from contextlib import suppress

from kiteprior.errors import ConfigError
from kiteprior.language.diagnostics import did_you_mean
from kiteprior.language.faults import Report
from kiteprior.language.rules import (
    calls,
    conditions,
    dimensions,
    laws,
    learning,
    leftovers,
    names,
    physics,
    structure,
    timing,
    variables,
)
from kiteprior.language.rules.base import LintRule
from kiteprior.language.rules.linear import TooMuchWork
from kiteprior.language.rules.plant import Plant, PlantRule

_MODULES = {
    one.__name__
    for one in (
        structure,
        names,
        calls,
        dimensions,
        physics,
        variables,
        laws,
        learning,
        conditions,
        leftovers,
        timing,
    )
}
_DEFINED = [*LintRule.__subclasses__(), *PlantRule.__subclasses__()]
RULES = {
    rule.code: rule
    for rule in sorted(
        (one for one in _DEFINED if one.__module__ in _MODULES),
        key=lambda rule: ("EWA".index(rule.code[0]), rule.code),
    )
}


def run_checks(plant: Plant, report: Report, *, errors_only: bool) -> None:
    for rule in RULES.values():
        # Advice would only distract from errors, which come first in RULES.
        if (errors_only and rule.severity != "error") or (rule.code[0] == "A" and report.has_errors):
            continue
        with suppress(TooMuchWork):
            for fault in rule.check(plant) if issubclass(rule, PlantRule) else ():
                report.add(*fault.finding)


def matching(selector: str) -> list[type[LintRule]]:
    """The rules with this name, or whose code starts with this text."""
    text = selector.strip().upper()
    found = [
        rule for code, rule in RULES.items() if text in ("ALL", rule.name.upper()) or code.startswith(text)
    ]
    return found if text else []


def codes_for(selectors: Iterable[str]) -> set[str]:
    codes: set[str] = set()
    for selector in selectors:
        if not (rules := matching(selector)):
            choices = [*RULES, *(rule.name for rule in RULES.values())]
            hint = did_you_mean(selector, choices) or "`kiteprior explain` lists the rules"
            raise ConfigError(f"there is no lint rule `{selector}`", hint)
        codes.update(rule.code for rule in rules)
    return codes
