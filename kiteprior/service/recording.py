"""Entering the changes of alarms in the journal."""

from typing import Any

from kiteprior.monitoring.wording import SEPARATOR
from kiteprior.service.database import Database
from kiteprior.service.grouping import Change
from kiteprior.service.trail import UNACKNOWLEDGED, insert_alarm, log, select_alarms, update_alarm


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
        log(database, action, group.alarm, SEPARATOR.join(filter(None, [fields["cause"], fields["detail"]])))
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
