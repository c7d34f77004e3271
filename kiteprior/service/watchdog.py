"""The alarms that no row raises: those of a whole monitor, and of the service itself."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

from kiteprior.service.alarms import Kind
from kiteprior.service.conditions import Condition
from kiteprior.service.database import Database
from kiteprior.service.grouping import AlarmGroup, Change, Description, Grouper, Timing
from kiteprior.service.recording import enter

_CHATTER_SECONDS = 600.0
_LULL = (
    f"not just now; as it comes and goes, it stands until it has been gone for {_CHATTER_SECONDS / 60:g} min"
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
        saved = database.value("SELECT memory FROM monitors WHERE name = ?", [monitor])
        self._grouper = Grouper(Timing(chatter_within=_CHATTER_SECONDS), json.loads(saved))

    def report(self, conditions: Sequence[Condition], unsettled: Collection[Kind] = ()) -> None:
        """All that is wrong now. Of an `unsettled` kind, the lack of a condition clears nothing."""
        changes = self._grouper.step(self._database.clock(), conditions, lambda kind, _: kind in unsettled)
        present = {change.group for change in changes}
        changes += [
            Change("continued", group, replace(written, detail=_LULL))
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
                [is_blind, json.dumps(self._grouper.to_json()), self._monitor],
            )
        self._is_blind = is_blind
        self._written = {group: text for group, text in self._written.items() if group.stands}
