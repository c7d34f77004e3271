from kiteprior.language.rules.base import LintRule


class MisplacedFit(LintRule):
    code = "E401"


class EmptyLaw(LintRule):
    code = "E402"


class BadControl(LintRule):
    code = "E403"


class CausalLoop(LintRule):
    code = "E404"


class ReversedBounds(LintRule):
    code = "E405"


class ShortPeriod(LintRule):
    code = "E406"
