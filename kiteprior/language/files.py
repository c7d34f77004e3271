"""Where the text of a spec and its imports comes from. Only `read_file` touches the disk."""

import posixpath
from collections.abc import Callable
from pathlib import Path

from kiteprior.errors import KitepriorError
from kiteprior.language import limits
from kiteprior.resources import SPECS_DIR

Reader = Callable[[str], str]  # From a path to its text; raises UnreadableSpecError.
LIBRARY = "<library>/"  # Stands for the library's folder, so that no path of this machine is stored.
LIBRARY_DIR = SPECS_DIR / "library"


class UnreadableSpecError(KitepriorError):
    """A spec file is absent, too large or not text."""


def file_of(path: str) -> Path:
    """The file behind the path of a location."""
    return LIBRARY_DIR / path.removeprefix(LIBRARY) if path.startswith(LIBRARY) else Path(path)


def library_names() -> list[str]:
    return sorted(file.stem for file in LIBRARY_DIR.glob("*.prior"))


def imported_path(importer: str, relative: str) -> str:
    folder = posixpath.dirname(importer.replace("\\", "/"))
    return posixpath.normpath(posixpath.join(folder, relative.replace("\\", "/")))


def read_file(path: str) -> str:
    """The text with its line endings and any byte order mark, so that an edit can keep them."""
    try:
        with file_of(path).open(encoding="utf-8", newline="") as file:
            text = file.read(limits.FILE_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise UnreadableSpecError(f"{path} is not UTF-8 text", "save it as UTF-8") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UnreadableSpecError(f"cannot read {path}: {reason}", "give the path of a .prior file") from None
    if len(text) > limits.FILE_CHARACTERS:
        message = f"{path} is longer than {limits.FILE_CHARACTERS:,} characters, the limit for a spec"
        raise UnreadableSpecError(message, "is this a data file?")
    return text
