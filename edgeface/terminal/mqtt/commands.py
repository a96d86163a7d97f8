"""Executes the commands that arrive on a door's MQTT command topic."""

import math
import time

from edgeface.access.events import Kind
from edgeface.access.health import LockdownSource
from edgeface.access.reasons import Reason
from edgeface.terminal.link import DoorInterface
from edgeface.terminal.mqtt.payloads import Command
from edgeface.terminal.mqtt.settings import MqttSettings

_MIN_INTERVAL_SECONDS = 1.0


class CommandHandler:
    def __init__(self, settings: MqttSettings, door: DoorInterface, topic: str) -> None:
        self.enabled_commands = {
            *([Command.UNLOCK] if settings.remote_unlock else []),
            *([Command.LOCKDOWN, Command.END_LOCKDOWN] if settings.remote_lockdown else []),
        }
        self._door, self._topic = door, topic
        self._accepted_at: dict[tuple[str, bool], float] = {}

    def handle_payload(self, payload: bytes, is_retained: bool) -> None:
        command, now = payload.decode(errors="replace"), time.monotonic()
        if command not in self.enabled_commands:
            return
        is_too_soon = now - self._accepted_at.get((command, is_retained), -math.inf) < _MIN_INTERVAL_SECONDS
        if is_too_soon and (is_retained or command != Command.LOCKDOWN):  # A restriction is never dropped.
            return
        self._accepted_at[command, is_retained] = now
        if is_retained:
            self._door.record(Kind.NOTICE, Reason.RETAINED_IGNORED, self._topic)
        elif command == Command.UNLOCK:
            self._door.unlock("MQTT")
        else:
            self._door.set_lockdown(LockdownSource.MQTT, command == Command.LOCKDOWN)
