"""Errors in what a name refers to."""

from kiteprior.language.rules.base import LintRule


class UnknownName(LintRule):
    """A name is used but never declared.

    Letter case counts. A declaration may stand anywhere in the spec, also after its use.

    Bad:
        var level : level [m]
        event spill = levle > 5 m

    Good:
        var level : level [m]
        event spill = level > 5 m
    """

    code = "E201"


class DuplicateName(LintRule):
    """A name is declared twice.

    Variables, labels, `let`s, periods and calendars share one set of names. Balances, laws, rules,
    controls, periods and calendars share another, by which priors are switched off and reported.

    Bad:
        var level : level [m]
        var level : level [%]

    Good:
        var level : level [m]
        var fill : level [%]
    """

    code = "E202"


class CircularLet(LintRule):
    """A `let`, a table or a mode depends on itself.

    Each is written out wherever it is used, so a loop never ends, not even through `lag`.

    Bad:
        let area = volume / 4 m
        let volume = area * 4 m

    Good:
        let volume = 144 m3
        let area = volume / 4 m
        var level : level [m]
        event full = area * level > volume
    """

    code = "E203"


class MisusedName(LintRule):
    """A name is of the wrong sort for its place.

    Edges join variables, a period can only go into `fit`, and laws and events have no value.

    Bad:
        var a, b, total : flow [L/s]
        let both = a + b
        cause both -> total

    Good:
        var a, b, total : flow [L/s]
        cause a, b -> total
    """

    code = "E204"


class LabelLeak(LintRule):
    """A label, or `last`, is read outside an `event`.

    A model that is shown the answer scores well and is useless in operation. The check follows
    `let`s, guards, fits and component arguments.

    Bad:
        label leak
        event leaking = leak == 1
        var supply, draw : flow [L/s]
        law balance: supply = draw when leak == 0

    Good:
        label leak
        event leaking = leak == 1
        var supply, draw : flow [L/s]
        law balance: supply = draw
    """

    code = "E205"


class NotACondition(LintRule):
    """A number stands where a condition is needed.

    Only a status or a label is a condition by itself.

    Bad:
        var supply : flow [L/s]
        rule running: supply

    Good:
        var supply : flow [L/s]
        rule running: supply > 0
    """

    code = "E207"


class NotAConstant(LintRule):
    """A duration, a bound or a tolerance depends on the data.

    These shape the tensors, so they must be known when the spec is compiled.

    Bad:
        var supply, draw : flow [L/s]
        law balance: supply = draw within 0.01 * supply

    Good:
        var supply, draw : flow [L/s]
        law balance: supply = draw within 0.5 L/s
    """

    code = "E208"
