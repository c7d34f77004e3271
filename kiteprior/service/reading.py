"""From a service's file to its settings."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kiteprior.errors import ConfigError
from kiteprior.service.config import (
    AlarmRules,
    AssetChoice,
    JournalConfig,
    MonitorConfig,
    MqttConfig,
    PageConfig,
    ReceiverConfig,
    ServiceConfig,
)
from kiteprior.service.document import Document, Place
from kiteprior.service.failures import explained
from kiteprior.service.schema import service_schema
from kiteprior.streaming.silence import seconds_in
from kiteprior.streaming.sources.settings import SourceSettings, source_settings

_HINT = "docs/serving.md lists the settings"


def load_service_config(path: str | Path) -> ServiceConfig:
    """Paths in the file are relative to it."""
    path, schema = Path(path), service_schema()
    document = Document(path, schema)
    document.require_sound(_HINT)
    given = _Converter(document, path.parent).converted(document.values, schema, ())
    _check_monitors(document, given["monitors"])
    _check_receivers(document, given.get("notify", {}), given["monitors"])
    for name, monitor in given["monitors"].items():
        monitor["source"] = _source(document, ("monitors", name, "source"), monitor["source"], path.parent)
    if "mqtt" in given and _has_one_url(document, ("mqtt",), given["mqtt"]):
        residuals = given["mqtt"].pop("residuals", False)
        given["mqtt"] = MqttConfig(_source(document, ("mqtt",), given["mqtt"], path.parent), residuals)
    document.require_sound(_HINT)
    return ServiceConfig(
        given.get("folder", path.with_suffix(".state")),
        tuple(_monitor(name, **settings) for name, settings in given["monitors"].items()),
        JournalConfig(**given.get("journal", {})),
        tuple(ReceiverConfig(name, **settings) for name, settings in given.get("notify", {}).items()),
        given.get("mqtt"),
        PageConfig(**given.get("page", {})),
    )


def _source(document: Document, place: Place, said: Any, base: Path) -> SourceSettings:
    try:
        return source_settings(said, base)
    except ConfigError as error:
        document.object_to(place, f": {explained(error)}")
        return SourceSettings()


def _monitor(name: str, **given: Any) -> MonitorConfig:
    assets, alarms = AssetChoice(**given.pop("assets", {})), AlarmRules(**given.pop("alarms", {}))
    return MonitorConfig(name, assets=assets, alarms=alarms, **given)


class _Converter:
    def __init__(self, document: Document, base: Path) -> None:
        self._document, self._base = document, base

    def converted(self, value: Any, schema: Mapping[str, Any], place: Place) -> Any:
        if isinstance(value, dict):
            known, others = schema.get("properties", {}), schema.get("additionalProperties") or {}
            return {
                key: self.converted(one, known.get(key, others), (*place, key)) for key, one in value.items()
            }
        if isinstance(value, list):
            return tuple(value)
        match schema.get("format"):
            case "path":
                return self._base / Path(value).expanduser()
            case "share":
                return tuple(map(int, value.split(" of ")))
            case "length-of-time":
                seconds = seconds_in(value) if isinstance(value, str) else float(value)
                if not math.isfinite(seconds) or (seconds == 0 and "minimum" not in schema):
                    self._document.object_to(place, f"must be {schema['title']}")
                return seconds
        return int(value) if schema.get("type") == "integer" else value


def _check_monitors(document: Document, monitors: Mapping[str, Any]) -> None:
    folders: dict[str, str] = {}
    for name, settings in monitors.items():
        if (other := folders.setdefault(name.casefold(), name)) != name:
            document.object_to(("monitors", name), f"differs from {other} only by capitals")
        part, parts = settings.get("assets", {}).get("share", (1, 1))
        if part > parts:
            document.object_to(("monitors", name, "assets", "share"), f"must be from 1 to {parts} of {parts}")


def _has_one_url(document: Document, place: Place, settings: Mapping[str, Any]) -> bool:
    if not (has_one := ("url" in settings) != ("url_env" in settings)):
        document.object_to(place, "needs either `url` or `url_env`")
    return has_one


def _check_receivers(document: Document, receivers: Mapping[str, Any], monitors: Mapping[str, Any]) -> None:
    for name, settings in receivers.items():
        _has_one_url(document, ("notify", name), settings)
        for at, monitor in enumerate(settings.get("monitors", ())):
            if monitor not in monitors:
                problem = f"names {monitor}, and the monitors are {', '.join(monitors)}"
                document.object_to(("notify", name, "monitors", at), problem)
