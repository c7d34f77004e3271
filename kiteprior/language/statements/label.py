"""`label`: a column of answers."""

from kiteprior.language.checker.draft import Draft
from kiteprior.language.checker.formulas import Formulas
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Reading
from kiteprior.language.spec import Label
from kiteprior.language.statements.signal import Signal


class LabelStatement(Signal):
    kind = "label"
    example = 'label leak from "Leak" missing -999'
    words = ("from", "missing", "map")
    field = "labels"

    def value_of(self, symbol: Symbol, formulas: Formulas) -> Value:
        return Value(Reading(symbol.name), self, truth=True)

    def declarer(self, reading: Value | None, draft: Draft) -> type[Label]:
        return Label
