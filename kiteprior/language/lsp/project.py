"""The files that an editor works on, saved or not, and the plants that each belongs to."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from kiteprior.errors import KitepriorError
from kiteprior.language import Analysis, analyse, files
from kiteprior.language.linting.finding import find_specs
from kiteprior.language.statements.import_ import ImportStatement
from kiteprior.language.syntax.parser import parse


def specs_in(folders: Iterable[str]) -> list[str]:
    found: list[Path] = []
    for folder in folders:
        with suppress(KitepriorError, OSError):  # It holds no spec, or is gone.
            found += find_specs([folder])
    return [file.as_posix() for file in found]


class Project:
    """A snapshot: after any edit, make a new one. A path is absolute, with forward slashes."""

    def __init__(self, buffers: Mapping[str, str], saved: Sequence[str] = ()) -> None:
        self.buffers = buffers  # The open files, which win over the disk.
        self.saved = saved  # Where to look for importers, besides the open files.
        self._analyses: dict[str, Analysis] = {}

    def read(self, path: str) -> str:
        return self.buffers[path] if path in self.buffers else files.read_file(path)

    def edited(self, texts: Mapping[str, str]) -> "Project":
        return Project({**self.buffers, **texts}, self.saved)

    def analysis(self, path: str) -> Analysis:
        if path not in self._analyses:
            self._analyses[path] = analyse(self.read(path), path, self.read)
        return self._analyses[path]

    def plants_of(self, path: str) -> list[Analysis]:
        """As in `lint`, an imported file is checked through its importers, which supply its names."""
        reached, pending = {path: None}, [path]
        while pending:
            fresh = [one for one in self._importers.get(pending.pop(), ()) if one not in reached]
            reached |= dict.fromkeys(fresh)
            pending += fresh
        outermost = [self.analysis(one) for one in reached if one not in self._importers]
        return [one for one in outermost if path in one.trees] or [self.analysis(path)]

    @cached_property
    def _importers(self) -> dict[str, list[str]]:
        importers: dict[str, list[str]] = {}
        for path in dict.fromkeys([*self.buffers, *self.saved]):
            with suppress(files.UnreadableSpecError):
                text = self.read(path)
                for imported in _imports(path, text) if "import" in text else ():
                    importers.setdefault(imported, []).append(path)
        return importers


def normal_path(path: str) -> str:
    return posixpath.normpath(Path(path).as_posix())


@lru_cache(maxsize=256)
def _imports(path: str, text: str) -> tuple[str, ...]:
    imports = parse(text, path)[0].root.all(ImportStatement)
    return tuple(one.path for one in imports if one.target.kind == "STRING")
