"""Errors of units."""

from kiteprior.language.rules.base import LintRule


class UnknownUnit(LintRule):
    """A unit is not in the vetted table, or could mean two things.

    `C` might be Celsius or the coulomb, and a wrong guess would go unnoticed, so none is made.

    Bad:
        var oil : temperature [C]

    Good:
        var oil : temperature [degC]
    """

    code = "E301"


class DimensionMismatch(LintRule):
    """Values of different dimensions are added, compared or equated.

    Units of one dimension convert freely. The hint names the factor that is missing.

    Bad:
        var level : level [m]
        var supply : flow [L/s]
        law filling: rate(level) = supply

    Good:
        var level : level [m]
        var supply : flow [L/s]
        law filling: 36 m2 * rate(level) = supply
    """

    code = "E302"


class BareNumber(LintRule):
    """A number without a unit meets a value that has one.

    Arithmetic is in SI, where 1500 ppm is 0.0015, so the bare 1500 would never be reached.
    Zero needs no unit, except against a scale with an offset, such as degC or barg.

    Bad:
        var CO2 : concentration [ppm]
        event stuffy = CO2 > 1500

    Good:
        var CO2 : concentration [ppm]
        event stuffy = CO2 > 1500 ppm
    """

    code = "E303"


class OffsetMisuse(LintRule):
    """A point on a scale such as degC or barg is used as a difference.

    `2 degC` is 275.15 K. A difference of temperatures is in K or degR, and one of pressures is in
    bar, psi or Pa. `--fix` rewrites a number that can only be meant as a difference.
    A share of such a point, as in `within 5 % of oil`, depends on where the scale's zero lies:
    take it of a difference, such as `oil - air`.

    Bad:
        var oil, air : temperature [degC]
        event hot = oil > air + 2 degC

    Good:
        var oil, air : temperature [degC]
        event hot = oil > air + 2 K
    """

    code = "E304"
    fixable = True


class BadDuration(LintRule):
    """A duration is not a time, not above zero or not a whole number of steps.

    With a bare `step 1`, steps are counted cycles and every duration is a bare count.

    Bad:
        step 1 h
        horizon 90 min
        var level : level [m]

    Good:
        step 30 min
        horizon 90 min
        var level : level [m]
    """

    code = "E305"
