"""Lints many files at once, and applies the fixes."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from kiteprior.language import files
from kiteprior.language.analysis import Analysis, analyse
from kiteprior.language.diagnostics import Diagnostic
from kiteprior.language.linting.finding import find_specs
from kiteprior.language.linting.settings import ignored, selected, settings_for
from kiteprior.language.rules.structure import InvalidSyntax
from kiteprior.language.spec import Location

_PASSES = 20  # One fix can uncover another, as when an unused `let` was the only user of a second.


@dataclass
class LintResult:
    files: list[Path]
    diagnostics: list[Diagnostic] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    fixed: int = 0
    failed: bool = False  # There is an error or, where strict, a warning. Advice never counts.


def lint_paths(
    paths: Iterable[str | os.PathLike[str]],
    *,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    strict: bool = False,
    fix: bool = False,
    allow_empty: bool = False,
) -> LintResult:
    """Lint files, folders and globs. `select` replaces the choice in pyproject.toml; `ignore` narrows it."""
    chosen, dropped = selected(select) if select else None, ignored(ignore)
    settings = cache(settings_for)
    result = LintResult(find_specs(paths, lambda file: settings(file.parent).excludes(file), allow_empty))
    analyses = {file: _analyse(file) for file in result.files}
    found: dict[Diagnostic, None] = {}
    for file, analysis in _without_parts(analyses).items():
        local = settings(file.parent)
        codes = (chosen or local.codes_in(file)) - dropped
        if fix and any(one.fix and one.code in codes for one in analysis.diagnostics):
            result.fixed += _fix(file, codes)
            analysis = _analyse(file)
        result.sources |= analysis.sources
        for one in analysis.diagnostics:
            if one.code in codes and (chosen or one.code in local.codes_in(Path(one.location.path))):
                found[one] = None
                result.failed |= one.severity == "error" or ((strict or local.strict) and not one.is_advice)
    result.diagnostics = list(found)
    return result


def _analyse(file: Path) -> Analysis:
    path = file.as_posix()
    try:
        return analyse(files.read_file(path), path, files.read_file)
    except files.UnreadableSpecError as error:
        # One stray file must not hide the findings in the others.
        return Analysis(
            path,
            {},
            [],
            [Diagnostic(InvalidSyntax.code, "error", error.message, Location(path), error.hint)],
            None,
        )


def _without_parts(analyses: dict[Path, Analysis]) -> dict[Path, Analysis]:
    """An imported file is checked only through its importers, which may use or supply its names."""
    reads = {
        file.resolve(): {files.file_of(path).resolve() for path in one.trees}
        for file, one in analyses.items()
    }
    # Files that import each other are both kept, or their loop would go unreported.
    parts = {
        part for file, read in reads.items() for part in read - {file} if file not in reads.get(part, ())
    }
    return {file: analysis for file, analysis in analyses.items() if file.resolve() not in parts}


def _fix(file: Path, codes: Iterable[str]) -> int:
    from kiteprior.storage import atomic_file

    text, count = fix_text(files.read_file(file.as_posix()), file.as_posix(), files.read_file, set(codes))
    if count:
        with atomic_file(file) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
    return count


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
