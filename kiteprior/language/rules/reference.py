"""The rules' docstrings as text for `explain`, and as docs/lint-rules.md (run this module to print it)."""

from textwrap import indent

from kiteprior.language.rules.base import LintRule
from kiteprior.language.rules.catalogue import RULES

_INTRODUCTION = """\
# Lint rules

<!-- Made from the rules' docstrings: python -m kiteprior.language.rules.reference > docs/lint-rules.md -->

An **E** code is an error: the spec does not compile. A **W** code is a warning: it compiles, but probably
not to what was meant. An **A** code is advice on what to expect, and never changes the exit status.
`kiteprior explain CODE` prints one entry, and [Choosing rules](checking.md#choosing-rules) shows how to
select, ignore and suppress. The examples leave out the settings that they do not concern.

| Code | Name | Finding | `--fix` |
|---|---|---|---|"""


def explain(rule: type[LintRule]) -> str:
    summary, reason, bad, good = rule.explanation()
    before, after = _captions(rule)
    parts = [f"{rule.code} {rule.name}", summary, reason, f"{before}:", indent(bad, "    "), f"{after}:"]
    return "\n\n".join([*parts, indent(good, "    ")])


def _captions(rule: type[LintRule]) -> tuple[str, str]:
    return ("Given for", "Not given for") if rule.code.startswith("A") else ("Bad", "Good")


def markdown() -> str:
    rows, sections = [_INTRODUCTION], []
    for code, rule in RULES.items():
        summary, reason, bad, good = rule.explanation()
        before, after = _captions(rule)
        rows.append(
            f"| [{code}](#{code.lower()}-{rule.name}) | {rule.name} | {summary} | {'yes' * rule.fixable} |"
        )
        sections += [f"## {code} {rule.name}", summary, reason]
        sections += [f"{before}:", f"```prior\n{bad}\n```", f"{after}:", f"```prior\n{good}\n```"]
    return "\n\n".join(["\n".join(rows), *sections])


if __name__ == "__main__":
    print(markdown())
