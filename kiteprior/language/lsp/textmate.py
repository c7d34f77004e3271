"""Fills in the words of the editor's TextMate grammar. Run this module after adding a word."""

import json
import re
from collections.abc import Iterable
from typing import Any

from kiteprior.language.functions import FUNCTIONS
from kiteprior.language.statements.catalogue import STATEMENTS
from kiteprior.language.statements.var import VarStatement
from kiteprior.language.syntax.lexer import RESERVED, never_units
from kiteprior.language.syntax.statement import Statement
from kiteprior.resources import GRAMMAR_DIR

TEXTMATE_PATH = GRAMMAR_DIR / "vscode" / "prior.tmLanguage.json"
_Pattern = dict[str, Any]
_EXPRESSION = {"include": "#expression"}
_MODE = r"\b(\w+)\s+(when|otherwise)\b(?!\s*[:=,\[])"


def build_textmate() -> str:
    """The stored text with the statements' patterns made anew. Its `repository` is otherwise kept."""
    grammar = json.loads(TEXTMATE_PATH.read_text(encoding="utf-8"))
    grammar["patterns"] = [
        {"include": "#comment"},
        {"include": "#string"},
        _line(_MODE, {1: "variable.other.enummember", 2: "keyword.other"}, [_EXPRESSION]),
        *map(_statement, STATEMENTS.values()),
        *(_block_line(statement) for statement in STATEMENTS.values() if statement.line_words),
    ]
    number, function = grammar["repository"]["number"], grammar["repository"]["function"]
    number["match"] = re.sub(r"(?<=\(\?!\(\?:)[a-z|]+", "|".join(sorted(never_units())), number["match"])
    function["match"] = _any_of(FUNCTIONS) + r"(?=\s*\()"
    return json.dumps(grammar, indent=2, ensure_ascii=False) + "\n"


def _statement(statement: type[Statement]) -> _Pattern:
    keyword, scopes, inside = _any_of([statement.kind]), {1: "keyword.control"}, _words(statement)
    if constants := [word for word in statement.constants if word not in RESERVED]:
        inside.append({"match": "(?i)" + _any_of(constants), "name": "constant.language.prior"})
    inside.append(_EXPRESSION)
    if statement is VarStatement:  # Its words start after the colon and the kind.
        return _line(keyword, scopes, [_line(r"(:)\s*(\w*)", {2: "support.type"}, inside), _EXPRESSION])
    if statement.opens_with == "other":
        return _line(keyword, scopes, inside)
    variable = statement.opens_with == "name" or statement.namespaces == ("value",)
    scopes[2] = "variable.other" if variable else "entity.name.function"
    return _line(keyword + r"\s*(\w*)", scopes, inside)


def _block_line(block: type[Statement]) -> _Pattern:
    return _line(_any_of(block.line_words), {1: "keyword.control"}, [*_words(block), _EXPRESSION])


def _words(statement: type[Statement]) -> list[_Pattern]:
    return [{"match": _any_of(statement.words), "name": "keyword.other.prior"}] if statement.words else []


def _line(begin: str, scopes: dict[int, str], inside: list[_Pattern]) -> _Pattern:
    captures = {group: {"name": f"{scope}.prior"} for group, scope in scopes.items()}
    return {"begin": begin, "beginCaptures": captures, "end": "$|(?=[{}])", "patterns": inside}


def _any_of(words: Iterable[str]) -> str:
    return rf"\b({'|'.join(words)})\b"


if __name__ == "__main__":
    TEXTMATE_PATH.write_text(build_textmate(), encoding="utf-8")
