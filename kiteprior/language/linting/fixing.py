"""Applies the fixes that diagnostics carry, and proves that they did no harm."""

from collections.abc import Collection

from kiteprior.language import files
from kiteprior.language.analysis import Analysis, analyse

_PASSES = 20  # One fix can uncover another, as when an unused `let` was the only user of a second.


def fix_text(text: str, path: str, read: files.Reader | None, codes: Collection[str]) -> tuple[str, int]:
    """The fixed text, with its line endings and byte order mark, and the number of fixes."""
    mark = "\ufeff" * text.startswith("\ufeff")
    before, total = analyse(text, path, read), 0
    for _ in range(_PASSES):
        edited, count = _apply(before, codes)
        after = analyse(edited, path, read) if count else before
        if not count or not _harmless(before, after):
            break
        before, text, total = after, mark + edited, total + count
    return text, total


def _apply(analysis: Analysis, codes: Collection[str]) -> tuple[str, int]:
    source = analysis.trees[analysis.path].source
    pieces, position = [], 0
    fixes = [one.fix for one in analysis.diagnostics if one.fix and one.code in codes]
    for fix in sorted(fixes, key=lambda fix: (fix.location.line, fix.location.column)):
        place = fix.location
        if place.path == source.path and (start := source.offset(place.line, place.column)) >= position:
            pieces.append(source.text[position:start] + fix.replacement)
            position = source.offset(place.end_line, place.end_column)
    return "".join(pieces) + source.text[position:], len(pieces)


def _harmless(before: Analysis, after: Analysis) -> bool:
    if before.spec is not None:
        return after.spec == before.spec
    return len(after.errors) <= len(before.errors)
