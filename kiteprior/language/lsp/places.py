"""Between the checker's paths and code points, and the protocol's URIs and code units."""

from collections.abc import Mapping
from functools import cache

from lsprotocol import types

from kiteprior.language import files
from kiteprior.language.lsp.project import Project
from kiteprior.language.spec import Location
from kiteprior.language.syntax.tree import LINE_BREAK

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Places:
    def __init__(self, project: Project, uris: Mapping[str, str], encoding: str) -> None:
        self._project = project
        self._uris = uris  # Of the open files, spelled as the editor spells them.
        self._codec, self._unit_bytes = _CODECS[encoding]
        self._lines = cache(self._read_lines)

    def uri(self, path: str) -> str:
        return self._uris.get(path) or files.file_of(path).absolute().as_uri()

    def range(self, place: Location) -> types.Range:
        return types.Range(
            self._position(place.path, place.line, place.column),
            self._position(place.path, place.end_line, place.end_column),
        )

    def location(self, place: Location) -> types.Location:
        return types.Location(self.uri(place.path), self.range(place))

    def whole(self, path: str) -> types.Range:
        lines = self._lines(path)
        return types.Range(types.Position(0, 0), types.Position(len(lines) - 1, self._units(lines[-1])))

    def cursor(self, path: str, position: types.Position) -> Location:
        """A position past the end of its line or file stands for that end."""
        line = min(position.line + 1, len(self._lines(path)))
        encoded = self._lines(path)[line - 1].encode(self._codec, "replace")
        before = encoded[: position.character * self._unit_bytes].decode(self._codec, "ignore")
        column = len(before.removeprefix("\ufeff") if line == 1 else before) + 1
        return Location(path, line, column, line, column)

    def _position(self, path: str, line: int, column: int) -> types.Position:
        text = "".join(self._lines(path)[line - 1 : line])
        mark = line == 1 and text.startswith("\ufeff")
        return types.Position(line - 1, self._units(text[: column - 1 + mark]))

    def _units(self, text: str) -> int:
        return len(text.encode(self._codec, "replace")) // self._unit_bytes

    def _read_lines(self, path: str) -> list[str]:
        # The checker never counts a byte order mark; an editor does only if it sent one.
        text = self._project.read(path)
        return LINE_BREAK.split(text if path in self._project.buffers else text.removeprefix("\ufeff"))
