"""`modes`: operating modes, of which the first that holds is the row's."""

from functools import cached_property

from kiteprior.language import limits
from kiteprior.language.checker import clauses, terms, values
from kiteprior.language.checker.draft import Declaring, Draft
from kiteprior.language.checker.formulas import Definition, Formulas
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.checker.values import Value
from kiteprior.language.expressions import Constant, Expression
from kiteprior.language.faults import AlreadyReported, Fault
from kiteprior.language.rules.physics import BadModes
from kiteprior.language.rules.structure import LimitExceeded
from kiteprior.language.spec import Modes
from kiteprior.language.syntax.statement import Broken, Clause, Declared, When
from kiteprior.language.syntax.tree import Field, Node, Token, one, optional


class Otherwise(Node):
    kind = "otherwise"


class Mode(Node):
    kind = "mode"
    name = one(Declared)
    when = optional(When)

    def condition(self, formulas: Formulas) -> Value:
        """As it is written, whatever the lines above it say."""
        if self.when is None:
            return Value(Constant(1.0), self, truth=True)
        return terms.unlabelled(formulas.condition(self.when.value))


class Settle(Clause):
    kind = "settle"


class ModesStatement(Declaring, Definition):
    kind = "modes"
    example = "modes duty {"
    words = ("when", "otherwise")
    line_words = ("settle",)
    offers = "values"
    valueless_hint = "write `per {name}` after a law, or use one of its modes as a condition"
    field = "modes"

    declared = Field(lambda node: [node.one(Declared), *(line.name for line in node.all(Mode))])
    settle = optional(Settle)

    @cached_property
    def lines(self) -> list[Mode]:
        return self.all(Mode)

    @cached_property
    def _places(self) -> dict[Token, int]:
        return {line.name.first: index for index, line in enumerate(self.lines)}

    def kind_of(self, name: Token) -> str:
        return Mode.kind if name in self._places else self.kind

    def has_value(self, name: Token) -> bool:
        return name in self._places

    def heading(self, name: str) -> str:
        line = next((line for line in self.lines if line.name.first.value == name), None)
        return line.text if line else super().heading(name)

    def value_of(self, symbol: Symbol, formulas: Formulas) -> Value:
        """True where its own line holds, and none above it."""
        if len(self.lines) > limits.MODES:
            message = f"there are more than {limits.MODES} modes here"
            raise Fault(LimitExceeded, self.subject, message, "use a `curve` for what varies smoothly")
        lines = self.lines[: self._places[symbol.token] + 1]
        *above, own = [_condition(line, formulas) for line in lines]
        if not above:
            return own
        free = values.apply("not", lines[-1], [values.chain("or", lines[-1], above)], truth=True)
        return values.apply("and", lines[-1], [free, own], truth=True) if lines[-1].when else free

    def declaration(self, draft: Draft) -> Modes:
        formulas = draft.formulas
        draft.report.refuse_repeats(self.all(Settle))
        draft.report.attempt(self._check_order)
        names = [line.name for line in self.lines if line.name.first not in formulas.table.repeats]
        defined = [formulas.define(formulas.symbol(name)) for name in names]
        settle = formulas.steps(self.settle.value, "`settle`", least=0, round_up=True) if self.settle else 0
        modes = [value for value in defined if value]
        if self.find(Broken) or not self.last.text or len(modes) < len(self.lines):
            raise AlreadyReported
        if not modes:
            raise Fault(BadModes, self.subject, "there is no mode here", "add a line such as `on when pump`")
        declaration = Modes(
            names=tuple(name.first.value for name in names),
            index=self._index(modes),
            settle=settle,
            **self.identity,
        )
        draft.settled[self.name] = declaration, self._settled(modes, settle)
        return declaration

    def _check_order(self) -> None:
        for line in self.lines[:-1]:
            if line.when is None:
                message = "`otherwise` takes every row that is left, so the modes below it never hold"
                raise Fault(BadModes, line, message, "keep one `otherwise`, as the last mode")

    def _index(self, modes: list[Value]) -> Expression:
        """Σ place · mode / Σ mode. Where no mode holds this is 0 / 0, and so missing."""
        places = [
            values.apply("*", self, [Value(Constant(float(place)), self), mode])
            for place, mode in enumerate(modes)
        ]
        sums = [values.chain("+", self, parts) for parts in (places, modes)]
        return values.apply("/", self, sums).expression

    def _settled(self, modes: list[Value], settle: int) -> Expression:
        """Whether one mode has held on this row and on the `settle` rows before it."""
        rows = settle + 1 if settle else 0
        lasted = [mode._replace(expression=clauses.lasting(mode.expression, rows)) for mode in modes]
        return values.chain("or", self, lasted).expression


def _condition(line: Mode, formulas: Formulas) -> Value:
    """Checked once, for every mode below it reads it too."""
    if line not in formulas.shared:
        formulas.shared[line] = formulas.report.attempt(line.condition, formulas)
    if (condition := formulas.shared[line]) is None:
        raise AlreadyReported
    return condition
