"""A suggested statement, and the text that a list of them makes."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from kiteprior.drafting.suggesting.spelling import quantity
from kiteprior.language.spec import Unit
from kiteprior.language.units import NO_UNIT

_WIDTH = 108


class Section(Enum):
    PERIODS = "period", "Periods"
    MODES = "mode table", "Modes"
    BALANCES = "balance", "Balances"
    RELATIONS = "relation", "Relations between sensors"
    SWITCHING = "rule", "Controls and rules"
    CHANGES = "change law", "Each reading against its last: these see a sudden change, but not one that lasts"
    LEVELS = "usual level", "Usual levels"

    def __init__(self, noun: str, heading: str) -> None:
        self.noun, self.heading = noun, heading


@dataclass(frozen=True, eq=False)
class Proposal:
    section: Section
    name: str
    statement: str  # Without `within`.
    evidence: str
    within: float = 0.0
    unit: Unit = NO_UNIT  # Of `within`.
    needs: tuple["Proposal", ...] = ()  # Declarations that are of no use without it.
    fallback: "Proposal | None" = None  # What to propose if this fails its vetting.
    widest: float = math.inf  # In `unit`. With a wider limit it is of no use.

    @property
    def text(self) -> str:
        clauses = [f"within {quantity(self.within, self.unit)}"] * bool(self.within)
        if self.statement.endswith("}"):
            statement = "\n  ".join([self.statement.removesuffix("\n}"), *clauses]) + "\n}"
        else:
            statement = " ".join([self.statement, *clauses])
        return comment(self.evidence) + statement + "\n"


def comment(text: str) -> str:
    lines = textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)


def with_declarations(proposals: Sequence[Proposal]) -> list[Proposal]:
    """With what they need, in the order in which they are written."""
    everything = dict.fromkeys(each for proposal in proposals for each in (*proposal.needs, proposal))
    return sorted(everything, key=lambda proposal: list(Section).index(proposal.section))


def paragraphs(proposals: Sequence[Proposal]) -> Iterator[tuple[str, Proposal | None]]:
    """The pieces of the text in order: each proposal's, and a heading before each section."""
    section = None
    for proposal in with_declarations(proposals):
        if proposal.section is not section:
            section = proposal.section
            yield f"\n# --- {section.heading} ---\n", None
        yield f"\n{proposal.text}", proposal
