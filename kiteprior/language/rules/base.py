"""What a lint rule is."""

import re
from textwrap import dedent
from typing import ClassVar, Literal, NamedTuple


class Explanation(NamedTuple):
    summary: str
    reason: str
    bad: str
    good: str


class LintRule:
    """One kind of finding. Its code starts with E for an error, W for a warning and A for advice.

    The docstring of a rule is its manual: a summary, the reason, then `Bad:` and `Good:` examples,
    which leave out the settings that they do not concern. The checker meets such a rule on its way;
    a `PlantRule` looks for its findings afterwards.
    """

    code: ClassVar[str]
    name: ClassVar[str]
    severity: ClassVar[Literal["error", "warning"]]
    fixable: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "code"):
            cls.name = re.sub(r"(?<=.)(?=[A-Z])", "-", cls.__name__).lower()
            cls.severity = "error" if cls.code.startswith("E") else "warning"

    @classmethod
    def explanation(cls) -> Explanation:
        prose, bad, good = re.split(r"\n *(?:Bad|Good):\n", cls.__doc__ or "\nBad:\n\nGood:\n")
        summary, _, reason = prose.partition("\n")
        return Explanation(summary, *(dedent(part).strip() for part in (reason, bad, good)))
