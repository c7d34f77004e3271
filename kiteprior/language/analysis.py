"""Runs the phases: text, syntax trees, expanded statements, names, checked spec, lint rules."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from kiteprior.language import files
from kiteprior.language.checker.symbols import Symbol
from kiteprior.language.diagnostics import Diagnostic
from kiteprior.language.faults import Report
from kiteprior.language.phases.assembly import check_plant, is_library, report_missing
from kiteprior.language.phases.expansion import Expander
from kiteprior.language.phases.imports import Importer
from kiteprior.language.phases.resolution import resolve
from kiteprior.language.rendering import SpecError
from kiteprior.language.rules.catalogue import run_checks
from kiteprior.language.rules.suppression import apply_suppressions
from kiteprior.language.spec import EDITION, Spec
from kiteprior.language.syntax.tree import SyntaxTree

DEFAULT_PATH = "plant.prior"


@dataclass(frozen=True)
class Analysis:
    path: str
    trees: Mapping[str, SyntaxTree]  # This file's and those of its imports, by path.
    symbols: list[Symbol]  # What could be read, even if there are errors.
    diagnostics: list[Diagnostic]  # In the order of the source.
    spec: Spec | None  # None if there is an error, or if the file is a library.

    @property
    def sources(self) -> dict[str, str]:
        return {path: tree.source.text for path, tree in self.trees.items()}

    @property
    def errors(self) -> list[Diagnostic]:
        return [one for one in self.diagnostics if one.severity == "error"]


def analyse(text: str, path: str = DEFAULT_PATH, read: files.Reader | None = None) -> Analysis:
    """Everything known about a spec or a library of components.

    `read` gives imported files, as `files.read_file` does; without it, only the library is at hand.
    """
    return _analyse(text, path, read, linting=True)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The cyclic collector rescans a growing tree again and again: a third of a large plant's time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_collector_paused()
def _analyse(
    text: str, path: str, read: files.Reader | None, *, linting: bool, edition: int = EDITION
) -> Analysis:
    report = Report()
    importer = Importer(read, report, edition)
    tree = importer.load(path, text)
    expander = Expander(importer.statements, report, importer.complete)
    statements = expander.expand(importer.statements)
    table = resolve(statements, expander, report, importer.complete)
    plant = check_plant(statements, table, tree.source, report)
    library = linting and is_library(statements)
    if importer.complete and not library and not expander.failed:
        report_missing(statements, tree.source.locate(0, 0), report)
    run_checks(plant, report, errors_only=not linting)
    found = (
        apply_suppressions(report.diagnostics, importer.trees.values(), tree)
        if linting
        else report.diagnostics
    )
    order = {name: index for index, name in enumerate(importer.trees)}
    found.sort(key=lambda one: (order[one.location.path], one.location.line, one.location.column))
    analysis = Analysis(path, importer.trees, table.symbols, found, None)
    if report.has_errors or library:
        return analysis
    return replace(analysis, spec=replace(plant.spec, edition=edition, path=path, sources=analysis.sources))


def _spec(text: str, path: str, read: files.Reader | None, edition: int = EDITION) -> Spec:
    analysis = _analyse(text, path, read, linting=False, edition=edition)
    if analysis.spec is None:
        raise SpecError(analysis.errors, analysis.sources)
    return analysis.spec


def load_spec(path: str | os.PathLike[str]) -> Spec:
    """The checked spec in a file. Raises SpecError with every error in it."""
    return _spec(files.read_file(os.fspath(path)), os.fspath(path), files.read_file)


def parse_spec(text: str, path: str = DEFAULT_PATH) -> Spec:
    """The checked spec in a text, which may import from the library but not from files."""
    return _spec(text, path, None)


def spec_from_sources(sources: Mapping[str, str], path: str, edition: int = EDITION) -> Spec:
    """A spec rebuilt from its `sources` and `path`, with no file read."""

    def read(name: str) -> str:
        if name not in sources:
            raise files.UnreadableSpecError(f"the stored spec lacks {name}", "compile or train it again")
        return sources[name]

    return _spec(read(path), path, read, edition)


def stored_form(spec: Spec) -> dict[str, Any]:
    return {"path": spec.path, "sources": dict(spec.sources), "edition": spec.edition}


def spec_from_stored(stored: Mapping[str, Any]) -> Spec:
    """It is read as it was in training, because all that was fitted rests on that reading."""
    return spec_from_sources(stored["sources"], stored["path"], stored.get("edition", 1))


def lint_text(text: str, path: str = DEFAULT_PATH) -> list[Diagnostic]:
    """Errors, warnings and advice for a text, which may import from the library but not from files."""
    return analyse(text, path).diagnostics
