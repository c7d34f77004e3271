from typing import Annotated

import typer

from kiteprior.cli.output import format_table, say


def command(
    code: Annotated[
        str, typer.Argument(help="A code such as E303, a rule's name, or the start of a code.")
    ] = "all",
) -> None:
    """Explain a lint rule, or list the rules."""
    from kiteprior.language.rules.catalogue import RULES, codes_for
    from kiteprior.language.rules.reference import explain

    codes = codes_for([code])
    rules = [rule for rule in RULES.values() if rule.code in codes]
    rows = [(rule.code, rule.name, rule.explanation().summary) for rule in rules]
    say(explain(rules[0]) if len(rules) == 1 else format_table(("code", "name", "finding"), rows))
