"""The LALR(1) table that Lark builds from the grammar.

Building it takes longer than the whole of `lint`, so it is stored beside the grammar.
Run this module to rebuild it.
"""

import json
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from kiteprior.resources import GRAMMAR_DIR

TABLE_PATH = GRAMMAR_DIR / "prior.table.json"
END = "$END"


class Table(NamedTuple):
    rules: list[tuple[str, int, bool]]  # Name, length, and whether a lone child replaces the node.
    states: list[dict[str, int]]  # Symbol to the next state, or to ~rule for a reduction.


@cache
def load_table() -> Table:
    stored = json.loads(TABLE_PATH.read_text(encoding="utf-8"))
    states = [
        {symbol: int(act) for act, symbols in row.items() for symbol in symbols.split()}
        for row in stored["states"]
    ]
    return Table(stored["rules"], states)


@cache
def words_after(terminal: str) -> frozenset[str]:
    """The keywords that may follow it somewhere."""
    states = load_table().states
    reached = {action for row in states if (action := row.get(terminal, -1)) >= 0}
    return frozenset(word for state in reached for word in keywords(states[state]))


def keywords(symbols: Iterable[str]) -> list[str]:
    return [symbol[1:-1] for symbol in symbols if symbol[0] == "'" and symbol[1].isalpha()]


def build_table() -> str:
    """The text of the stored table. A literal's symbol is its text in quotes, such as 'var'."""
    from lark import Lark
    from lark.parsers.lalr_analysis import LALR_Analyzer, Shift

    grammar = (GRAMMAR_DIR / "prior.lark").read_text(encoding="utf-8")
    lark = Lark(grammar, parser="lalr", start="file", lexer="basic")
    analyser = LALR_Analyzer(lark.parser.parser_conf, strict=True)  # Strict: a conflict is an error.
    analyser.compute_lalr()
    table: Any = analyser.parse_table
    literals = {terminal.name: f"'{terminal.pattern.value}'" for terminal in lark.terminals}
    rules: dict[tuple[str, int, bool], int] = {}
    # Lark numbers states differently in each process; numbering them as they are reached does not.
    order = [table.start_states["file"]]
    rows = []
    for state in order:
        row: dict[int, list[str]] = {}
        for symbol, (action, target) in sorted(table.states[state].items()):
            if action is Shift:
                if target not in order:
                    order.append(target)
                act = order.index(target)
            else:
                rule = (str(target.origin.name), len(target.expansion), target.options.expand1)
                act = ~rules.setdefault(rule, len(rules))
            row.setdefault(act, []).append(literals.get(symbol, symbol))
        rows.append(json.dumps({act: " ".join(symbols) for act, symbols in row.items()}))
    states = ",\n".join(rows)
    return f'{{"rules": {json.dumps(list(rules))},\n"states": [\n{states}\n]}}\n'


if __name__ == "__main__":
    TABLE_PATH.write_text(build_table(), encoding="utf-8")
