"""Reading alarms, and changing them so that each change leaves a line in the audit trail."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from kiteprior.monitoring.wording import sentence
from kiteprior.service.alarms import Action, Alarm, Entry
from kiteprior.service.database import Database
from kiteprior.service.grouping import Change

UNACKNOWLEDGED: Mapping[str, Any] = {"acknowledged_at": None, "acknowledged_by": ""}
_LISTS = ("names", "suspects")


def select_alarms(database: Database, where: str, values: Sequence[Any] = ()) -> list[Alarm]:
    return [_alarm(dict(row)) for row in database.query(f"SELECT * FROM alarms WHERE {where}", values)]


def select_entries(database: Database, where: str, values: Sequence[Any] = ()) -> list[Entry]:
    rows = database.query(f"SELECT id, at, action, actor, text, snapshot FROM history WHERE {where}", values)
    return [
        Entry(number, at, action, by, text, snapshot and _alarm(json.loads(snapshot)))
        for number, at, action, by, text, snapshot in rows
    ]


def insert_alarm(database: Database, **fields: Any) -> int:
    statement = f"INSERT INTO alarms ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
    with database.transaction() as connection:
        return connection.execute(statement, _stored(fields)).lastrowid or 0


def update_alarm(database: Database, alarm: int, **fields: Any) -> None:
    changes = ", ".join(f"{name} = ?" for name in fields)
    database.query(f"UPDATE alarms SET {changes} WHERE id = ?", [*_stored(fields), alarm])


def log(database: Database, action: Action, alarm: int | None = None, text: str = "", by: str = "") -> None:
    """The line holds the alarm as it is now, so that a late notification still tells what happened."""
    rows = database.query("SELECT * FROM alarms WHERE id = ?", [alarm])
    database.query(
        "INSERT INTO history (at, action, actor, text, alarm, snapshot) VALUES (?, ?, ?, ?, ?, ?)",
        [database.clock(), action, by, text, alarm, json.dumps(dict(rows[0])) if rows else None],
    )


def enter(database: Database, change: Change, monitor: str, asset: str | None, time: str | None) -> int:
    """`time` is that of the row that made the change. Gives the alarm's number."""
    group, action, now = change.group, change.action, database.clock()
    if change.description is None:
        assert group.alarm is not None
        update_alarm(database, group.alarm, cleared_at=now, cleared_time=time)
        log(database, "cleared", group.alarm)
        return group.alarm
    fields: dict[str, Any] = vars(change.description) | {"last_time": time}
    if action == "returned" and not select_alarms(database, "id = ?", [group.alarm]):
        action = "raised"  # It was so old that the journal has let it go.
    if action == "raised" and (shelved := _shelved_before(database, change, monitor, asset)):
        group.alarm, action = shelved, "returned"
    if action == "raised":
        where = {"monitor": monitor, "asset": asset, "kind": group.kind}
        group.alarm = insert_alarm(database, raised_at=now, raised_time=time, **where, **fields)
    assert group.alarm is not None
    if action == "returned":
        database.query("UPDATE alarms SET returns = returns + 1 WHERE id = ?", [group.alarm])
        fields |= {"cleared_at": None, "cleared_time": None, **UNACKNOWLEDGED}
    if action == "escalated":
        fields |= {"shelved_until": None, **UNACKNOWLEDGED}
    update_alarm(database, group.alarm, **fields)
    if action != "continued":
        log(database, action, group.alarm, sentence(fields["cause"], fields["detail"]))
    return group.alarm


def _shelved_before(database: Database, change: Change, monitor: str, asset: str | None) -> int | None:
    """A shelf holds for the fault, however often that clears and comes back."""
    names = set(change.description.names if change.description else ())
    where = "shelved_until IS NOT NULL AND cleared_at IS NOT NULL AND monitor = ? AND asset IS ? AND kind = ?"
    earlier = select_alarms(database, where, [monitor, asset, change.group.kind])
    return next((alarm.id for alarm in earlier if names <= set(alarm.names)), None)


def abandon(database: Database, where: str, values: list[Any], reason: str) -> None:
    """Clear the alarms that nothing watches any more."""
    for alarm in select_alarms(database, f"cleared_at IS NULL AND {where}", values):
        update_alarm(database, alarm.id, cleared_at=database.clock())
        log(database, "cleared", alarm.id, reason)


def _stored(fields: Mapping[str, Any]) -> list[Any]:
    return [json.dumps(value) if name in _LISTS else value for name, value in fields.items()]


def _alarm(stored: dict[str, Any]) -> Alarm:
    stored.update({name: tuple(json.loads(stored[name])) for name in _LISTS})
    return Alarm(**stored)
