"""Delivering the audit trail to receivers. The journal remembers how far each has got."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from kiteprior.service.alarms import Entry, rank
from kiteprior.service.audit_trail import select_entries
from kiteprior.service.config import ReceiverConfig
from kiteprior.service.database import Database
from kiteprior.service.failures import next_retry

_MOST_AT_ONCE = 2000
_POLL_SECONDS = 0.2


class DeliveryError(Exception):
    """Its text is shown, so it must hold no secret."""


class Receiver(Protocol):
    name: str
    group_wait: float  # How long the first entry waits for more to go with it.
    longest_retry: float

    def require_link(self) -> None:
        """Raises if it is known to be out of reach, even with nothing to send."""

    def wants(self, entry: Entry) -> bool: ...

    def deliver(self, entries: Sequence[Entry]) -> None: ...


class Sender:
    """Each has a thread of its own, so a receiver that is dead holds up nothing else."""

    def __init__(self, database: Database, receiver: Receiver, say: Callable[[str], None]) -> None:
        self._database, self._receiver, self._say = database, receiver, say
        self.name = receiver.name
        self.delivered = self.failures = 0
        self.problem, self.failing_since = "", 0.0
        self.is_well = self._waited = False
        # A new receiver is not told of the past.
        database.query(
            "INSERT OR IGNORE INTO outbox SELECT ?, coalesce(max(id), 0) FROM history", [self.name]
        )
        # Kept here too, so that a full disk cannot have one message sent over and over.
        self._position = database.value("SELECT delivered FROM outbox WHERE receiver = ?", [self.name])

    def waiting(self) -> int:
        return self._database.value("SELECT count(*) FROM history WHERE id > ?", [self._position])

    def run(self, stopping: threading.Event) -> None:
        retry = pause = 0.0
        while not stopping.wait(pause):
            try:
                pause, retry = self.attempt(), 0.0
            except Exception as error:
                self._fail(str(error) if isinstance(error, DeliveryError) else type(error).__name__)
                pause = retry = next_retry(retry, self._receiver.longest_retry)

    def attempt(self) -> float:
        """Gives how long to wait before the next."""
        self._receiver.require_link()
        entries = select_entries(
            self._database, "id > ? ORDER BY id LIMIT ?", [self._position, _MOST_AT_ONCE]
        )
        if not entries:
            self._recover()
            return _POLL_SECONDS
        if wanted := list(filter(self._receiver.wants, entries)):
            wait = wanted[0].at + self._receiver.group_wait - self._database.clock()
            if wait > 0 and not self._waited:
                self._waited = True
                return min(wait, self._receiver.group_wait)
            self._receiver.deliver(wanted)
            self.delivered += len(wanted)
            self._waited = False
            self._recover()
        self._position = entries[-1].id
        self._database.query(
            "UPDATE outbox SET delivered = ? WHERE receiver = ?", [self._position, self.name]
        )
        return 0.0

    def _recover(self) -> None:
        if self.problem:
            self._say(f"{self.name} is reached again")
        self.problem, self.is_well = "", True

    def _fail(self, problem: str) -> None:
        self.failures += 1
        if not self.problem:
            self.failing_since = self._database.clock()
            self._say(f"warning: {self.name} cannot be reached: {problem}; its messages wait in the journal")
        self.problem, self.is_well = problem, False


def is_news(entry: Entry, receiver: ReceiverConfig) -> bool:
    """Whether a person is told of it."""
    alarm = entry.alarm
    if alarm is None or alarm.state == "shelved":
        return False
    if alarm.kind not in receiver.kinds or rank(alarm.priority) < rank(receiver.priority):
        return False
    if receiver.monitors and alarm.monitor and alarm.monitor not in receiver.monitors:
        return False
    if entry.action == "cleared":
        return receiver.cleared
    if entry.action == "unshelved":
        return alarm.state == "raised"
    return entry.action in ("raised", "escalated", "returned")


class Console:
    """A line in the service's log for each alarm that a person would be told of."""

    name, group_wait, longest_retry = "log", 0.0, 60.0

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._everything = say, ReceiverConfig(self.name)

    def require_link(self) -> None:
        pass

    def wants(self, entry: Entry) -> bool:
        return is_news(entry, self._everything)

    def deliver(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if alarm := entry.alarm:
                self._say(f"{alarm.subject}: alarm {alarm.id} {entry.action}: {alarm.cause}")
