"""Silencing: which lines of the audit trail a person is told of."""

from kiteprior.service.alarms import Entry, rank
from kiteprior.service.config import ReceiverConfig


def is_news(entry: Entry, receiver: ReceiverConfig) -> bool:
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
