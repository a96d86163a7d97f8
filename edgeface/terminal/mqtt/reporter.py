"""Publishes a door's state and events to an MQTT broker, without ever blocking the door."""

import json
import logging
import socket
import ssl
import struct
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edgeface.access.events import Event, Kind
from edgeface.access.health import Health
from edgeface.access.reasons import Reason
from edgeface.errors import EdgefaceError
from edgeface.terminal.link import DoorInterface
from edgeface.terminal.mqtt.commands import CommandHandler
from edgeface.terminal.mqtt.payloads import (
    BELL_EVENT_TYPE,
    Topics,
    build_discovery_messages,
    build_event_message,
    build_state_message,
)
from edgeface.terminal.mqtt.settings import MqttSettings, load_mqtt_id

logger = logging.getLogger(__name__)

MAX_QUEUE_LENGTH = 1000
MAX_EVENT_AGE_SECONDS = 10.0
"""An older event is dropped unless it is an alarm, because an automation would treat it as current."""
KEEPALIVE_SECONDS = 10
MAX_INBOUND_PACKET_BYTES = 4096
"""The broker discards a larger message instead of sending it to the door."""


def start_reporter(
    settings: MqttSettings, door: DoorInterface, state_directory: Path, *, has_bell: bool = False
) -> "Reporter":
    topics = Topics(settings.topic_prefix, load_mqtt_id(settings, state_directory))
    return Reporter(settings, door, topics, has_bell)


def _create_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise EdgefaceError(
            f"mqtt.ca_file: {ca_file} is not a readable PEM certificate ({error.strerror})."
        ) from error
    if ca_file:
        # Strict RFC 5280 checks reject a CA without a key usage extension, which Mosquitto's manual creates.
        # The chain and the host name are still verified.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _discard_unsent_on_close(connection: Any) -> None:
    """Otherwise the kernel keeps retransmitting a dead connection's messages, which then arrive stale."""
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _create_client(settings: MqttSettings, topics: Topics) -> Client:
    client = Client(
        CallbackAPIVersion.VERSION2, f"edgeface{topics.door_id}", protocol=MQTTProtocolVersion.MQTTv5
    )
    if settings.tls:
        client.tls_set_context(_create_tls_context(settings.ca_file))
    if settings.username:
        password = settings.password.get_secret_value() if settings.password else None
        client.username_pw_set(settings.username, password)
    client.will_set(topics["availability"], "offline", qos=1, retain=True)
    client.max_queued_messages_set(2 * MAX_QUEUE_LENGTH)
    client.reconnect_delay_set(1, 15)
    client.suppress_exceptions = True  # An exception in a callback would otherwise end the network thread.
    client.enable_logger(logger)
    client.on_socket_open = lambda _client, _data, connection: _discard_unsent_on_close(connection)
    return client


