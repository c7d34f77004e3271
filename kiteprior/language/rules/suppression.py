"""`# noqa` comments, which silence warnings and advice on their line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from kiteprior.language.diagnostics import Diagnostic, Fix
from kiteprior.language.rules.catalogue import RULES
from kiteprior.language.rules.leftovers import UnusedSuppression
from kiteprior.language.syntax.tree import SyntaxTree, Token

_NOQA = re.compile(
    r"#\s*noqa\b(?:\s*:?\s*(?P<codes>[a-z]\d+(?:[\s,]+[a-z]\d+\b)*)|(?P<unclear>\s*:))?", re.IGNORECASE
)


@dataclass
class _Suppression:
    comment: Token
    found: re.Match[str]
    used: set[str] = field(default_factory=set)

    @property
    def codes(self) -> list[str]:
        return re.findall(r"\w+", (self.found["codes"] or "").upper())

    def covers(self, code: str) -> bool:
        return code in self.codes or not (self.codes or self.found["unclear"])


def apply_suppressions(
    diagnostics: list[Diagnostic], trees: Iterable[SyntaxTree], own: SyntaxTree
) -> list[Diagnostic]:
    """The diagnostics that remain, and one for each needless comment in the plant's own file."""
    comments = {
        (tree.source.path, comment.location.line): _Suppression(comment, found)
        for tree in trees
        for comment in tree.comments
        if (found := _NOQA.search(comment.text))
    }
    remaining = [one for one in diagnostics if not (comments and _suppressed(one, comments))]
    # An error keeps other rules from running, so what they would have found is not known.
    if not any(one.severity == "error" for one in diagnostics):
        for suppression in comments.values():
            if suppression.comment.source is own.source and (needless := _needless(suppression)):
                remaining.append(needless)
    return remaining


def _suppressed(diagnostic: Diagnostic, comments: dict[tuple[str, int], _Suppression]) -> bool:
    place = diagnostic.location
    for line in range(place.line, place.end_line + 1) if diagnostic.severity != "error" else ():
        if (suppression := comments.get((place.path, line))) and suppression.covers(diagnostic.code):
            suppression.used.add(diagnostic.code)
            return True
    return False


def _needless(suppression: _Suppression) -> Diagnostic | None:
    comment, found = suppression.comment, suppression.found
    idle = [code for code in suppression.codes if code not in suppression.used]
    if (suppression.used and not idle) or UnusedSuppression.code in idle:
        return None
    message = f"there is no {', '.join(idle) or 'finding'} to suppress on this line"
    place = comment.source.locate(comment.start + found.start(), comment.start + found.end())
    if found["unclear"] or not set(idle) <= set(RULES):
        hint = "name rules by code, as in `# noqa: W401`; `kiteprior explain` lists them"
        return Diagnostic(UnusedSuppression.code, "warning", "this names no known rule", place, hint)
    return Diagnostic(UnusedSuppression.code, "warning", message, place, "remove it", fix=_trim(suppression))


def _trim(suppression: _Suppression) -> Fix:
    comment, found, source = suppression.comment, suppression.found, suppression.comment.source
    start, end = comment.start + found.start(), comment.start + found.end()
    if suppression.used:
        return Fix(source.locate(start, end), f"# noqa: {', '.join(sorted(suppression.used))}")
    if comment.text[found.end() :].strip():
        return Fix(source.locate(start, end), "#")
    line_start = source.line_starts[comment.location.line - 1]
    return Fix(source.locate(line_start + len(source.text[line_start:start].rstrip()), comment.end), "")
