"""Follows `import`: a file's statements take the place of the first import that names it."""

import posixpath

from kiteprior.language import files, limits
from kiteprior.language.faults import Fault, Report
from kiteprior.language.rules.structure import BadImport, LimitExceeded
from kiteprior.language.statements.import_ import ImportStatement
from kiteprior.language.syntax.parser import parse_source
from kiteprior.language.syntax.statement import Statement
from kiteprior.language.syntax.tree import Source, SyntaxTree


class Importer:
    def __init__(self, read: files.Reader | None, report: Report, edition: int) -> None:
        self.trees: dict[str, SyntaxTree] = {}
        self.statements: list[Statement] = []
        self.complete = True  # False if an import failed, so that names may be absent through no fault.
        self._read = read
        self._report = report
        self._edition = edition
        self._loaded: set[str] = set()
        self._open: list[str] = []
        self._characters = 0

    def load(self, path: str, text: str) -> SyntaxTree:
        source = Source(path, text.removeprefix("\ufeff"), self._edition)
        tree = self.trees[path] = parse_source(source, self._report)
        self._characters += len(text)
        self.complete &= len(tree.source.text) <= limits.FILE_CHARACTERS
        self._open.append(posixpath.normpath(path.replace("\\", "/")))
        self._loaded.add(self._open[-1])
        for statement in tree.root.all(Statement):
            if isinstance(statement, ImportStatement):
                followed = self._report.attempt(self._follow, statement)
                self.complete &= bool(followed)
            else:
                self.complete &= statement.first.text != ImportStatement.kind
                self.statements.append(statement)
        self._open.pop()
        return tree

    def _follow(self, statement: ImportStatement) -> bool:
        statement.check_ending()
        path = statement.path
        if path in self._open:
            loop = " -> ".join([*self._open[self._open.index(path) :], path])
            raise Fault(
                BadImport, statement, f"imports form a loop: {loop}", "move what they share to a third file"
            )
        if path in self._loaded:
            return True
        for amount, limit, what in (
            (len(self._open), limits.IMPORT_DEPTH, "levels"),
            (len(self._loaded), limits.FILES, "files"),
            (self._characters, limits.FILE_CHARACTERS, "characters"),
        ):
            if amount >= limit:
                raise Fault(LimitExceeded, statement, f"imports pass {limit:,} {what}", "import less")
        read = self._read or (files.read_file if path.startswith(files.LIBRARY) else None)
        if read is None:
            raise Fault(
                BadImport, statement, "a spec given as text cannot import a file", "load it from a file"
            )
        try:
            self.load(path, read(path))
        except files.UnreadableSpecError as error:
            hint = "the file is UTF-8, and its path is relative to the file that imports it"
            if path.startswith(files.LIBRARY):
                hint = f"the library has {', '.join(files.library_names())}; your own file goes in quotes"
                error.message = f"the library has no `{statement.target.text}`"
            raise Fault(BadImport, statement.target, error.message, hint) from None
        return True
