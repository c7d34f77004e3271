from kiteprior.language.rules.base import LintRule


class UnknownName(LintRule):
    code = "E201"


class DuplicateName(LintRule):
    code = "E202"


class CircularLet(LintRule):
    code = "E203"


class MisusedName(LintRule):
    code = "E204"


class LabelLeak(LintRule):
    code = "E205"


class BadCall(LintRule):
    code = "E206"


class NotACondition(LintRule):
    code = "E207"


class NotAConstant(LintRule):
    code = "E208"
