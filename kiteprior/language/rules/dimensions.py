from kiteprior.language.rules.base import LintRule


class UnknownUnit(LintRule):
    code = "E301"


class DimensionMismatch(LintRule):
    code = "E302"


class BareNumber(LintRule):
    code = "E303"


class OffsetMisuse(LintRule):
    code = "E304"


class BadDuration(LintRule):
    code = "E305"


class KindMismatch(LintRule):
    code = "E306"
