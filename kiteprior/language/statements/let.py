"""`let`: a name for a constant or an expression."""

from kiteprior.language.checker.draft import Checked, Draft
from kiteprior.language.checker.formulas import Definition, Formulas
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.checker.values import Value
from kiteprior.language.syntax.formulas import formula


class LetStatement(Checked, Definition):
    kind = "let"
    example = "let area = 36 m2"
    opens_with = "new name"
    offers = "values"
    in_library = True

    value = formula()

    def value_of(self, symbol: Symbol, formulas: Formulas) -> Value:
        return formulas.value(self.value)

    def check(self, draft: Draft) -> None:
        """It is written out where it is used, but has its errors even if it is not."""
        if self.subject.first not in draft.formulas.table.repeats:
            draft.formulas.define(draft.formulas.symbol(self.subject))
