"""The journal as an operator sees it, and its upkeep by the service. Any thread may call it."""

import json
import time
from collections.abc import Callable, Collection
from datetime import datetime
from pathlib import Path
from typing import Any, Self, get_args

from kiteprior.compiler.wording import duration
from kiteprior.errors import KitepriorError
from kiteprior.service import traces
from kiteprior.service.alarms import ASSET_STATES, Action, Alarm, Asset, AssetState, Entry, Mark, Trace, rank
from kiteprior.service.audit_trail import (
    UNACKNOWLEDGED,
    abandon,
    log,
    select_alarms,
    select_entries,
    update_alarm,
)
from kiteprior.service.config import JournalConfig
from kiteprior.service.database import Database

_UNLISTED = "NOT IN (SELECT value FROM json_each(?))"
LONGEST_NOTE = 4000
_LONGEST_NAME = 100
_OPEN = "(cleared_at IS NULL OR acknowledged_at IS NULL OR shelved_until IS NOT NULL)"
_SERVED = "assets JOIN monitors ON monitors.name = monitor WHERE assets.is_served"
_UNHEARD = "is_blind OR heard_at + silence <= ?"
_URGENCY = ("raised", "cleared", "acknowledged", "shelved")


class ActionError(KitepriorError):
    """The action does not suit the alarm's state, or lacks something."""


class UnknownAlarmError(ActionError):
    """The journal has no alarm of that number."""


