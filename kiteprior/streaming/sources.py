"""Lines as they arrive, from a pipe or a growing file. Those that arrive together come as one batch."""

import io
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from kiteprior.data.limits import MAX_LINE_LENGTH

# Enough bytes for the reader to see that a line is too long. The rest of it is dropped unread.
_LONGEST_LINE = 4 * MAX_LINE_LENGTH + 4
_READ_SIZE = 1 << 15
_POLL_SECONDS = 0.2


def piped_lines(pipe: BinaryIO) -> Iterator[list[bytes]]:
    # Unlike `read`, `read1` returns whatever has come.
    return _lines(iter(lambda: cast(io.BufferedIOBase, pipe).read1(_READ_SIZE), b""))


def followed_lines(path: Path) -> Iterator[list[bytes]]:
    """Never ends. If the file is emptied or replaced, as in log rotation, it is read again from the top."""
    while True:
        with path.open("rb", buffering=0) as file:
            yield from _lines(_growth(file, path))


def _growth(file: io.FileIO, path: Path) -> Iterator[bytes]:
    while True:
        # Asked before reading, so that the last rows written to the old file are not lost.
        replaced = _is_replaced(file, path)
        if chunk := file.read(_READ_SIZE):
            yield chunk
        elif replaced:
            return
        else:
            time.sleep(_POLL_SECONDS)


def _is_replaced(file: io.FileIO, path: Path) -> bool:
    try:
        now = path.stat()
    except FileNotFoundError:
        return False  # Between the renaming of the old file and the making of the new one.
    return not os.path.samestat(now, os.fstat(file.fileno())) or now.st_size < file.tell()


def _lines(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """A line is held back until its end arrives, because its writer may be halfway through a number."""
    unfinished, after_return = b"", False
    for chunk in chunks:
        if after_return:
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        lines = (unfinished + chunk).splitlines()
        unfinished = lines.pop()[:_LONGEST_LINE] if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines:
            yield lines
    if unfinished:
        yield [unfinished]
