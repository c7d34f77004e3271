from kiteprior.language.rules.base import LintRule


class InvalidSyntax(LintRule):
    code = "E101"


class MissingStatement(LintRule):
    code = "E102"


class RepeatedStatement(LintRule):
    code = "E103"


class InvalidValue(LintRule):
    code = "E104"


class BadImport(LintRule):
    code = "E105"


class BadUse(LintRule):
    code = "E106"


class LimitExceeded(LintRule):
    code = "E107"
