"""Errors in the form of a spec: its syntax, its settings, its imports and its components."""

from kiteprior.language.rules.base import LintRule


class InvalidSyntax(LintRule):
    """The line is not a statement of the language.

    Checking goes on at the next statement, and names that the broken line seems to declare
    give no further errors.

    Bad:
        var level level [m]

    Good:
        var level : level [m]
    """

    code = "E101"


class MissingStatement(LintRule):
    """The spec lacks `plant`, `step`, `context`, `horizon` or any `var`.

    None of them has a default that would suit every plant. A file of components, `let`s and imports
    alone is a library and needs none. Any other part of a plant is checked through the file that
    imports it, so lint their folder.

    Bad:
        period daily = 24 h

    Good:
        var level : level [m]
        period daily = 24 h
    """

    code = "E102"


class RepeatedStatement(LintRule):
    """A setting or an option is given twice.

    Neither would be the obvious winner.

    Bad:
        var level : level [m] range 0 .. 6 range 0 .. 7

    Good:
        var level : level [m] range 0 .. 7
    """

    code = "E103"


class InvalidValue(LintRule):
    """A value is not one that its place can take.

    Examples are a date that does not exist, an unknown time zone, a negative tolerance,
    `scale 0` and a division by zero.

    Bad:
        var load : power [kW]
        calendar office days mon .. fri except 2025-02-30

    Good:
        var load : power [kW]
        calendar office days mon .. fri except 2025-02-28
    """

    code = "E104"


class BadImport(LintRule):
    """An import cannot be found or read, or imports form a loop.

    A bare name imports from the library. A quoted path is relative to the importing file.

    Bad:
        import tanks

    Good:
        import tank
    """

    code = "E105"


class BadUse(LintRule):
    """A `use` does not match its component, or a component holds what it may not.

    Every parameter without a default needs a value. A component cannot use itself, nor hold an
    import, another component or a setting of the whole plant.

    Bad:
        component under(reading, limit) {
          rule self: reading < limit
        }
        var level : level [m]
        use safe = under(level)

    Good:
        component under(reading, limit) {
          rule self: reading < limit
        }
        var level : level [m]
        use safe = under(level, 5 m)
    """

    code = "E106"


class LimitExceeded(LintRule):
    """The spec passes one of the stated limits.

    The limits lie far above real use, so that a runaway generator or a wrong file is refused
    quickly. docs/language.md lists them.

    Bad:
        var flow : flow [L/s]
        rule small: flow^1000 > 0

    Good:
        var flow : flow [L/s]
        rule small: flow^2 > 0
    """

    code = "E107"
