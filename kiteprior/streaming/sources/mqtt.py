"""A broker as a feed. A message is acknowledged only after its rows are in the watcher's state."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from kiteprior.data.limits import MAX_LINE_LENGTH
from kiteprior.data.notes import quoted
from kiteprior.data.tables.message import Message
from kiteprior.errors import ConfigError
from kiteprior.streaming.sources.bookmark import Bookmark
from kiteprior.streaming.sources.broker import Broker, new_client_id, paho
from kiteprior.streaming.sources.feed import MOST_LINES, PAUSE, Batch, Fault, Feed
from kiteprior.streaming.sources.messages import Decoder, Unusable

LARGEST_MESSAGE = MAX_LINE_LENGTH  # Bytes.
_KEPT_SESSION, _PASSING_SESSION = 7 * 86_400, 600  # Seconds for which the broker collects for us.
_MOST_WAITING = 128 << 20  # Bytes. Beyond them the connection is not read, so the broker has to wait.
_OVERHEAD = 400  # Bytes, of each message.
_GATHERING = 0.02
_ROWS_TO_HEAR_ALL = 10


@dataclass(frozen=True, slots=True)
class _Delivery:
    topic: str
    payload: bytes
    size: int
    arrived: float | None  # None if it had been waiting at the broker.
    mid: int
    qos: int
    connection: int


class MqttFeed(Feed):
    def _prepare(self) -> None:
        self._topic = Broker(self._settings).topic
        levels = self._topic.split("/")
        if not self._topic or "#" in levels[:-1] or any({*"#+"} & {*one} for one in levels if len(one) > 1):
            raise ConfigError(
                f"{self.label} names no topic that can be subscribed to",
                "write it as in mqtt://host/plant/rows; + stands for a level, and a last # for the rest",
            )
        self._decoder = Decoder(self._spec, self._topic, on_arrival=self._settings.clock == "arrival")
        self._inbox: deque[_Delivery] = deque()
        self._bytes_in = self._bytes_out = 0  # Each has one writer.
        self._is_subscribed = self._had_session = self._lost_session = self._told_of_unheard = False
        self._refusal: Fault | None = None
        self._connection = ExitStack()

    def _batches(self) -> Iterator[Batch]:
        self._broker = broker = self._new_broker()
        broker.client.on_message, broker.client.on_subscribe = self._received, self._subscribed
        self._connection.enter_context(broker)
        while not self._stopped.is_set():
            fault = broker.fault or self._refusal
            if not fault and self._is_subscribed:
                yield from self._link(None)
            if self._lost_session:
                self._lost_session = False
                self._warn(
                    f"{self.label}: the broker kept no messages for us, so any sent meanwhile are lost"
                )
            taken, said = self._gathered()
            if fault and not taken:  # Only now, as the rows that came before it would end the outage.
                yield from self._link(fault.reason, lasting=fault.lasting)
            self._tell_of_unheard()
            yield said
            self._acknowledge(taken)

    def _release(self) -> None:
        self._connection.close()

    def _new_broker(self) -> Broker:
        settings, bookmark = self._settings, Bookmark(self._state, self.label)
        saved = bookmark.load(str, without_state=True)
        self._had_session, client_id = bool(saved), saved or new_client_id()
        bookmark.save(client_id)
        # In 3.1.1 a session never ends, so one that nobody could come back to would fill the broker.
        passing = _PASSING_SESSION if str(settings.mqtt_version) == "5" else 0
        seconds = _KEPT_SESSION if self._state or settings.client_id else passing
        return Broker(settings, client_id=client_id, session_seconds=seconds, on_connect=self._connected)

    def _gathered(self) -> tuple[list[_Delivery], list[Message]]:
        for _ in range(round(PAUSE / _GATHERING)):
            if self._inbox or self._stopped.wait(_GATHERING):
                break
        taken, said = list[_Delivery](), list[Message]()
        while self._inbox and max(len(taken), len(said)) < MOST_LINES:
            taken.append(message := self._inbox.popleft())
            self._bytes_out += len(message.payload) + _OVERHEAD
            said += self._decoded(message)
        return taken, said

    def _decoded(self, message: _Delivery) -> list[Message]:
        self.counts["received"] += 1
        try:
            if message.size > LARGEST_MESSAGE:
                raise Unusable(
                    f"it has {message.size:,} bytes, and the limit is {LARGEST_MESSAGE:,}", "oversized"
                )
            if not paho.topic_matches_sub(self._topic, message.topic):
                raise Unusable("an earlier session subscribed to that", "ignored")
            return self._decoder.messages(message.topic, message.payload, message.arrived)
        except Unusable as error:
            self._reject(error.kind, f"a message on {quoted([message.topic])}: {error}")
            return []

    def _tell_of_unheard(self) -> None:
        if self._decoder.row_count >= _ROWS_TO_HEAR_ALL and not self._told_of_unheard:
            self._told_of_unheard = True
            if unheard := quoted(self._decoder.unheard):
                self._warn(f"{self.label}: so far, no message has had {unheard}")

    def _acknowledge(self, taken: list[_Delivery]) -> None:
        """On another connection its number may be another message's."""
        for message in taken:
            if message.connection == self._broker.connections and self._broker.is_connected:
                self._broker.client.ack(message.mid, message.qos)

    # The rest is called in the connection's thread.

    def _connected(self, resumed: bool) -> None:
        self._lost_session, self._had_session = self._had_session and not resumed, True
        self._is_subscribed, self._refusal = False, None
        self._broker.client.subscribe(self._topic, qos=1)

    def _subscribed(self, _client: Any, _data: Any, _mid: int, reasons: Any, _properties: Any) -> None:
        if reasons[0].is_failure:
            self._refusal = Fault(f"the broker refused the subscription: {reasons[0]}", lasting=True)
        self._is_subscribed = True

    def _received(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        size = len(message.payload)
        payload = bytes(message.payload) if size <= LARGEST_MESSAGE else b""
        # A broker sends what it has collected before it answers the subscription.
        arrived = time.time() if self._is_subscribed and not message.retain else None
        connection = self._broker.connections
        self._inbox.append(
            _Delivery(message.topic, payload, size, arrived, message.mid, message.qos, connection)
        )
        self._bytes_in += len(payload) + _OVERHEAD
        while self._bytes_in - self._bytes_out > _MOST_WAITING and not self._stopped.wait(_GATHERING):
            pass
