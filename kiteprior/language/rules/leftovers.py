"""Rules on statements and comments that have no effect."""

from collections.abc import Iterator

from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.diagnostics import Fix
from kiteprior.language.faults import Fault
from kiteprior.language.rules.base import LintRule
from kiteprior.language.rules.plant import Plant, PlantRule
from kiteprior.language.spec import Edge
from kiteprior.language.syntax.tree import Node


def _unused(plant: Plant, kind: str) -> Iterator[Symbol]:
    """Only those of the plant's own file: another plant may use what an import declares."""
    if plant.whole:
        for symbol in plant.formulas.table.values.values():
            own = symbol.token.source is plant.source and not symbol.generated
            if symbol.kind == kind and own and not symbol.mentions:
                yield symbol


def _removal(statement: Node) -> Fix | None:
    """Removes a statement and, unless a comment remains there, its line."""
    source, place = statement.first.source, statement.location
    if statement.use or (
        place.line != place.end_line and "#" in source.text[statement.first.start : statement.last.end]
    ):
        return None
    start = source.line_starts[place.line - 1]
    end = source.line_starts[place.end_line] if place.end_line < len(source.line_starts) else len(source.text)
    after = source.text[statement.last.end : end]
    if after.strip():
        start, end = statement.first.start, end - len(after.lstrip())
    return Fix(source.locate(start, end), "")


class UnusedLet(PlantRule):
    """A `let` is never used.

    Often another name was used where this one was meant. A name that starts with `_` is exempt,
    and so is a library. `--fix` removes the statement and keeps any comment.

    Bad:
        var level : level [m]
        let brim = 5.5 m
        event spill = level > 5 m

    Good:
        var level : level [m]
        let brim = 5.5 m
        event spill = level > brim
    """

    code = "W401"
    fixable = True

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for symbol in _unused(plant, "let"):
            if not symbol.name.startswith("_"):
                message = f"`{symbol.name}` is never used"
                yield Fault(cls, symbol.token, message, "use it or remove it", fix=_removal(symbol.statement))


class UnusedLabel(PlantRule):
    """No event reads a label.

    A label does nothing by itself, so the spec would train without it.

    Bad:
        var level : level [m]
        label leak

    Good:
        var level : level [m]
        label leak
        event leaking = leak == 1
    """

    code = "W402"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for symbol in _unused(plant, "label"):
            hint = f"say what to forecast, as in `event fault = {symbol.name} == 1`"
            yield Fault(cls, symbol.token, f"no event reads the label `{symbol.name}`", hint)


class RepeatedCause(PlantRule):
    """Every edge of a `cause` was stated before, with the same lag.

    The line adds nothing, and may be a copy that was meant to be changed. `--fix` removes it.

    Bad:
        var a, b, c : flow [L/s]
        cause a -> b -> c
        cause b -> c

    Good:
        var a, b, c : flow [L/s]
        cause a -> b -> c
    """

    code = "W403"
    fixable = True

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        stated: dict[Edge, Node] = {}
        for statement, edges in plant.causes.items() if plant.whole else ():
            earlier = [stated.setdefault(edge, statement) for edge in edges]
            if (
                earlier
                and statement not in earlier
                and statement.first.source is plant.source
                and not statement.use
            ):
                related = [(earlier[0].outermost, "first stated here")]
                yield Fault(
                    cls,
                    statement,
                    "these edges are already stated",
                    "remove the line",
                    related,
                    _removal(statement),
                )


class UnusedSuppression(LintRule):
    """A `# noqa` comment suppresses nothing.

    Left in place, it would hide the next real finding on its line. Errors cannot be suppressed.
    `--fix` removes the codes that are not needed, unless a code is unknown.

    Bad:
        var level : level [m] range 0 .. 6 warn 1 .. 5  # noqa: W101

    Good:
        var level : level [m] range 0 .. 6 warn 1 .. 7  # noqa: W101
    """

    code = "W404"
    fixable = True


class UnusedTable(PlantRule):
    """A table is never called.

    It checks nothing by itself. A name that starts with `_` is exempt, and so is a library.

    Bad:
        var head : head [m]
        var flow : flow [L/s]
        table vendor [L/s -> m] = 0: 52, 20: 49, 40: 41
        law curve: head = fit(flow, flow^2)

    Good:
        var head : head [m]
        var flow : flow [L/s]
        table vendor [L/s -> m] = 0: 52, 20: 49, 40: 41
        law curve: head = vendor(flow)
    """

    code = "W405"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        for symbol in _unused(plant, "table"):
            if not symbol.name.startswith("_"):
                hint = f"call it in a law, as in `y = {symbol.name}(x)`, or remove it"
                yield Fault(cls, symbol.token, f"`{symbol.name}` is never called", hint)


class UnusedModes(PlantRule):
    """No law is `per` a set of modes, and nothing reads any of them.

    Declaring modes changes no law. Each law that differs between them has to say so.

    Bad:
        var pump : status
        var flow : flow [L/s]
        modes duty {
          running when pump
          idle otherwise
        }
        law usual: flow = fit()

    Good:
        var pump : status
        var flow : flow [L/s]
        modes duty {
          running when pump
          idle otherwise
        }
        law usual: flow = fit() per duty
    """

    code = "W406"

    @classmethod
    def check(cls, plant: Plant) -> Iterator[Fault]:
        read = {one.statement for one in plant.formulas.table.values.values() if one.mentions}
        for symbol in _unused(plant, "modes"):
            if symbol.statement not in read:
                hint = f"write `per {symbol.name}` after a law, or remove them"
                yield Fault(cls, symbol.token, f"the modes `{symbol.name}` are never used", hint)
