"""From files, folders and globs to spec files."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from kiteprior.errors import KitepriorError

_NOT_SOURCES = ("node_modules", "site-packages", "__pycache__")


def find_specs(
    patterns: Iterable[str | os.PathLike[str]],
    excluded: Callable[[Path], bool] = lambda file: False,
    allow_empty: bool = False,
) -> list[Path]:
    """Each file once. One that is named outright is taken whatever its ending, and is never excluded."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        path = Path(pattern).expanduser()
        if path.exists() and not path.is_dir():
            found.setdefault(path.resolve(), path)
            continue
        matches = [path] if path.is_dir() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        files = [file for match in matches for file in _specs_under(match)]
        if not files and not (allow_empty and path.is_dir()):
            problem = "holds no .prior file" if path.is_dir() else "matches no .prior file"
            raise KitepriorError(f"{pattern} {problem}", "give a spec, a folder of specs or a glob")
        for file in files:
            if not excluded(file):
                found.setdefault(file.resolve(), file)
    return list(found.values())


def _specs_under(path: Path) -> Iterator[Path]:
    candidates = [path]
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(
            one for one in subfolders if not one.startswith(".") and one not in _NOT_SOURCES
        )
        candidates += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
    return (file for file in candidates if file.suffix.casefold() == ".prior" and file.is_file())
