"""Lines as they arrive, from a pipe or a growing file. Those that arrive together come as one batch."""

import codecs
import io
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import BinaryIO, TypeVar

from kiteprior.data.limits import MAX_LINE_LENGTH
from kiteprior.data.sources.text import undecodable

# Enough bytes for the reader to see that a line is too long. The rest of it is dropped unread.
_LONGEST_LINE = 4 * MAX_LINE_LENGTH + 4
_READ_SIZE = 1 << 15
_POLL_SECONDS = 0.2
_SETTLING_POLLS = 10

Item = TypeVar("Item")


class TopOfFile(list[bytes]):
    """A batch that starts at a file's first line."""


class LinkDown(list[bytes]):
    """An empty batch that says why no lines can come. The next batch that has a line ends the outage."""

    def __init__(self, reason: str) -> None:
        super().__init__()
        self.reason = reason


def piped_lines(pipe: BinaryIO, encoding: str | None = None) -> Iterator[list[bytes]]:
    # Unlike a buffer's `read`, its `read1` returns whatever has come.
    read = getattr(pipe, "read1", pipe.read)
    return _lines(_as_utf8(iter(lambda: read(_READ_SIZE), b""), encoding), lambda: True)


def standard_input(encoding: str | None = None) -> Iterator[list[bytes]]:
    # Python aborts at its exit if a thread is still waiting inside the buffer.
    return piped_lines(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), encoding)


def followed_lines(
    path: Path, pause: Callable[[float], None] = time.sleep, encoding: str | None = None
) -> Iterator[list[bytes]]:
    """Never ends. A file that is emptied, replaced or rewritten is read again from the top."""
    while True:
        with path.open("rb", buffering=0) as file:
            follower = _Follower(file, path, pause)
            for number, lines in enumerate(
                _lines(_as_utf8(follower.growth(), encoding), follower.is_replaced)
            ):
                yield lines if number else TopOfFile(lines)
        _let_settle(path, pause)


def with_pauses(
    batches: Iterable[Sequence[Item]], seconds: float = _POLL_SECONDS
) -> Iterator[Sequence[Item]]:
    """The same batches, and an empty one whenever none has come for `seconds`.

    A thread does the waiting, since Windows cannot poll a pipe. It reads only when asked, so that it
    holds nothing that a stop would lose.
    """
    source = iter(batches)
    asked: SimpleQueue[bool] = SimpleQueue()
    answers: SimpleQueue[Sequence[Item] | BaseException | None] = SimpleQueue()

    def read() -> None:
        try:
            while asked.get():
                answers.put(next(source, None))
        except BaseException as error:
            answers.put(error)

    Thread(target=read, daemon=True).start()
    asked.put(True)
    try:
        while True:
            try:
                answer = answers.get(timeout=seconds)
            except Empty:
                yield ()
                continue
            if isinstance(answer, BaseException):
                raise answer
            if answer is None:
                return
            yield answer
            asked.put(True)
    finally:
        asked.put(False)


class _Follower:
    """Reads on in one file for as long as what it has read is still there."""

    def __init__(self, file: io.FileIO, path: Path, pause: Callable[[float], None]) -> None:
        self._file, self._path, self._pause = file, path, pause
        self._length, self._checksum, self._tail = 0, 0, b""
        self._modified = os.fstat(file.fileno()).st_mtime_ns

    def growth(self) -> Iterator[bytes]:
        while True:
            # Asked before reading, so that the last rows written to the old file are not lost.
            replaced, modified = self.is_replaced(), os.fstat(self._file.fileno()).st_mtime_ns
            touched, self._modified = modified != self._modified, modified
            self._file.seek(self._length - len(self._tail))
            read = self._file.read(len(self._tail) + _READ_SIZE)
            if not read.startswith(self._tail):
                return
            if chunk := read[len(self._tail) :]:
                self._length, self._checksum = self._length + len(chunk), zlib.crc32(chunk, self._checksum)
                self._tail = read[-_READ_SIZE:]
                yield chunk
            elif replaced or (touched and self._has_changed()):
                return
            else:
                self._pause(_POLL_SECONDS)

    def is_replaced(self) -> bool:
        try:
            return not os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
        except FileNotFoundError:
            return False  # Between the renaming of the old file and the making of the new one.

    def _has_changed(self) -> bool:
        self._file.seek(0)
        checksum = 0
        while chunk := self._file.read(min(_READ_SIZE, self._length - self._file.tell())):
            checksum = zlib.crc32(chunk, checksum)
        return checksum != self._checksum


def _let_settle(path: Path, pause: Callable[[float], None]) -> None:
    """A file that is being overwritten has a line that is half new and half old."""
    before, polls = None, 0
    while True:
        try:
            status = path.stat()
        except FileNotFoundError:
            before = None
        else:
            now = status.st_mtime_ns, status.st_size
            if now == before or polls >= _SETTLING_POLLS:
                return
            before, polls = now, polls + 1
        pause(_POLL_SECONDS)


def _as_utf8(chunks: Iterable[bytes], encoding: str | None) -> Iterator[bytes]:
    """Before the lines are parted, since in UTF-16 the end of a line is not one byte."""
    try:
        yield from map(str.encode, codecs.iterdecode(chunks, encoding, "replace")) if encoding else chunks
    except UnicodeError:
        raise undecodable("the input", encoding) from None


def _lines(chunks: Iterable[bytes], ended_whole: Callable[[], bool]) -> Iterator[list[bytes]]:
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
    if unfinished and ended_whole():
        yield [unfinished]
