"""The server's state: the current snapshot of the files, and the diagnostics that the editor shows."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from kiteprior.language import Analysis, Diagnostic
from kiteprior.language.diagnostics import Fix
from kiteprior.language.lsp.findings import findings, to_protocol
from kiteprior.language.lsp.places import Places
from kiteprior.language.lsp.project import Project, normal_path, specs_in
from kiteprior.language.spec import Location
from kiteprior.version import __version__

_PAUSE = 0.1  # Seconds without a keystroke before diagnostics are worked out.


def path_of(uri: str) -> str:
    """A buffer that has no file yet goes by its URI."""
    return normal_path(to_fs_path(uri) or uri)


class Session(LanguageServer):
    def __init__(self) -> None:
        # Whole texts, because pygls also counts form feeds and U+2028 as line breaks when it applies a range.
        super().__init__("kiteprior", __version__, types.TextDocumentSyncKind.Full)
        self.project = Project({})
        self.places = Places(self.project, {}, "utf-16")
        self._shown: set[str] = set()
        self._waiting: asyncio.TimerHandle | None = None

    def refresh(self, *, rescan: bool) -> None:
        documents = {path_of(one.uri): one for one in self.workspace.text_documents.values()}
        saved = self._saved_specs(documents) if rescan else self.project.saved
        self.project = Project({path: one.source for path, one in documents.items()}, saved)
        uris = {path: one.uri for path, one in documents.items()}
        self.places = Places(self.project, uris, self.workspace.position_encoding or "utf-16")
        if self._waiting:
            self._waiting.cancel()
        self._waiting = asyncio.get_running_loop().call_later(_PAUSE, self._publish)

    def locate(self, uri: str, position: types.Position) -> tuple[Analysis, Location]:
        """The first plant that a file belongs to, and the cursor."""
        path = path_of(uri)
        return self.project.plants_of(path)[0], self.places.cursor(path, position)

    def findings_in(self, paths: Iterable[str]) -> list[Diagnostic]:
        plants = {plant.path: plant for path in paths for plant in self.project.plants_of(path)}
        return list(dict.fromkeys(one for plant in plants.values() for one in findings(plant)))

    def workspace_edit(self, edits: Iterable[Fix]) -> types.WorkspaceEdit:
        changes: dict[str, list[types.TextEdit]] = {}
        for edit in edits:
            change = types.TextEdit(self.places.range(edit.location), edit.replacement)
            changes.setdefault(self.places.uri(edit.location.path), []).append(change)
        return types.WorkspaceEdit(changes=changes)

    def _saved_specs(self, open_paths: Iterable[str]) -> list[str]:
        """Those of the workspace, and those beside each open file."""
        roots = [one.uri for one in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        folders = {Path(path).parent for path in open_paths if Path(path).is_absolute()}
        beside = [file.as_posix() for folder in sorted(folders) for file in sorted(folder.glob("*.prior"))]
        return specs_in(filter(None, map(to_fs_path, roots))) + [one for one in beside if Path(one).is_file()]

    def _publish(self) -> None:
        by_uri: dict[str, list[types.Diagnostic]] = {self.places.uri(one): [] for one in self.project.buffers}
        for one in self.findings_in(self.project.buffers):
            by_uri.setdefault(self.places.uri(one.location.path), []).append(to_protocol(one, self.places))
        for uri in [*sorted(self._shown - set(by_uri)), *by_uri]:
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, by_uri.get(uri, [])))
        self._shown = set(by_uri)
