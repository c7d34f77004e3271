"""What the page's lists show: the alarms, and the assets by state."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from kiteprior.data.names import name_key, natural_order
from kiteprior.service.alarms import ASSET_STATES, Alarm, Asset, rank
from kiteprior.service.service import Service

View = Literal["open", "shelved", "past"]
Json = dict[str, Any]

_MOST_NAMED = 3
_SEARCHED_PAST = 5000  # Alarms.


def overview(service: Service, view: View, find: str, most_alarms: int, most_assets: int) -> Json:
    """The counts are of the whole plant, whatever `find` leaves in the lists."""
    journal, words = service.journal, name_key(find).split()
    names, assets, unclosed = AssetTitles(len(service.runs)), journal.assets(), journal.alarms()
    views = {
        "open": [alarm for alarm in unclosed if alarm.state != "shelved"],
        "shelved": [alarm for alarm in unclosed if alarm.state == "shelved"],
    }
    if view == "past":
        views[view] = journal.all_alarms(closed=True, limit=_SEARCHED_PAST * bool(words) + most_alarms + 1)
    alarms = [
        alarm
        for alarm in views[view]
        if _has(words, alarm.monitor, alarm.asset or "", *alarm.names, *alarm.suspects)
    ]
    found = sorted((asset for asset in assets if _has(words, asset.monitor, asset.name)), key=_urgency)
    return {
        "now": journal.database.clock(),
        "problems": list(service.health().problems),
        "counts": {
            "open": len(views["open"]),
            "shelved": len(views["shelved"]),
            "unacknowledged": sum(map(_needs_answer, views["open"])),
            "active": Counter(alarm.priority for alarm in views["open"] if alarm.is_active),
            "assets": len(assets),
            "blind": sum(asset.health == "blind" or asset.state == "blind" for asset in assets),
        },
        "alarms": [alarm_row(alarm, names) for alarm in alarms[:most_alarms]],
        "more_alarms": len(alarms) > most_alarms,
        "assets": [asset_row(asset, names) for asset in found[:most_assets]],
        "assets_found": len(found),
        "monitors": list(service.runs),
        "longest_shelf": journal.config.longest_shelf,
    }


class AssetTitles:
    """An asset's name has its monitor's before it only where there are several monitors."""

    def __init__(self, monitors: int) -> None:
        self._several = monitors > 1

    def __call__(self, monitor: str, asset: str | None) -> str:
        if asset is None:
            return f"All of {monitor}" if monitor else "The service"
        return f"{monitor} · {asset}" if asset and self._several else asset or monitor


def alarm_row(alarm: Alarm, names: AssetTitles) -> Json:
    return {
        "id": alarm.id,
        "name": names(alarm.monitor, alarm.asset),
        "title": title(alarm),
        "suspect": alarm.suspects[0] if alarm.suspects and alarm.kind in ("law", "drift") else None,
        "priority": alarm.priority,
        "raised": alarm.raised_at,
        "active": alarm.is_active,
        "needs_answer": _needs_answer(alarm),
        "acknowledged": alarm.acknowledged_at is not None,
        "shelved_until": alarm.shelved_until,
        "returns": alarm.returns,
        "mark": alarm.mark,
    }


def title(alarm: Alarm) -> str:
    """A law's cause also cites its line and its sensors, which is too much for a list."""
    if alarm.kind != "law":
        return alarm.cause if alarm.kind != "forecast" else f"{_listed(alarm.names)} likely"
    return f"{_listed(alarm.names)} broken"


def asset_row(asset: Asset, names: AssetTitles) -> Json:
    symbol = asset.state if asset.state in ("blind", "partial", "ok", "idle") else asset.priority
    return {
        "monitor": asset.monitor,
        "series": asset.name,
        "name": names(asset.monitor, asset.name),
        "symbol": symbol,
        "state": _state(asset),
        "needs_answer": asset.unacknowledged > 0,
    }


def _state(asset: Asset) -> str:
    if asset.state == "alarm":
        sight = {"blind": ", and cannot be seen", "partial": ", and partly seen", "idle": ", and now idle"}
        return f"In alarm{sight.get(asset.health, '')}"
    if asset.state == "partial":
        return f"Partly seen: {asset.sensor_faults}" if asset.sensor_faults else "Partly seen"
    return {"blind": "Cannot be seen", "drifting": "Drifting", "ok": "OK", "idle": "Idle: no law applies"}[
        asset.state
    ]


def _urgency(asset: Asset) -> tuple[Any, ...]:
    place = ASSET_STATES.index(asset.state), -rank(asset.priority or "low"), not asset.unacknowledged
    return *place, asset.monitor, natural_order(asset.name.casefold())


def _needs_answer(alarm: Alarm) -> bool:
    return alarm.state in ("raised", "cleared")


def _has(words: Sequence[str], *texts: str) -> bool:
    return all(word in name_key(" ".join(texts)) for word in words)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