class Journal:
    def __init__(
        self,
        path: str | Path,
        config: JournalConfig | None = None,
        *,
        read_only: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`path` is the file, or the folder of the service."""
        file = Path(path, "journal.sqlite") if Path(path).is_dir() else Path(path)
        self.database = Database(file, read_only=read_only, clock=clock)
        self.config = config or JournalConfig()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def assets(self) -> list[Asset]:
        """The worst first."""
        open_alarms: dict[tuple[str, str | None], list[Alarm]] = {}
        for alarm in select_alarms(self.database, _OPEN):
            open_alarms.setdefault((alarm.monitor, alarm.asset), []).append(alarm)
        rows = self.database.query(
            f"SELECT monitor, assets.name, time, heard_at, health, sensor_faults, detail, {_UNHEARD} "
            f"FROM {_SERVED} ORDER BY 1, 2",
            [self.database.clock()],
        )
        found = []
        for monitor, name, plant_time, heard_at, health, faults, detail, unheard in rows:
            own, health = open_alarms.get((monitor, name), []), "blind" if unheard else health
            active = [alarm for alarm in own if alarm.is_active]
            priority = max((alarm.priority for alarm in active), key=rank, default=None)
            counts = len(active), sum(alarm.state in ("raised", "cleared") for alarm in own)
            last_row = plant_time, heard_at, health, faults, detail
            found.append(Asset(monitor, name, _state(active, health), priority, *counts, *last_row))
        return sorted(found, key=lambda each: (ASSET_STATES.index(each.state), -rank(each.priority or "low")))

    def monitors_that_see(self) -> set[str]:
        """Those with an asset that is not blind."""
        query = f"SELECT DISTINCT monitor FROM {_SERVED} AND health != 'blind' AND ({_UNHEARD}) IS NOT TRUE"
        return {name for (name,) in self.database.query(query, [self.database.clock()])}

    def alarms(self) -> list[Alarm]:
        """All that are not closed. Those that wait for an operator come first, by priority."""
        return sorted(
            select_alarms(self.database, _OPEN),
            key=lambda alarm: (_URGENCY.index(alarm.state), -rank(alarm.priority), -alarm.id),
        )

    def all_alarms(
        self,
        *,
        monitor: str | None = None,
        asset: str | None = None,
        marked: bool = False,
        closed: bool = False,
        before: int | None = None,
        limit: int | None = None,
    ) -> list[Alarm]:
        """The newest first, or only those that are `marked` or `closed`. `before` is an alarm's id."""
        filters = {"monitor = ?": monitor, "asset = ?": asset, "id < ?": before}
        given = {clause: value for clause, value in filters.items() if value is not None}
        clauses = ["1", *given, *["mark IS NOT NULL"] * marked, *[f"NOT {_OPEN}"] * closed]
        values = [*given.values(), -1 if limit is None else limit]
        return select_alarms(self.database, f"{' AND '.join(clauses)} ORDER BY id DESC LIMIT ?", values)

    def alarm(self, alarm: int) -> Alarm:
        if not (0 < alarm < 2**63 and (found := select_alarms(self.database, "id = ?", [alarm]))):
            raise UnknownAlarmError(f"there is no alarm {alarm}")
        return found[0]

    def history(self, alarm: int | None = None, *, limit: int | None = None) -> list[Entry]:
        """The last lines of the audit trail, of one alarm or of everything, in order of time."""
        where, values = ("1", []) if alarm is None else ("alarm = ?", [self.alarm(alarm).id])
        values.append(-1 if limit is None else limit)
        return select_entries(self.database, f"{where} ORDER BY id DESC LIMIT ?", values)[::-1]

    def trace(self, alarm: int) -> Trace:
        """The rows around its raising. It is empty for an alarm of a whole monitor, and for an old one."""
        return traces.of_alarm(self.database, self.alarm(alarm).id)

    def recent(self, monitor: str, asset: str) -> Trace:
        return traces.of_asset(self.database, monitor, asset, self.config.rows_before)

    def acknowledge(self, alarm: int, by: str = "") -> Alarm:
        """Two operators may do so at once, and the first one counts."""
        with self.database.transaction():
            if (found := self.alarm(alarm)).acknowledged_at is not None:
                return found
            by, now = _checked(by, "name", _LONGEST_NAME), self.database.clock()
            return self._act("acknowledged", alarm, by, acknowledged_at=now, acknowledged_by=by)

    def shelve(self, alarm: int, until: float | datetime, by: str = "", reason: str = "") -> Alarm:
        until = until.timestamp() if isinstance(until, datetime) else until
        if not 0 < until - self.database.clock() <= self.config.longest_shelf:
            raise ActionError(
                f"a shelf must end in the future, and within {duration(self.config.longest_shelf)}"
            )
        with self.database.transaction():
            if self.alarm(alarm).state == "closed":
                raise ActionError(f"alarm {alarm} is closed, so there is nothing to shelve")
            return self._act("shelved", alarm, by, reason, shelved_until=until)

    def unshelve(self, alarm: int, by: str = "") -> Alarm:
        with self.database.transaction():
            if self.alarm(alarm).state != "shelved":
                raise ActionError(f"alarm {alarm} is not shelved")
            return self._act("unshelved", alarm, by, shelved_until=None)

    def end_shelves(self) -> None:
        """An alarm that is still active when its time is up must be acknowledged again."""
        due = "shelved_until <= ?", [self.database.clock()]
        if select_alarms(self.database, *due):
            with self.database.transaction():
                for alarm in select_alarms(self.database, *due):
                    anew = UNACKNOWLEDGED if alarm.is_active else {}
                    self._act("unshelved", alarm.id, "", "its time was up", shelved_until=None, **anew)

    def note(self, alarm: int, text: str, by: str = "") -> Alarm:
        if not text.strip():
            raise ActionError("the note is empty")
        return self._act("noted", alarm, by, text)

    def mark(self, alarm: int, mark: Mark | None, by: str = "", event: str | None = None) -> Alarm:
        """As a real fault, perhaps of a named `event`, or as a false alarm. None takes the mark away."""
        if mark not in (*get_args(Mark), None):
            raise ActionError("a mark is `real` or `false`")
        event = _checked(event, "event", _LONGEST_NAME) if event and mark == "real" else None
        text = ": ".join(filter(None, [mark or "no mark", event]))
        return self._act("marked", alarm, by, text, mark=mark, marked_event=event)

    def _act(self, action: Action, alarm: int, by: str, text: str = "", **fields: Any) -> Alarm:
        text, by = _checked(text, "note", LONGEST_NOTE), _checked(by, "name", _LONGEST_NAME)
        with self.database.transaction():
            self.alarm(alarm)
            if fields:
                update_alarm(self.database, alarm, **fields)
            log(self.database, action, alarm, text, by)
            return self.alarm(alarm)


def log_start(journal: Journal) -> None:
    last = journal.database.value(
        "SELECT action FROM history WHERE alarm IS NULL AND action != 'swapped' ORDER BY id DESC LIMIT 1"
    )
    log(
        journal.database, "started", text="it had been killed, or had lost power" if last == "started" else ""
    )


def log_stop(journal: Journal) -> None:
    with journal.database.transaction():
        journal.database.query("UPDATE monitors SET is_blind = 1")
        log(journal.database, "stopped")


def retire_others(journal: Journal, monitors: Collection[str], receivers: Collection[str]) -> None:
    database, names = journal.database, [json.dumps(["", *monitors])]
    with database.transaction():
        abandon(database, f"monitor {_UNLISTED}", names, "the monitor is no longer served")
        database.query(f"UPDATE monitors SET is_served = 0, memory = '{{}}' WHERE name {_UNLISTED}", names)
        database.query(f"UPDATE assets SET is_served = 0, memory = '{{}}' WHERE monitor {_UNLISTED}", names)
        database.query(f"DELETE FROM outbox WHERE receiver {_UNLISTED}", [json.dumps(list(receivers))])


def prune(journal: Journal) -> None:
    """An alarm that is active or marked keeps its trace, and one that is open or marked is never let go."""
    database, config = journal.database, journal.config
    oldest = [database.clock() - config.keep]
    expired = "cleared_at < ? AND acknowledged_at IS NOT NULL AND shelved_until IS NULL AND mark IS NULL"
    surplus = database.query(
        "SELECT id FROM (SELECT id, mark, cleared_at FROM traces JOIN alarms ON id = alarm "
        "ORDER BY id DESC LIMIT -1 OFFSET ?) WHERE mark IS NULL AND cleared_at IS NOT NULL "
        f"UNION SELECT id FROM alarms WHERE {expired}",
        [config.traces, *oldest],
    )
    with database.transaction():
        traces.forget(database, [alarm for (alarm,) in surplus], config.rows_before + 1)
        database.query(f"DELETE FROM alarms WHERE {expired}", oldest)
        database.query("DELETE FROM history WHERE alarm IS NULL AND at < ?", oldest)


def _checked(text: str, what: str, most: int) -> str:
    if len(text) > most:
        raise ActionError(f"the {what} has {len(text):,} characters, and {most:,} is the most")
    return text.strip().encode(errors="replace").decode()  # SQLite refuses half of a surrogate pair.


def _state(active: list[Alarm], health: str) -> AssetState:
    kinds = {alarm.kind for alarm in active}
    if kinds & {"law", "forecast"}:
        return "alarm"
    if health == "blind" or "blind" in kinds:
        return "blind"
    if health == "partial" or "sensor" in kinds:
        return "partial"
    return "drifting" if "drift" in kinds else "idle" if health == "idle" else "ok"
