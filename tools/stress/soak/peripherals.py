"""An OSDP reader on a pty, and an MQTT broker on loopback. `config` is the door's section for each."""

import os
import secrets
import socket
import subprocess
import tty
from contextlib import suppress
from pathlib import Path

import osdp
from osdp import events
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgeface.access.credentials import parse_card_number
from edgeface.devices.osdp.panel_link import CAPABILITIES
from edgeface.devices.wiegand import Card, encode_frame


class OsdpReader(osdp.Channel):  # type: ignore[misc]
    def __init__(self) -> None:
        self._descriptor, self._door_descriptor = os.openpty()
        tty.setraw(self._door_descriptor)
        os.set_blocking(self._descriptor, False)
        key, port = secrets.token_bytes(16), os.ttyname(self._door_descriptor)
        self.config = f'[osdp]\nrole = "controller"\nport = "{port}"\nkey = "{key.hex()}"\n'
        info = osdp.PDInfo(0, self, key, flags=[osdp.LibFlag.EnforceSecure])
        self._device = osdp.PeripheralDevice(info, osdp.PDCapabilities(CAPABILITIES), osdp.LogLevel.Emergency)
        self._device.start()

    def send_card(self, card: str) -> None:
        bits = encode_frame(Card(parse_card_number(card)), 26)
        self._device.submit_event(events.CardRead(data=int(bits.ljust(32, "0"), 2).to_bytes(4), bits=26))

    def read(self, max_bytes: int) -> bytes:
        with suppress(BlockingIOError):
            return os.read(self._descriptor, max_bytes)
        return b""

    def write(self, packet: bytes) -> int:
        with suppress(BlockingIOError):
            os.write(self._descriptor, packet)
        return len(packet)

    def flush(self) -> None:
        self.read(2**16)

    def close(self) -> None:
        self._device.teardown()
        os.close(self._descriptor)
        os.close(self._door_descriptor)


class MqttBroker:
    """Mosquitto, with a subscriber that counts the door's events."""

    def __init__(self, directory: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.config = f'[mqtt]\nhost = "127.0.0.1"\nport = {port}\ntls = false\nsnapshots = true\n'
        self.event_count = 0
        config_path = directory / "mosquitto.conf"
        config_path.write_text(f"user root\nallow_anonymous true\nlistener {port} 127.0.0.1\n")
        self._process = subprocess.Popen(["mosquitto", "-c", config_path], stderr=subprocess.DEVNULL)
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_connect = lambda *_: self._subscribe_to_events()
        self._client.on_message = lambda *_: self._count_event()
        self._client.connect_async("127.0.0.1", port)
        self._client.loop_start()

    def close(self) -> None:
        self._client.disconnect()
        self._process.kill()
        self._process.wait()

    def _subscribe_to_events(self) -> None:
        self._client.subscribe("edgeface/+/event")

    def _count_event(self) -> None:
        self.event_count += 1
