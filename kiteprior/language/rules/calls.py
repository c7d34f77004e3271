"""Errors in calls. They stand apart because their manual lists the table of functions."""

from kiteprior.language.functions import FUNCTIONS
from kiteprior.language.rules.base import LintRule

*_OTHERS, _LAST = FUNCTIONS


class BadCall(LintRule):
    __doc__ = f"""A function does not exist, or has the wrong number of arguments.

    The functions are {", ".join(_OTHERS)} and {_LAST}.

    Bad:
        var level : level [m]
        event high = mean(level) > 5 m

    Good:
        var level : level [m]
        event high = mean(level, 3 h) > 5 m
    """

    code = "E206"
