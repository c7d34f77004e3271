"""Runs the LALR table over the tokens. After an error it skips to the next statement and goes on."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from kiteprior.language import limits
from kiteprior.language.diagnostics import Diagnostic
from kiteprior.language.faults import Report
from kiteprior.language.rules import structure
from kiteprior.language.statements.catalogue import LINE_WORDS, STATEMENT_WORDS
from kiteprior.language.statements.component import ComponentStatement
from kiteprior.language.syntax.complaints import complain
from kiteprior.language.syntax.lexer import YIELDING, tokenize
from kiteprior.language.syntax.statement import Broken
from kiteprior.language.syntax.table import END, load_table
from kiteprior.language.syntax.tree import NODE_CLASSES, File, Node, Source, SyntaxTree, Token

_FLAGS = frozenset({"shared", "external"})
_Item = Node | Token | list[Node | Token]  # A list is a rule that leaves no node of its own.


def parse(text: str, path: str = "plant.prior") -> tuple[SyntaxTree, list[Diagnostic]]:
    """The tree of one file and its syntax errors. Imports are not followed."""
    report = Report()
    return parse_source(Source(path, text.removeprefix("\ufeff")), report), report.diagnostics


def parse_source(source: Source, report: Report) -> SyntaxTree:
    too_long = len(source.text) > limits.FILE_CHARACTERS
    if too_long:
        message = f"the file is longer than {limits.FILE_CHARACTERS:,} characters"
        report.add(structure.LimitExceeded, source.locate(0, 0), message, "is this a data file?")
    tokens = tokenize(Source(source.path, "") if too_long else source)
    root = _Parser([token for token in tokens if token.kind != "COMMENT"], report).run()
    return SyntaxTree(source, root, tokens)


class _Parser:
    def __init__(self, tokens: list[Token], report: Report) -> None:
        self.rules, self.table = load_table()
        self.tokens = tokens
        self.report = report
        self.states = [0]
        self.items: list[_Item] = []
        self.opened: list[Token] = []  # Parentheses that are not closed yet.
        self.line_start = 0  # Where the current statement, or line of a block, began.
        self.too_deep = False

    def run(self) -> File:
        index, previous = 0, ""
        while True:
            token = self.tokens[index]
            if token.kind == "NEWLINE" and token.text and (self.opened or previous == "','"):
                index += 1
                continue
            if token.kind == "NAME" and self._is_keyword(index):
                token.kind = f"'{token.text}'"
            if not self._shift(token, measuring=True):
                if token.kind == END and self.items and isinstance(root := self.items[0], File):
                    return root
                index, previous = self._recover(index), ""
                if self.report.full:
                    index = max(index, len(self.tokens) - 2)
                continue
            index, previous = index + 1, token.kind
            if previous == "'('":
                self.opened.append(token)
            elif previous == "')'":
                self.opened.pop()
            elif previous in ("NEWLINE", "'{'"):
                self.line_start = index

    def _is_keyword(self, index: int) -> bool:
        word = self.tokens[index].text
        if f"'{word}'" in self.table[self.states[-1]]:
            return word not in YIELDING or not self._fits_as_name(index) or self._ends_a_range(index)
        # Where a mode's name could stand, this shows that the block above was left open.
        return index == self.line_start and word in STATEMENT_WORDS and not self._fits_as_name(index)

    def _ends_a_range(self, index: int) -> bool:
        """As `external` does in `range 0 .. external`, unless that could be the name of a constant."""
        tokens = self.tokens
        return tokens[index - 1].kind == "'..'" and tokens[index].text in _FLAGS - self._possible_constants

    @cached_property
    def _possible_constants(self) -> frozenset[str]:
        if any(token.text == "import" for token in self.tokens):
            return _FLAGS
        return frozenset(
            word.text for before, word in pairwise(self.tokens) if before.text in ("let", "(", ",")
        )

    def _fits_as_name(self, index: int) -> bool:
        following = self.tokens[index + 1]
        return self._accepts("NAME", following.kind) or self._accepts("NAME", f"'{following.text}'")

    def _shift(self, token: Token, item: _Item | None = None, *, measuring: bool = False) -> bool:
        """With `measuring`, it stops at a node that is too deep, before that joins the tree."""
        table, states = self.table, self.states
        while (action := table[states[-1]].get(token.kind)) is not None:
            if action >= 0:
                states.append(action)
                self.items.append(token if item is None else item)
                return True
            name, length, collapses = self.rules[~action]
            # Most reductions only pass an operand up the levels of precedence.
            if length == 1 and collapses and isinstance(self.items[-1], Node):
                states[-1] = table[states[-2]][name]
            else:
                self._reduce(name, length, collapses)
                if measuring and self.too_deep:
                    break
        return False

    def _reduce(self, name: str, length: int, collapses: bool) -> None:
        cut = len(self.items) - length
        parts = self.items[cut:]
        del self.items[cut:], self.states[cut + 1 :]
        # Growing the first list in place keeps a long repetition linear.
        children = parts[0] if parts and isinstance(parts[0], list) else []
        for part in parts:
            if not isinstance(part, list):
                children.append(part)
            elif part is not children:
                children.extend(part)
        if name[0] == "_":
            self.items.append(children)
        elif collapses and len(children) == 1:
            self.items.append(children[0])
        else:
            self.items.append(self._node(name, children))
        self.states.append(self.table[self.states[-1]][name])

    def _node(self, kind: str, children: list[Node | Token]) -> Node:
        first, last = children[0], children[-1]
        depth = 1
        for child in children:
            if isinstance(child, Node) and child.depth >= depth:
                depth = child.depth + 1
        # Each component adds a level around statements that were already measured.
        self.too_deep |= depth > limits.NESTING and kind != File.kind
        return NODE_CLASSES[kind](
            children,
            first.first if isinstance(first, Node) else first,
            last.last if isinstance(last, Node) else last,
            depth,
        )

    def _recover(self, index: int) -> int:
        """Report the error at `index` and return where to go on."""
        token, start = self.tokens[index], self.line_start
        if index == start and not self.too_deep and self._close_block(index):
            return index
        end = self._end_of_statement(index)
        if self.too_deep:
            message = f"this nests more than {limits.NESTING} levels deep"
            self.report.add(structure.LimitExceeded, self.tokens[start], message, "write it more flatly")
        else:
            line = [seen for seen in self.tokens[start : min(index, end)] if seen.kind != "NEWLINE"]
            expected = [symbol for symbol in self.table[self.states[-1]] if self._accepts(symbol)]
            complain(self.report, line, token if index <= end else self.tokens[end], expected, self.opened)
        while "ERROR" not in self.table[self.states[-1]]:
            del self.states[-1], self.items[-1]
        skipped: list[Node | Token] = [*self.tokens[start:end]]
        if skipped:
            self._shift(replace(token, kind="ERROR"), self._node(Broken.kind, skipped))
        self.opened, self.too_deep = [], False
        return end

    def _close_block(self, index: int) -> bool:
        """Supply the "}" of a block that runs into the end of the file or into another statement."""
        token = self.tokens[index]
        if not (token.kind == END or token.text in STATEMENT_WORDS) or not self._accepts("'}'"):
            return False
        brace = next(item for item in reversed(self.items) if isinstance(item, Token) and item.kind == "'{'")
        self.report.add(structure.InvalidSyntax, brace, "this `{` is never closed", "end the block with `}`")
        for kind in ("'}'", "NEWLINE"):
            self._shift(Token(kind, "", token.source, token.start, token.start))
        self.too_deep = False
        return True

    def _accepts(self, *symbols: str) -> bool:
        """LALR merges lookaheads, so only following the reductions shows what is truly possible."""
        height, added = len(self.states), list[int]()

        def row() -> dict[str, int]:
            return self.table[added[-1] if added else self.states[height - 1]]

        for symbol in symbols:
            while (action := row().get(symbol)) is not None and action < 0:
                name, length, _ = self.rules[~action]
                height -= max(0, length - len(added))
                del added[max(0, len(added) - length) :]
                added.append(row()[name])
            if action is None or not (symbol[0] == "'" or symbol.isupper()):
                return False
            added.append(action)
        return True

    def _end_of_statement(self, error: int) -> int:
        """The line break that ends the broken statement, with any block that it opens."""
        tokens, parentheses, braces, previous = self.tokens, 0, 0, ""
        words = STATEMENT_WORDS if tokens[self.line_start].text != ComponentStatement.kind else ()
        for index in range(self.line_start, len(tokens) - 2):
            kind = tokens[index].kind
            if kind != "NEWLINE":
                parentheses += (kind == "'('") - (kind == "')'")
                braces += (kind == "'{'") - (kind == "'}'")
                previous = kind
                continue
            following, second = tokens[index + 1 : index + 3]
            named = second.kind in ("NAME", "NUMBER", "STRING")
            if braces > 0:
                if named and following.text in words:
                    return index
            elif previous and (
                (named and following.text in (*STATEMENT_WORDS, *LINE_WORDS))
                or (index >= error and not tokens[index].text)
                or (index >= error and parentheses <= 0 and previous != "','" and following.kind != "'{'")
            ):
                return index
        return len(tokens) - 2
