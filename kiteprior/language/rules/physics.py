"""Errors in laws, controls, causes and periods."""

from kiteprior.language.rules.base import LintRule


class MisplacedFit(LintRule):
    """`fit` is not simply added or subtracted, once, in a law or balance.

    Its coefficients come from one linear least squares. Put any product inside it. A balance may
    have one among its flows and one in its storage.

    Bad:
        var head : head [m]
        var flow : flow [L/s]
        law curve: head = flow * fit(flow)

    Good:
        var head : head [m]
        var flow : flow [L/s]
        law curve: head = fit(flow, flow^2)
    """

    code = "E401"


class EmptyLaw(LintRule):
    """A law or balance reads no variable outside `fit`.

    There is nothing to check: a fit with no target matches exactly, with all coefficients zero.

    Bad:
        var supply, draw : flow [L/s]
        law balance: 0 = fit(supply, draw)

    Good:
        var supply, draw : flow [L/s]
        law balance: supply = fit(draw)
    """

    code = "E402"


class BadControl(LintRule):
    """A control has inverted levels, or switches something that is not a status.

    Between inverted levels the device would have to be both on and off, so the rule would be
    broken whatever it did.

    Bad:
        var pump : status
        var level : level [m]
        control pump by level on below 5 m off above 1 m

    Good:
        var pump : status
        var level : level [m]
        control pump by level on below 1 m off above 5 m
    """

    code = "E403"


class CausalLoop(LintRule):
    """Causes form a loop in which no edge has a lag.

    Feedback takes time. Give one edge `after`; the edge of a `control` already lags one step.

    Bad:
        var supply : flow [L/s]
        var level : level [m]
        cause supply -> level
        cause level -> supply

    Good:
        var supply : flow [L/s]
        var level : level [m]
        cause supply -> level
        cause level -> supply after 1 h
    """

    code = "E404"


class ShortPeriod(LintRule):
    """A period is under two steps.

    Samples that far apart show a slower cycle that does not exist, or none.

    Bad:
        step 1 h
        var load : power [kW]
        period shift = 90 min

    Good:
        step 15 min
        var load : power [kW]
        period shift = 90 min
    """

    code = "E405"
