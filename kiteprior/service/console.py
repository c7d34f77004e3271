"""A line in the service's log for each alarm that a person would be told of."""

from collections.abc import Callable, Sequence

from kiteprior.service.alarms import Entry
from kiteprior.service.config import ReceiverConfig
from kiteprior.service.silencing import is_news


class Console:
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
