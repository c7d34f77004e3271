"""The user's text with proposals after it, and which of those `lint` objects to."""

from bisect import bisect_right
from collections.abc import Sequence

from kiteprior.drafting.suggesting.proposals import Proposal, comment, paragraphs
from kiteprior.drafting.text import NamePool
from kiteprior.language import Analysis, analyse, files
from kiteprior.language.spec import Spec
from kiteprior.language.syntax.tree import LINE_BREAK

_PREFACE = """
# Suggested by `kiteprior suggest` from {rows:,} normal rows. Data shows what held, and not why:
# keep what makes sense for this plant, and delete the rest.
"""
_EXTERNAL = (
    "Taken to be external: {names}. Each is weather by its name, or no law explains it and it keeps to no "
    "level. It may explain others, but an unusual value of it raises no alarm. Declare it `external` if that "
    "is right; if the plant governs it, write its law or give it a `range`."
)


class Document:
    def __init__(self, spec: Spec, own: str, rows: int) -> None:
        self._spec, self._own = spec, own
        self._newline = "\r\n" if "\r\n" in self._own else "\n"
        self._preface = "\n" * (not self._own.endswith(("\n", "\r"))) + _PREFACE.format(rows=rows)

    def names(self) -> NamePool:
        """None of which the spec uses."""
        symbols = self._analyse(self._own).symbols
        return NamePool(
            [*(symbol.name for symbol in symbols), *(each.name for each in self._spec.constraints)]
        )

    def text(self, proposals: Sequence[Proposal], external: Sequence[str] = ()) -> str:
        parts = [text for text, _ in paragraphs(proposals)]
        remark = comment(_EXTERNAL.format(names=", ".join(external)))
        if external and remark.replace("\n", self._newline) not in self._own:
            parts.append(f"\n{remark}")
        added = "".join([self._preface, *parts]) if parts else ""
        return self._own + added.replace("\n", self._newline)

    def analysed(
        self, proposals: Sequence[Proposal], external: Sequence[str] = ()
    ) -> tuple[Analysis, list[Proposal]]:
        """Also gives the proposals that have an error or a warning, or that need a declaration which has."""
        analysis = self._analyse(self.text(proposals, external))
        line = len(LINE_BREAK.split(self._own + self._preface))
        starts, owners = [0], list[Proposal | None]([None])
        for text, proposal in paragraphs(proposals):
            starts.append(line)
            owners.append(proposal)
            line += text.count("\n")
        faulted = {
            owners[bisect_right(starts, found.location.line) - 1]
            for found in analysis.diagnostics
            if found.location.path == self._spec.path and not found.is_advice
        }
        return analysis, [each for each in proposals if faulted.intersection([each, *each.needs])]

    def _analyse(self, text: str) -> Analysis:
        sources = self._spec.sources
        return analyse(
            text, self._spec.path, lambda path: sources[path] if path in sources else files.read_file(path)
        )
