"""Notifying people, through Apprise. What happened together goes in one message."""

import logging
import os
from collections import Counter
from collections.abc import Sequence

import apprise

from kiteprior.errors import ConfigError
from kiteprior.service.alarms import Alarm, Entry, rank
from kiteprior.service.config import ReceiverConfig
from kiteprior.service.outbox import DeliveryError, is_news

_MOST_LISTED = 20
_WORDS = {"returned": "back again", "unshelved": "still active after its shelf"}


class Notifier:
    longest_retry = 60.0

    def __init__(self, config: ReceiverConfig) -> None:
        # Apprise logs addresses and the receiver's answers, and either may hold a token.
        logging.getLogger("apprise").disabled = True
        self._config, self.name, self.group_wait = config, f"notify.{config.name}", config.group_wait
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(app_id="kiteprior", async_mode=False))
        if not (url := config.url or os.environ.get(config.url_env, "").strip()):
            raise ConfigError(f"{self.name}.url_env names an environment variable that is not set")
        # One address each, or a retry for one would repeat the message to the others.
        if not (target := apprise.Apprise.instantiate(url, self._apprise.asset)):
            raise ConfigError(
                f"the address of {self.name} is not one that Apprise can use",
                "the `apprise --details` command lists the forms, such as mailtos://USER:PASSWORD@example.com",
            )
        # A message that is refused for its length would hold up all that follow.
        if target.overflow_mode == apprise.OverflowMode.UPSTREAM:
            target.overflow_mode = apprise.OverflowMode.TRUNCATE
        self._apprise.add(target)

    def require_link(self) -> None:
        pass

    def wants(self, entry: Entry) -> bool:
        return is_news(entry, self._config)

    def deliver(self, entries: Sequence[Entry]) -> None:
        title, body = message(entries)
        active = [alarm for alarm in _latest(entries) if alarm.is_active]
        is_urgent = any(alarm.priority == "high" for alarm in active)
        kinds = apprise.NotifyType
        kind = kinds.FAILURE if is_urgent else kinds.WARNING if active else kinds.SUCCESS
        # Declared as text, it is escaped for a receiver that reads HTML.
        if not self._apprise.notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT):
            raise DeliveryError("it did not answer, or refused the message")


def message(entries: Sequence[Entry]) -> tuple[str, str]:
    """A title and a body. Alarms that are still active come first, by priority."""
    actions: dict[int, list[str]] = {}
    for entry in entries:
        if entry.alarm:
            actions.setdefault(entry.alarm.id, []).append(_WORDS.get(entry.action, entry.action))
    told = {number: ", then ".join(words[-3:]) for number, words in actions.items()}
    alarms = sorted(_latest(entries), key=lambda alarm: (not alarm.is_active, -rank(alarm.priority)))
    parts = [_paragraph(alarm, told[alarm.id]) for alarm in alarms[:_MOST_LISTED]]
    if len(alarms) > _MOST_LISTED:
        parts.append(f"And {len(alarms) - _MOST_LISTED} more.")
    if len(alarms) == 1:
        title = f"{alarms[0].subject}: {alarms[0].kind} alarm {told[alarms[0].id]}"
    else:
        counts = Counter("active" if alarm.is_active else "cleared" for alarm in alarms)
        title = f"{len(alarms)} alarms: " + ", ".join(f"{count} {word}" for word, count in counts.items())
    return title, "\n\n".join(parts)


def _latest(entries: Sequence[Entry]) -> list[Alarm]:
    return list({entry.alarm.id: entry.alarm for entry in entries if entry.alarm}.values())


def _paragraph(alarm: Alarm, told: str) -> str:
    times = " to ".join(filter(None, [alarm.raised_time, alarm.cleared_time]))
    lines = [
        f"Alarm {alarm.id} {told}: {alarm.subject}, {alarm.priority} priority",
        alarm.cause,
        alarm.detail if alarm.is_active or told != "cleared" else "",
        f"Suspects: {', '.join(alarm.suspects)}" if alarm.suspects else "",
        f"Plant time: {times}" if times else "",
    ]
    return "\n".join(filter(None, lines))
