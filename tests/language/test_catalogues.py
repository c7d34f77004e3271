"""The classes of nodes and the table of functions, held against the grammar and the manual."""

import re
from pathlib import Path

import pytest
from lark import Lark

from kiteprior.language.functions import FUNCTIONS
from kiteprior.language.statements.catalogue import STATEMENTS
from kiteprior.language.syntax.lexer import never_units
from kiteprior.language.syntax.parser import parse
from kiteprior.language.syntax.table import load_table
from kiteprior.language.syntax.tree import NODE_CLASSES
from kiteprior.language.units import UNIT_NAMES
from kiteprior.resources import GRAMMAR_DIR

MANUAL = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def grammar():
    """For each rule, the rules and the literal texts in it."""
    lark = Lark((GRAMMAR_DIR / "prior.lark").read_text(encoding="utf-8"), parser="lalr", start="file")
    literals = {terminal.name: f"'{terminal.pattern.value}'" for terminal in lark.terminals}
    parts = {}
    for rule in lark.rules:
        parts.setdefault(rule.origin.name, set()).update(
            literals.get(one.name, one.name) for one in rule.expansion
        )
    return parts


def test_every_rule_of_the_grammar_has_a_class():
    rules = {name for name, _, _ in load_table().rules if not name.startswith("_")}
    assert set(NODE_CLASSES) == rules | {"error"}


def test_every_statement_of_the_grammar_is_in_the_catalogue(grammar):
    assert grammar["_statement"] == {*STATEMENTS, "ERROR"}


@pytest.mark.parametrize("statement", STATEMENTS.values(), ids=STATEMENTS)
def test_a_statement_lists_the_keywords_that_the_grammar_gives_it(grammar, statement):
    reached = [statement.kind]
    for symbol in reached:
        reached += grammar.get(symbol, set()) - {*reached, "_expression", "_value", "_statement"}
    keywords = {symbol.strip("'") for symbol in reached if re.fullmatch("'[a-z]+'", symbol)}
    assert keywords == {statement.kind, *statement.words, *statement.line_words}


@pytest.mark.parametrize("statement", STATEMENTS.values(), ids=STATEMENTS)
def test_a_statement_has_an_example_that_parses_and_is_in_the_manual(statement):
    tree, errors = parse(statement.example + "}" * statement.example.endswith("{"))
    assert (errors, [type(node) for node in tree.root.nodes]) == ([], [statement])
    assert re.search(rf"`{statement.kind}\b", MANUAL)


def test_no_keyword_hides_a_unit():
    assert not never_units() & set(UNIT_NAMES)


def test_every_function_is_in_the_manual():
    assert [name for name in FUNCTIONS if f"`{name}(" not in MANUAL] == []
