"""Fetching a built-in data set from its pinned addresses. A file is kept only once its checksum agrees."""

import gzip
import hashlib
import http.client
import io
import logging
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kiteprior.data.registry import DATA_VARIABLE, Entry, File, cache_folder, find_file
from kiteprior.errors import DataError
from kiteprior.storage import atomic_file

_TIMEOUT = 30
_MAX_BYTES = 200_000_000  # Several times the largest file, packed or not.

Progress = Callable[[str], None]
_log = logging.getLogger(__name__)


def fetch(dataset: Entry, files: Sequence[File] = (), progress: Progress = _log.warning) -> dict[str, Path]:
    """The paths of `files` (by default all), after downloading those that are not here yet."""
    found = {file.path: find_file(dataset, file) for file in files or dataset.files}
    missing = [file for file in files or dataset.files if found[file.path] is None]
    for index, file in enumerate(missing):
        progress(f"downloading {dataset.name}/{file.path} ({index + 1} of {len(missing)})")
        try:
            found[file.path] = _download(dataset, file)
        except DataError as error:
            raise DataError(error.message, _by_hand(dataset, missing[index:])) from None
        except KeyboardInterrupt:
            progress("the download was interrupted; finished files are kept, and no partial one is left")
            raise
    return {name: path for name, path in found.items() if path}


def verify(dataset: Entry, paths: Mapping[str, Path]) -> None:
    changed = [str(paths[file.path]) for file in dataset.files if not is_intact(file, paths[file.path])]
    if changed:
        raise DataError(
            f"not as published, by their checksums: {', '.join(changed)}", "move them away and fetch again"
        )


def is_intact(file: File, path: Path) -> bool:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == file.sha256
    except (OSError, EOFError, zlib.error):
        return False


def _download(dataset: Entry, file: File) -> Path:
    content = _unpacked(file, _get(file.url))
    if (digest := hashlib.sha256(content).hexdigest()) != file.sha256:
        raise DataError(f"{file.url} has the SHA-256 checksum {digest}, not {file.sha256}; it was not kept")
    target = cache_folder(dataset.name) / file.path
    with atomic_file(target) as draft:
        draft.write_bytes(content)
    return target


def _get(url: str) -> bytes:
    try:
        response = urllib.request.urlopen(url, timeout=_TIMEOUT)
    except (OSError, http.client.HTTPException) as error:
        raise DataError(f"cannot download {url}: {getattr(error, 'reason', error)}") from None
    try:
        with response:
            content = response.read(_MAX_BYTES)
            if response.length:
                raise http.client.IncompleteRead(content, response.length)
    except (OSError, http.client.HTTPException):
        raise DataError(
            f"the download of {url} was interrupted; finished files are kept, and no partial one is left"
        ) from None
    return content


def _unpacked(file: File, content: bytes) -> bytes:
    try:
        if file.member:
            return zipfile.ZipFile(io.BytesIO(content)).open(file.member).read(_MAX_BYTES)
        return gzip.open(io.BytesIO(content)).read(_MAX_BYTES) if file.url.endswith(".gz") else content
    except (zipfile.BadZipFile, KeyError, OSError, EOFError, zlib.error) as error:
        raise DataError(f"{file.url} is not the expected archive ({error}); it was not kept") from None


def _by_hand(dataset: Entry, missing: Sequence[File]) -> str:
    lines = [
        f"  {file.path}  from {file.url}" + (f" (its member {file.member})" if file.member else "")
        for file in missing
    ]
    return (
        f"try again, or put these files, gzipped or not, in {cache_folder(dataset.name)} "
        f"or in ${DATA_VARIABLE}/{dataset.name}/:\n" + "\n".join(lines)
    )
