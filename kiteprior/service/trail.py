"""Reading alarms, and changing them so that each change leaves a line in the audit trail."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from kiteprior.service.alarms import Action, Alarm, Entry
from kiteprior.service.database import Database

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


def _stored(fields: Mapping[str, Any]) -> list[Any]:
    return [json.dumps(value) if name in _LISTS else value for name, value in fields.items()]


def _alarm(stored: dict[str, Any]) -> Alarm:
    stored.update({name: tuple(json.loads(stored[name])) for name in _LISTS})
    return Alarm(**stored)
