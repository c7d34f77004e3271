"""What is wrong with a whole monitor, or with the service: the alarms that no row raises, and `health`."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kiteprior.compiler.wording import duration
from kiteprior.language.writing import counted
from kiteprior.serialising import from_plain, to_plain
from kiteprior.service.alarms import Kind
from kiteprior.service.audit_trail import enter
from kiteprior.service.conditions import BLIND, Condition, stated
from kiteprior.service.config import AlarmRules
from kiteprior.service.database import Database
from kiteprior.service.grouping import AlarmGroup, Change, Description, Grouper, GrouperState, Timing
from kiteprior.service.outbox import Sender

_SKIPS_STAND = 600.0  # Seconds, from the last one.
_RECEIVER_GRACE = 10.0
_LONGEST_BATCH = 300.0
ALL_BLIND = stated(BLIND, BLIND, "high", "none of its assets can be seen")
_CHATTER_SECONDS = 600.0
_LULL = (
    f"not just now; as it comes and goes, it stands until it has been gone for {_CHATTER_SECONDS / 60:g} min"
)


@dataclass
class Status:
    """Its monitor's thread writes it, and any thread reads it."""

    started_at: float
    silence: float
    heard_at: float | None
    busy_since: float | None = None  # While it works on a batch.
    rows: int = 0
    skipped: int = 0
    skipped_at: float = 0.0
    last_skipped: str = ""
    restarts: int = 0
    swaps: int = 0
    failure: str = ""  # Why it stopped, until it has judged a row again.
    outage: str = ""  # Why the source is down.
    outage_since: float = 0.0
    refusal: str = ""  # Why the run in the folder is not the one in service.


def blindness(status: Status, rules: AlarmRules, now: float, *, patient: bool) -> Condition | None:
    """An alarm is `patient`, since a link that is back at once has lost nothing. `health` is not."""
    grace = rules.outage_after * patient
    listened = status.busy_since or now  # Working off a backlog is not silence.
    if status.failure:
        cause, detail = "the monitor has stopped", status.failure
    elif now - listened >= _LONGEST_BATCH:
        cause, detail = "the monitor is stuck", f"it has not read on for over {duration(_LONGEST_BATCH)}"
    elif status.outage and now - status.outage_since >= grace:
        cause, detail = "the source is down", status.outage
    elif status.heard_at is None and listened - status.started_at >= (status.silence if patient else 0):
        cause, detail = "no row has come yet", ""
    elif (
        status.heard_at and listened - status.heard_at >= status.silence and now - status.started_at >= grace
    ):
        cause, detail = "no rows are coming", f"none was usable for over {duration(status.silence)}"
    else:
        return None
    return stated(BLIND, BLIND, rules.blind_priority, cause, detail)


def of_run(status: Status) -> Iterator[Condition]:
    if status.refusal:
        cause = "the run in its folder cannot be used, so the earlier one is in service"
        yield stated("service", "run", "medium", cause, status.refusal)


def of_messages(status: Status, now: float) -> Iterator[Condition]:
    if status.skipped and now - status.skipped_at < _SKIPS_STAND:
        cause = f"{counted(status.skipped, 'message')} skipped since the service started"
        yield stated("service", "messages", "low", cause, status.last_skipped)


def of_receivers(senders: Iterable[Sender], now: float, *, patient: bool) -> Iterator[Condition]:
    for sender in senders:
        if sender.problem and now - sender.failing_since >= _RECEIVER_GRACE * patient:
            yield stated(
                "service",
                sender.name,
                "medium",
                f"{sender.name} cannot be reached",
                sender.problem,
            )


class Watchdog:
    """If a call fails, make a new one: the journal has then gone back, and this has not."""

    def __init__(self, database: Database, monitor: str) -> None:
        """`monitor` is empty for the service."""
        self._database, self._monitor = database, monitor
        self._written: dict[AlarmGroup, Description | None] = {}
        self._is_blind: bool | None = None
        database.query(
            "INSERT INTO monitors (name) VALUES (?) ON CONFLICT (name) DO UPDATE SET is_served = 1", [monitor]
        )
        saved = json.loads(database.value("SELECT memory FROM monitors WHERE name = ?", [monitor]))
        self._grouper = Grouper(Timing(chatter_within=_CHATTER_SECONDS), from_plain(GrouperState, saved))

    def report(self, conditions: Sequence[Condition], unsettled: Collection[Kind] = ()) -> None:
        """All that is wrong now. Of an `unsettled` kind, the lack of a condition clears nothing."""
        changes = self._grouper.step(self._database.clock(), conditions, lambda kind, _: kind in unsettled)
        present = {change.group for change in changes}
        changes += [
            Change("continued", group, partial(replace, written, detail=_LULL))
            for group, written in self._written.items()
            if written and group.chatters and group not in present and group.kind not in unsettled
        ]
        changes = [
            change
            for change in changes
            if change.action != "continued" or change.description != self._written.get(change.group)
        ]
        # An alarm that chatters outlasts its condition, and the assets can be seen meanwhile.
        is_blind = any(condition.kind == "blind" for condition in conditions)
        if not changes and is_blind == self._is_blind:
            return
        with self._database.transaction() as connection:
            for change in changes:
                enter(self._database, change, self._monitor, None, None)
                self._written[change.group] = change.description
            connection.execute(
                "UPDATE monitors SET is_blind = ?, memory = ? WHERE name = ?",
                [is_blind, json.dumps(to_plain(self._grouper.state())), self._monitor],
            )
        self._is_blind = is_blind
        self._written = {group: text for group, text in self._written.items() if group.stands}
