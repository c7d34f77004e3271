"""Following a monitor's run folder, and keeping a copy of the run that is in service.

With the copy, a restart has a run that works even while the folder holds one that does not.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kiteprior.errors import FolderError
from kiteprior.runs.folder import RUN, load_run
from kiteprior.runs.run import Run
from kiteprior.storage import atomic_folder

Signature = tuple[tuple[str, int, int, int], ...]


class RunFolder:
    def __init__(self, source: Path, copy: Path) -> None:
        self.source, self._copy = source, copy
        self._seen = self._tried = self._signature()
        self.is_waiting = False  # The folder has changed since the last `candidate`.

    def look(self) -> None:
        """A folder that is being copied into gets until the next look to settle."""
        before, self._seen = self._seen, self._signature()
        self.is_waiting = self._seen == before != self._tried

    def is_new(self) -> bool:
        """Whether the folder holds a run that is not in service. The index has every file's checksum."""
        return _index(self.source) != _index(self._copy)

    def in_service(self) -> Run | None:
        try:
            return load_run(self._copy)
        except FolderError:
            return None

    @contextmanager
    def candidate(self) -> Iterator[Run]:
        """The run in the folder now. It becomes the copy only if the block finishes."""
        self._tried, self.is_waiting = self._signature(), False
        run = load_run(self.source)
        if not self.is_new() and self.in_service():
            yield run
            return
        with atomic_folder(self._copy, replace=True) as draft:
            with RUN.opened(self.source) as index:
                for name in [*index["files"], RUN.index(self.source).name]:
                    shutil.copyfile(self.source / name, draft / name)
            # From the copy, in case the folder has changed again meanwhile.
            yield load_run(draft)

    def _signature(self) -> Signature:
        try:
            files = [(path.name, path.stat()) for path in sorted(self.source.iterdir())]
        except OSError:
            return ()
        return tuple((name, status.st_ino, status.st_size, status.st_mtime_ns) for name, status in files)


def _index(folder: Path) -> bytes | None:
    return RUN.index(folder).read_bytes() if RUN.index(folder).is_file() else None
