"""Expressions as sums of multiples, so that rules see through `let`s, units and the order of terms."""

from collections.abc import Hashable, Iterable

from kiteprior.language.expressions import Constant, Expression, Lookup, Operation, Window

Atom = tuple[int, int]  # The number of an expression that is not a sum or a multiple, and its lag.
Form = dict[Atom, float]
ONE: Atom = (-1, 0)
_EFFORT = 3_000_000


class TooMuchWork(Exception):
    """A rule gives up quietly on a spec that would keep it busy for long."""


class Forms:
    def __init__(self) -> None:
        self.expressions: list[Expression] = []  # By number.
        self._numbers: dict[Hashable, int] = {}
        self._by_id: dict[int, tuple[int, Expression]] = {}  # Holding the expression keeps its id unique.
        self._effort = _EFFORT

    def spend(self, effort: int) -> None:
        self._effort -= effort
        if self._effort < 0:
            raise TooMuchWork

    def number(self, expression: Expression) -> int:
        """Equal for equal expressions. Unlike a hash, it visits a shared `let` only once."""
        if id(expression) not in self._by_id:
            key: Hashable = expression
            if isinstance(expression, Operation):
                operands = [self.number(operand) for operand in expression.operands]
                unordered = expression.operator in ("+", "*", "and", "or", "min", "max", "==", "!=")
                key = (expression.operator, *(sorted(operands) if unordered else operands))
            elif isinstance(expression, Window):
                key = (expression.function, self.number(expression.operand), expression.steps)
            elif isinstance(expression, Lookup):
                key = (self.number(expression.operand), expression.inputs, expression.outputs)
            if key not in self._numbers:
                self._numbers[key] = len(self.expressions)
                self.expressions.append(expression)
            self._by_id[id(expression)] = (self._numbers[key], expression)
        return self._by_id[id(expression)][0]

    def of(self, expressions: Iterable[Expression]) -> Form:
        """The sum of the expressions."""
        form: Form = {}
        pending = [(expression, 1.0, 0) for expression in expressions][::-1]
        while pending:
            self.spend(1)
            expression, factor, lag = pending.pop()
            if isinstance(expression, Constant):
                add(form, ONE, factor * expression.value)
            elif isinstance(expression, Window) and expression.function == "lag":
                pending.append((expression.operand, factor, lag + expression.steps))
            elif parts := _multiples(expression):
                pending += [(part, factor * weight, lag) for part, weight in reversed(parts)]
            else:
                add(form, (self.number(expression), lag), factor)
        return form


def add(form: Form, atom: Atom, amount: float) -> None:
    """A coefficient that cancels up to rounding is dropped."""
    total = form.pop(atom, 0.0) + amount
    if abs(total) > 1e-9 * abs(amount):
        form[atom] = total


def _multiples(expression: Expression) -> list[tuple[Expression, float]]:
    match expression:
        case Operation("+", (left, right)):
            return [(left, 1), (right, 1)]
        case Operation("-", (left, right)):
            return [(left, 1), (right, -1)]
        case Operation("neg", (operand,)):
            return [(operand, -1)]
        case Operation("*", (Constant(factor), operand)) | Operation("*", (operand, Constant(factor))):
            return [(operand, factor)]
        case Operation("/", (operand, Constant(divisor))):
            return [(operand, 1 / divisor)]
    return []


class Span:
    """Sparse Gaussian elimination that remembers which forms went into each row."""

    def __init__(self, forms: Forms) -> None:
        self._forms = forms
        self._rows: dict[Atom, tuple[Form, Form]] = {}

    def include(self, form: Form, index: int) -> tuple[Form, list[int]]:
        """What the earlier forms leave of this one, and the indices of those that were needed."""
        rest: Form = dict(form)
        recipe: Form = {(index, 0): 1.0}
        # The newest atom is the least likely to be in an earlier row, which keeps the rows sparse.
        while rest and (pivot := max(rest)) in self._rows:
            row, row_recipe = self._rows[pivot]
            self._forms.spend(len(rest) + len(row) + len(row_recipe))
            factor = rest[pivot] / row[pivot]
            for target, source in ((rest, row), (recipe, row_recipe)):
                for atom, coefficient in source.items():
                    add(target, atom, -factor * coefficient)
            rest.pop(pivot, None)
        if rest and max(rest) != ONE:
            self._rows[max(rest)] = (rest, recipe)
        return rest, sorted(other for other, _ in recipe if other != index)
