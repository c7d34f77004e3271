"""The service's own entries in the journal, and keeping that to the monitors served and to its size."""

import json
from collections.abc import Collection

from kiteprior.service import traces
from kiteprior.service.journal import Journal
from kiteprior.service.recording import abandon
from kiteprior.service.trail import log

_UNLISTED = "NOT IN (SELECT value FROM json_each(?))"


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