class Reporter:
    """The door's thread only appends to bounded queues. A publisher thread drains them while connected."""

    def __init__(self, settings: MqttSettings, door: DoorInterface, topics: Topics, has_bell: bool) -> None:
        self.topics = topics
        self._settings = settings
        self._door = door
        self._has_bell = has_bell
        self._client = _create_client(settings, topics)
        self._commands = CommandHandler(settings, door, topics["command"])
        self._alarm_payloads: deque[str] = deque(maxlen=MAX_QUEUE_LENGTH)
        self._updates: deque[tuple[float, Event | None, Health]] = deque(maxlen=MAX_QUEUE_LENGTH)
        self._snapshots: deque[tuple[float, bytes]] = deque(maxlen=1)
        self._wake_event, self._new_connection_event = threading.Event(), threading.Event()
        self._is_connected = self._is_stopping = False
        self._fault: str | None = None
        self._retained_payloads: dict[str, str] = {}
        self._has_contact: bool | None = None

        self._client.on_connect = lambda _client, _data, _flags, reason, _properties: self._handle_connect(
            reason
        )
        # paho calls this inside its except block, and does not pass the exception.
        self._client.on_connect_fail = lambda _client, _data: self._handle_failure(str(sys.exception()))
        self._client.on_disconnect = lambda *_: self._handle_failure("the connection was closed")
        self._client.on_message = lambda _client, _data, message: self._handle_command(message)
        door.subscribe(self._enqueue_update)
        if settings.snapshots:
            door.subscribe_snapshots(self._enqueue_snapshot)
        self._publisher = threading.Thread(target=self._publish_until_stopped, name="mqtt", daemon=True)
        self._publisher.start()
        port = settings.port or (8883 if settings.tls else 1883)
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.MaximumPacketSize = MAX_INBOUND_PACKET_BYTES
        # With a clean start, the broker does not store commands while the door is disconnected.
        self._client.connect_async(
            settings.host, port, KEEPALIVE_SECONDS, clean_start=True, properties=properties
        )
        self._client.loop_start()

    def stop(self) -> None:
        """Publish `offline` if connected. Returns within one second."""
        self._is_stopping = True
        self._wake_event.set()
        self._publisher.join(1)

    def _build_event_payload(self, event: Event) -> str:
        if event.subject_id and self._settings.names:
            return build_event_message(event, self._door.get_subject_name(event.subject_id))
        return build_event_message(event)

    def _enqueue_update(self, event: Event | None, health: Health) -> None:
        if event and event.kind is Kind.ALARM:
            self._alarm_payloads.append(self._build_event_payload(event))
            event = None
        self._updates.append((time.monotonic(), event, health))
        self._wake_event.set()

    def _enqueue_snapshot(self, jpeg: bytes) -> None:
        self._snapshots.append((time.monotonic(), jpeg))
        self._wake_event.set()

    def _handle_connect(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            self._handle_failure(f"the broker answered: {reason}")
            return
        # paho would resend every unacknowledged message of the last connection. Only alarms are still valid.
        for message in reversed(self._client.drop_out_messages()):
            if (
                message.topic == self.topics["event"]
                and json.loads(message.payload)["event_type"] == Kind.ALARM
            ):
                self._alarm_payloads.appendleft(message.payload.decode())
        if self._commands.enabled_commands:
            # Without this option, a retained command that is forwarded live arrives with its flag cleared.
            self._client.subscribe(self.topics["command"], options=SubscribeOptions(retainAsPublished=True))
        if self._fault:
            self._door.record(Kind.NOTICE, Reason.CLEARED, "MQTT: connected")
        self._fault = None
        self._new_connection_event.set()
        self._is_connected = True
        self._wake_event.set()

    def _handle_failure(self, cause: str) -> None:
        self._is_connected = False
        if not (self._fault or self._is_stopping):
            self._fault = f"MQTT: no connection to {self._settings.host}: {cause}"
            logger.warning("%s", self._fault)
            self._door.record(Kind.FAULT, Reason.NETWORK_FAULT, self._fault)

    def _handle_command(self, message: MQTTMessage) -> None:
        if not self._is_stopping:
            self._commands.handle_payload(bytes(message.payload), bool(message.retain))

    def _publish_until_stopped(self) -> None:
        while not self._is_stopping:
            self._wake_event.wait()
            self._wake_event.clear()
            if self._is_connected:
                self._publish_pending()
        with suppress(RuntimeError, ValueError):  # Not connected, or paho's queue is full.
            self._client.publish(self.topics["availability"], "offline", 1, True).wait_for_publish(0.8)
        self._client.disconnect()
        self._client.loop_stop()

    def _publish_pending(self) -> None:
        is_new_connection = self._new_connection_event.is_set()
        if is_new_connection:
            # A restarted broker may have lost its retained messages.
            self._new_connection_event.clear()
            self._retained_payloads.clear()
            self._has_contact = None
            self._publish_state(self._door.get_health())
            self._publish_retained(self.topics["availability"], "online")
        while self._alarm_payloads:
            payload = self._alarm_payloads.popleft()
            if not self._publish_message(self.topics["event"], payload):
                self._alarm_payloads.appendleft(payload)
                break
        while self._updates:
            queued_at, event, health = self._updates.popleft()
            if event and time.monotonic() - queued_at < MAX_EVENT_AGE_SECONDS:
                self._publish_event(event)
            if not is_new_connection:
                self._publish_state(health)
        if is_new_connection:
            self._publish_state(self._door.get_health())
        if self._snapshots:
            queued_at, jpeg = self._snapshots.popleft()
            if time.monotonic() - queued_at < MAX_EVENT_AGE_SECONDS:
                self._client.publish(self.topics["snapshot"], jpeg)

    def _publish_state(self, health: Health) -> None:
        has_contact = health.door_open is not None
        if self._settings.discovery and has_contact != self._has_contact:
            self._has_contact = has_contact
            payloads = build_discovery_messages(
                self._settings, self.topics, has_contact=has_contact, has_bell=self._has_bell
            )
            for topic, payload in payloads.items():
                self._publish_retained(topic, payload)
        self._publish_retained(self.topics["state"], build_state_message(health))

    def _publish_event(self, event: Event) -> None:
        self._publish_message(self.topics["event"], self._build_event_payload(event))
        if event.reason == Reason.BELL:
            self._publish_message(self.topics["bell"], build_event_message(event, event_type=BELL_EVENT_TYPE))

    def _publish_retained(self, topic: str, payload: str) -> None:
        if self._retained_payloads.get(topic) != payload and self._publish_message(
            topic, payload, retain=True
        ):
            self._retained_payloads[topic] = payload

    def _publish_message(self, topic: str, payload: str, *, retain: bool = False) -> bool:
        """Return False if paho's queue is full."""
        return self._client.publish(topic, payload, 1, retain).rc != MQTTErrorCode.MQTT_ERR_QUEUE_SIZE
