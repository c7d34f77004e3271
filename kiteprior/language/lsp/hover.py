"""What to say about the word under the pointer, in Markdown. A user's text appears only as code."""

import re

from kiteprior.language import Analysis
from kiteprior.language.checker.draft import Constraining
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.functions import FUNCTIONS
from kiteprior.language.lsp.navigation import symbol_at
from kiteprior.language.spec import DIMENSIONLESS, Equation, Unit
from kiteprior.language.statements.catalogue import CLAUSE_EXAMPLES, EXAMPLES
from kiteprior.language.syntax.lexer import unit_texts
from kiteprior.language.syntax.tree import Token
from kiteprior.language.units import UnitError, parse_unit, si_unit
from kiteprior.language.written_units import shown

_LONGEST = 600


def describe(plant: Analysis, token: Token) -> str | None:
    if symbol := symbol_at(plant, token):
        return _block(symbol.statement.heading(symbol.name)) + _unit_note(plant, symbol)
    if token.kind in ("UNIT", "BRACKETED_UNIT"):
        try:
            return _block("\n".join(_conversion(parse_unit(text)) for text in unit_texts(token)))
        except UnitError:
            return None
    if token.kind == "NAME" and token.text in FUNCTIONS:
        return _block(FUNCTIONS[token.text].usage)
    if token.kind != "NAME" and (example := (EXAMPLES | CLAUSE_EXAMPLES).get(token.text)):
        return "For example:\n" + _block(example)
    return None


def _unit_note(plant: Analysis, symbol: Symbol) -> str:
    if isinstance(symbol.statement, Constraining) and plant.spec:
        for law in plant.spec.constraints:
            if law.name == symbol.name and isinstance(law, Equation):
                return f"\n\nUnit of the residual: {_unit(shown(law.unit))}"
    if symbol.kind == "mode":
        return "\n\nA mode of:\n" + _block(symbol.statement.heading(symbol.statement.name))
    return f"\n\nUnit: {_unit(shown(symbol.unit))}" if symbol.unit else ""


def _unit(unit: Unit) -> str:
    base = si_unit(unit.dimension)
    if not unit.text or (unit.scale, unit.offset) == (1, 0):
        return f"`{unit.text or base.text}`" if unit.text or unit.dimension != DIMENSIONLESS else "none"
    return f"`{unit.text}` (`{_conversion(unit)}`)"


def _conversion(unit: Unit) -> str:
    base = si_unit(unit.dimension).text
    if unit.offset:
        return f"0 {unit.text} = {unit.offset:.6g} {base}"
    return f"1 {unit.text} = {unit.scale:.6g} {base}".rstrip()


def _block(code: str) -> str:
    code = code if len(code) <= _LONGEST else code[:_LONGEST] + "…"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}prior\n{code}\n{fence}"
