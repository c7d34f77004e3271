"""Messages to an MQTT broker: each change of an alarm, through the outbox, and each row as it is judged."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, Self
from urllib.parse import quote, unquote

from kiteprior.errors import ConfigError
from kiteprior.monitoring.rows import Row
from kiteprior.service.alarms import Entry
from kiteprior.service.config import MonitorConfig, MqttConfig
from kiteprior.service.outbox import DeliveryError
from kiteprior.streaming.sources.broker import Broker, paho
from kiteprior.streaming.sources.settings import SourceSettings

_PATIENCE = 5.0  # Seconds without an answer from the broker.
_LONGEST_LEVEL = 1000


class Publisher:
    """Inside a `with` block it stays connected."""

    name, group_wait, longest_retry = "mqtt", 0.0, 2.0

    def __init__(self, config: MqttConfig, monitors: Sequence[MonitorConfig]) -> None:
        self._config = config
        self._broker = Broker(config.broker, on_connect=lambda _: self._announce("online"))
        self._root = self._broker.topic.strip("/") or "kiteprior"
        if {"+", "#"} & set(self._root):
            raise ConfigError(
                "mqtt: a topic to publish under cannot hold + or #", "as in mqtt://host/kiteprior"
            )
        for monitor in monitors:
            self._refuse_loop(monitor.name, monitor.source)
        self._broker.client.will_set(f"{self._root}/status", "offline", qos=1, retain=True)
        self._last: tuple[int, paho.MQTTMessageInfo] | None = None  # The entry that was sent last.

    def __enter__(self) -> Self:
        self._broker.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._announce("offline")  # A broker sends the will only if the connection breaks.
        self._broker.__exit__()

    def require_link(self) -> None:
        if fault := self._broker.fault:
            raise DeliveryError(self._config.broker.address.hidden_in(fault.reason))

    def wants(self, entry: Entry) -> bool:
        return entry.alarm is not None

    def deliver(self, entries: Sequence[Entry]) -> None:
        """One at a time, so they keep their order. The client itself repeats one that had no answer."""
        for entry in entries:
            if not self._last or entry.id > self._last[0]:
                self._last = entry.id, self._send(entry)
            self._last[1].wait_for_publish(_PATIENCE)
            if not self._last[1].is_published():
                raise DeliveryError("the broker did not answer")

    def publish_rows(self, monitor: str, rows: Sequence[Row]) -> None:
        """They are not kept during an outage: the source has the readings, and `predict` gives them again."""
        for row in rows if self._config.residuals and self._broker.is_connected else ():
            fields = {"monitor": monitor, **row.record(details=True), "asset": row.asset}
            topic = self._topic("residuals", monitor, row.asset)
            self._broker.publish(topic, json.dumps(fields, default=str), qos=0)

    def _send(self, entry: Entry) -> paho.MQTTMessageInfo:
        assert entry.alarm
        sent = self._broker.publish(self._topic("alarms", entry.alarm.monitor), json.dumps(_message(entry)))
        if sent.rc == paho.MQTT_ERR_QUEUE_SIZE:
            raise DeliveryError("too many messages wait for the broker")
        sent.rc = (
            paho.MQTT_ERR_SUCCESS
        )  # The client keeps it for the next connection, yet calls that failure.
        return sent

    def _announce(self, status: str) -> None:
        self._broker.publish(f"{self._root}/status", status, retain=True)

    def _topic(self, *levels: str) -> str:
        return "/".join([self._root, *map(_level, filter(None, levels))])

    def _refuse_loop(self, monitor: str, source: SourceSettings) -> None:
        own = self._config.broker
        if source.kind == "mqtt" and source.endpoint(1883) == own.endpoint(1883):
            read = unquote(source.address.rest.partition("/")[2])
            if paho.topic_matches_sub(read, self._topic("alarms", monitor)):
                raise ConfigError(
                    f"the monitor {monitor} would read the service's own messages under {self._root}",
                    "give `mqtt` a topic outside that of the source",
                )


def _level(name: str) -> str:
    """A name stays one level. A broker hangs up on a topic with a sign that cannot be printed."""
    signs = name[:_LONGEST_LEVEL]
    return "".join(sign if sign.isprintable() and sign not in "/+#%" else quote(sign, "") for sign in signs)


def _message(entry: Entry) -> dict[str, Any]:
    assert entry.alarm
    fields = {"entry": entry.id, "at": entry.at, "action": entry.action, "by": entry.by, "text": entry.text}
    fields |= {"state": entry.alarm.state, **asdict(entry.alarm)}
    return {
        key: _moment(value) if key.rpartition("_")[2] in ("at", "until") else value
        for key, value in fields.items()
    }


def _moment(seconds: Any) -> str | None:
    return seconds and datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
