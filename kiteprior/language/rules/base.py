from typing import ClassVar, Literal


class LintRule:
    code: ClassVar[str]
    severity: ClassVar[Literal["error", "warning"]] = "error"
