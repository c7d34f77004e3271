"""Puts a syntax error into words."""

from kiteprior.language.faults import Report
from kiteprior.language.rules.structure import InvalidSyntax
from kiteprior.language.statements.catalogue import (
    CLAUSE_EXAMPLES,
    EXAMPLES,
    LINE_WORDS,
    STATEMENT_WORDS,
    STATEMENTS,
)
from kiteprior.language.syntax.lexer import RESERVED
from kiteprior.language.syntax.table import keywords
from kiteprior.language.syntax.tree import Token

_TERMINALS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "text in double quotes",
    "BRACKETED_UNIT": "a unit in brackets",
    "DATE": "a date such as 2024-12-25",
    "CLOCK": "a time such as 08:00",
    "NEWLINE": "the end of the line",
}
_OPERATORS = {
    f"'{sign}'" for sign in ("+", "-", "*", "/", "^", "<", "<=", ">", ">=", "==", "!=", "and", "or")
}
_FOREIGN = {
    "'": 'text goes in double quotes: "like this"',
    "‘": 'text goes in double quotes: "like this"',
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not`",
    ";": "put each statement on its own line",
    "²": "write a power as `^2`",
    "³": "write a power as `^3`",
    "[": "a unit in brackets ends with `]`",
    "\x00": "save the file as UTF-8",
}


def complain(
    report: Report, line: list[Token], token: Token, expected: list[str], opened: list[Token]
) -> None:
    """`line` holds the statement's tokens before `token`, which the parser could not take."""
    if not line and token.kind == "NAME":
        _unknown_statement(report, token, expected)
    elif token.kind == "OPEN_STRING":
        report.add(InvalidSyntax, token, "this text has no closing quote", 'end it with " on the same line')
    elif token.kind == "NEWLINE" and (unclosed := [one for one in opened if one.start < token.start]):
        report.add(InvalidSyntax, unclosed[-1], "this `(` is never closed", "add the missing `)`")
    elif token.kind == "NEWLINE" and line and line[-1].kind == "','":
        report.add(InvalidSyntax, line[-1], "nothing follows this comma", "remove it, or finish the list")
    else:
        found = _TERMINALS["NEWLINE"] if token.kind == "NEWLINE" else f"`{token.text}`"
        wanted = _describe(expected) if line else "a statement"
        report.add(
            InvalidSyntax, token, f"expected {wanted}, found {found}", _hint(report, line, token, expected)
        )


def _unknown_statement(report: Report, token: Token, expected: list[str]) -> None:
    words = keywords(expected)
    hint = report.suggest(token.text, words) or f"a line here starts with one of: {', '.join(words)}"
    if token.text in LINE_WORDS:
        hint = f"`{token.text}` starts a line only inside `{LINE_WORDS[token.text]} NAME {{ … }}`"
        if token.text in STATEMENTS["law"].words:
            hint += "; in a law it stays on the law's own line"
    report.add(InvalidSyntax, token, f"`{token.text}` does not start a statement", hint)


def _describe(expected: list[str]) -> str:
    rest, choices = set(expected) - {"UNIT", "ERROR"}, []
    if {"NUMBER", "'pi'"} <= rest:
        rest -= {"NAME", "NUMBER", "'pi'", "'last'", "'not'", "'('", "'+'", "'-'"}
        choices.append("a value")
    elif "'*'" in rest:
        rest -= {*_OPERATORS, "'('", "BRACKETED_UNIT"}
        choices.append("an operator")
    choices += [f"`{symbol[1:-1]}`" for symbol in sorted(rest) if symbol[0] == "'"]
    choices += [words for symbol, words in _TERMINALS.items() if symbol in rest]
    return " or ".join(filter(None, [", ".join(choices[:-1]), *choices[-1:]]))


def _hint(report: Report, line: list[Token], token: Token, expected: list[str]) -> str:
    before = line[-1].kind if line else ""
    opening = line[0].text if line else ""
    if token.text in _FOREIGN:
        return _FOREIGN[token.text]
    if token.text in RESERVED and "NAME" in expected:
        return (
            f'`{token.text}` is reserved: choose another name, and give a column\'s with from "{token.text}"'
        )
    if token.kind == "'='" and "'=='" in expected:
        return "compare with `==`"
    if token.kind == "'=='" and "'='" in expected:
        return "write a single `=`"
    if token.kind in ("'<'", "'>'") and {"'='", "'>='"} <= set(expected):
        return f"a one-sided law takes `{token.text}=`"
    if token.kind == before == "'*'":
        return "write a power with `^`"
    if token.kind == "'/'" and not line:
        return "a comment starts with `#`"
    if token.kind == "','" and before == "NUMBER":
        return "write decimals with a point and no thousands separator, as in 1500.5"
    if token.kind in ("'<'", "'<='", "'>'", "'>='") and "'and'" in expected:
        return "comparisons do not chain: write `a < b and b < c`"
    if token.kind == "NEWLINE" and before in _OPERATORS:
        return "a line continues only inside parentheses or after a comma"
    if token.kind in ("NAME", "UNIT") and (near := report.suggest(token.text, keywords(expected))):
        return near
    if "'otherwise'" in expected:
        return "a mode is `NAME when CONDITION` or `NAME otherwise`"
    if opening in LINE_WORDS and opening in CLAUSE_EXAMPLES:
        return f"for example: {CLAUSE_EXAMPLES[opening]}"
    if opening in STATEMENT_WORDS:
        return f"for example: {EXAMPLES[opening]}"
    return "separate terms with commas" if opening in LINE_WORDS else "each line holds one statement"
