"""Findings as plain data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from kiteprior.language.spec import Location


@dataclass(frozen=True)
class Related:
    """Another place that a finding involves, such as the other side of a conflict."""

    location: Location
    message: str


@dataclass(frozen=True)
class Fix:
    """An edit that leaves the compiled spec as it is, or that has only one sensible reading."""

    location: Location
    replacement: str


@dataclass(frozen=True)
class Diagnostic:
    code: str
    severity: Literal["error", "warning"]
    message: str
    location: Location
    hint: str = ""
    related: tuple[Related, ...] = ()
    fix: Fix | None = None

    @property
    def is_advice(self) -> bool:
        """A warning about what to expect of a prior, not about a mistake."""
        return self.code.startswith("A")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    folded = {choice.casefold(): choice for choice in choices if len(choice) < 100}
    nearest = get_close_matches(word[:100].casefold(), folded, n=1, cutoff=0.65)
    return f"did you mean `{folded[nearest[0]]}`?" if nearest else ""
