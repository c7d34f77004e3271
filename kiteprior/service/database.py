"""The journal's SQLite file: its tables, its version, and one connection that all threads share."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kiteprior.errors import FolderError

FORMAT_VERSION = 1
_APPLICATION = int.from_bytes(b"KITE")
_TABLES = f"""
CREATE TABLE monitors (name TEXT PRIMARY KEY, is_served INTEGER NOT NULL DEFAULT 1,
    is_blind INTEGER NOT NULL DEFAULT 0, silence REAL, memory TEXT NOT NULL DEFAULT '{{}}');
CREATE TABLE assets (id INTEGER PRIMARY KEY, monitor TEXT NOT NULL, name TEXT NOT NULL,
    is_served INTEGER NOT NULL DEFAULT 1, rows INTEGER NOT NULL DEFAULT 0, time TEXT, heard_at REAL,
    health TEXT NOT NULL DEFAULT 'blind', sensor_faults TEXT NOT NULL DEFAULT '',
    detail TEXT NOT NULL DEFAULT '', memory TEXT NOT NULL DEFAULT '{{}}', UNIQUE (monitor, name));
CREATE TABLE alarms (id INTEGER PRIMARY KEY AUTOINCREMENT, monitor TEXT NOT NULL, asset TEXT,
    kind TEXT NOT NULL, names TEXT NOT NULL, priority TEXT NOT NULL, cause TEXT NOT NULL,
    detail TEXT NOT NULL, suspects TEXT NOT NULL, raised_at REAL NOT NULL, raised_time TEXT, last_time TEXT,
    cleared_at REAL, cleared_time TEXT, returns INTEGER NOT NULL DEFAULT 0, acknowledged_at REAL,
    acknowledged_by TEXT NOT NULL DEFAULT '', shelved_until REAL, mark TEXT, marked_event TEXT);
CREATE INDEX alarms_of_asset ON alarms (monitor, asset);
CREATE INDEX alarms_open ON alarms (id)
    WHERE cleared_at IS NULL OR acknowledged_at IS NULL OR shelved_until IS NOT NULL;
CREATE INDEX alarms_shelved ON alarms (shelved_until) WHERE shelved_until IS NOT NULL;
CREATE TABLE history (id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, action TEXT NOT NULL,
    actor TEXT NOT NULL, text TEXT NOT NULL, alarm INTEGER REFERENCES alarms ON DELETE CASCADE,
    snapshot TEXT);
CREATE INDEX history_of_alarm ON history (alarm);
CREATE TABLE outbox (receiver TEXT PRIMARY KEY, delivered INTEGER NOT NULL);
CREATE TABLE layouts (id INTEGER PRIMARY KEY, columns TEXT NOT NULL UNIQUE);
CREATE TABLE rows (asset INTEGER NOT NULL, number INTEGER NOT NULL, time TEXT NOT NULL,
    layout INTEGER NOT NULL, numbers BLOB NOT NULL, UNIQUE (number, asset));
CREATE TABLE traces (alarm INTEGER PRIMARY KEY REFERENCES alarms ON DELETE CASCADE, asset INTEGER NOT NULL,
    first INTEGER NOT NULL, raised INTEGER NOT NULL, last INTEGER NOT NULL, forecast TEXT NOT NULL);
CREATE INDEX traces_of_asset ON traces (asset, last);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
"""


class Database:
    def __init__(
        self, path: Path, *, read_only: bool = False, clock: Callable[[], float] = time.time
    ) -> None:
        self.path, self.clock, self._lock = path, clock, threading.RLock()
        if read_only and not path.is_file():
            raise FolderError(
                f"{path} does not exist", "give the journal.sqlite in the folder of the service"
            )
        address = f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rwc'}"
        try:
            self._connection = sqlite3.connect(
                address, uri=True, timeout=30, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            try:
                self._prepare(read_only)
            except BaseException:
                self._connection.close()
                raise
        except sqlite3.DatabaseError as error:
            raise FolderError(
                f"{path} cannot be opened as a journal: {error}", "restore it from a copy, or move it away"
            ) from None

    def _prepare(self, read_only: bool) -> None:
        if not read_only and not self.query("SELECT 1 FROM sqlite_master"):
            self._connection.executescript(f"BEGIN; {_TABLES} COMMIT;")
        if self.value("PRAGMA application_id") != _APPLICATION:
            raise sqlite3.DatabaseError("it is another program's database")
        if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
            raise FolderError(
                f"{self.path} has format version {version}, from a newer kiteprior; "
                f"this one reads up to version {FORMAT_VERSION}",
                "upgrade kiteprior",
            )
        if not read_only:
            # A row counts as answered once its transaction has ended, so that must outlast a power cut.
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
            )

    def query(self, statement: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    def value(self, statement: str, values: Sequence[Any] = ()) -> Any:
        rows = self.query(statement, values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Inside another, it is a part of that one."""
        with self._lock:
            if self._connection.in_transaction:
                yield self._connection
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()
