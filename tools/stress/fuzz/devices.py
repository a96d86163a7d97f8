"""Targets for a door's readers, MQTT commands, settings and state files."""

import binascii
import io
import time
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest.mock import call

import numpy as np
import osdp
from osdp import events as osdp_events
from pydantic import SecretStr

from edgeface.access.lockout import Lockouts
from edgeface.devices import wiegand
from edgeface.devices.osdp.panel_link import CAPABILITIES, PanelLink
from edgeface.devices.osdp.reader_link import ReaderLink
from edgeface.devices.osdp.settings import OsdpSettings
from edgeface.errors import EdgefaceError
from edgeface.terminal import config
from edgeface.terminal.clock import DoorClock, read_boot_id
from edgeface.terminal.mqtt.commands import CommandHandler
from edgeface.terminal.mqtt.settings import MqttSettings
from edgeface.terminal.storage import overrides, pairing
from edgeface.terminal.storage.state import DoorState
from edgeface.vision.liveness.background import BackgroundModel
from edgeface.vision.liveness.thumbnail import SHORT_SIDE, Thumbnail
from tools.stress.fuzz.target import FuzzTarget, create_mock_door, create_temporary_directory

_FRAME = np.random.default_rng(1).integers(0, 256, (96, 128, 3), np.uint8)
_OSDP_SETTINGS = OsdpSettings(role="reader", port="unused", secure_channel=False)
_SETTINGS_SEED = b"""listen = "127.0.0.1:8443"
[camera]
rotation = 90
[door]
unlock_seconds = 4.5
[pins]
bell = 16
wiegand_card_bits = [26, 34]
[screen]
[voice]
[prompts]
turn = "Turn"
[osdp]
role = "reader"
port = "unused"
key = "000102030405060708090a0b0c0d0e0f"
[mqtt]
host = "localhost"
"""


@cache
def _get_state() -> DoorState:
    return DoorState(create_temporary_directory())


def fuzz_wiegand(data: bytes) -> None:
    """Each byte is one pulse: bit 0 is its value, and the other bits are the gap before it."""
    for frame_format in (wiegand.WiegandFormat(), wiegand.WiegandFormat(byte_order="little", pin_length=26)):
        reader, timestamp = wiegand.WiegandReader(frame_format), 0.0
        for byte in data:
            timestamp += (byte >> 1) / 4000
            reader.add_pulse(byte & 1, timestamp)
        for reading in reader.drain_readings(0) + reader.drain_readings(1):
            if not isinstance(reading, wiegand.InvalidFrame):
                assert wiegand.decode_frame(wiegand.encode_frame(reading)) == reading
    bits = "".join(str(byte & 1) for byte in data)
    if isinstance(card := wiegand.decode_frame(bits), wiegand.Card):
        assert wiegand.encode_frame(card, len(bits)) == bits


def create_wiegand_seeds() -> list[bytes]:
    return [
        bytes(map(int, wiegand.encode_frame(wiegand.Card(8106606), length)))
        for length in wiegand.CARD_LENGTHS
    ]


class _MemoryChannel(osdp.Channel):  # type: ignore[misc]
    def __init__(self) -> None:
        self.received, self.sent = b"", b""

    def read(self, max_bytes: int) -> bytes:
        data, self.received = self.received[:max_bytes], self.received[max_bytes:]
        return data

    def write(self, packet: bytes) -> int:
        self.sent += packet
        return len(packet)

    def flush(self) -> None:
        pass


def _build_osdp_packet(command: bytes) -> bytes:
    """Frame `command` for address 0, with sequence number 0 and a CRC."""
    packet = b"\x53\x00" + (len(command) + 7).to_bytes(2, "little") + b"\x04" + command
    return b"\xff" + packet + binascii.crc_hqx(packet, 0x1D0F).to_bytes(2, "little")


def fuzz_osdp_command(data: bytes) -> None:
    """Pass the input through libosdp to the reader role, behind a correct CRC and then as raw bytes."""
    link, channel = PanelLink(_OSDP_SETTINGS, _get_state().directory, lambda _: None), _MemoryChannel()
    link.is_online, received_commands = True, []
    device = osdp.PeripheralDevice(
        link._build_info(channel, None, []), osdp.PDCapabilities(CAPABILITIES), osdp.LogLevel.Emergency
    )
    try:
        for channel.received in (_build_osdp_packet(data[:1000]), data):
            for _ in range(3):
                device.ctx.refresh()
        while not device.command_queue.empty():
            received_commands.append(device.command_queue.get())
    finally:
        device._ctx = None  # `teardown` needs the library's thread, which is too slow to fuzz.
    for command in received_commands:  # Outside libosdp's callback, which would hide an exception.
        with suppress(osdp.NakError):
            link._handle_command(command)
    assert link.get_levels(time.monotonic()).keys() <= {"red_led", "green_led", "amber_led", "buzzer"}


def fuzz_osdp_event(data: bytes) -> None:
    """The input is a reader's key codes, and also a bit count followed by a card's data."""
    link = ReaderLink(_OSDP_SETTINGS, Path(), lambda _: None, wiegand.WiegandFormat(), print, print)
    with suppress(ValueError):  # libosdp's own limits on the lengths.
        reader_events = [
            osdp_events.KeyPress(data=data),
            osdp_events.CardRead(data=data[1:], bits=sum(data[:1])),
        ]
        readings = [reading for event in reader_events for reading in link._decode_event(event)]
        assert len(readings) <= len(data) + 1


def fuzz_mqtt_command(data: bytes) -> None:
    """Only the exact payload of an enabled command, not retained, may act."""
    settings = MqttSettings(
        host="localhost", username="door", password=SecretStr("secret"), remote_unlock=True
    )
    door = create_mock_door()
    handler = CommandHandler(settings, door, "command")
    for is_retained in (True, False, False):
        handler.handle_payload(data, is_retained)
    assert door.unlock.call_args_list == [call("MQTT")] * (data == b"UNLOCK")
    assert not door.set_lockdown.called


def fuzz_settings(data: bytes) -> None:
    """An accepted settings file must be exportable."""
    path = _get_state().directory / "door.toml"
    path.write_bytes(data)
    with suppress(EdgefaceError):
        config.export_settings(config.load_config(path, state=path.parent))


def fuzz_state_file(data: bytes) -> None:
    """Load the input as each of a door's JSON state files. None may raise."""
    state = _get_state()
    for path in (
        state.lockouts_path,
        state.used_entries_path,
        state.clock_path,
        state.pairing_path,
        state.pending_code_path,
    ):
        path.write_bytes(data.replace(b"BOOT", read_boot_id().encode()))
    lockouts = Lockouts()
    lockouts.restore_counts(overrides.load_lockout_counts(state), 0)
    assert not lockouts.list_paused_methods(90)
    overrides.UsedEntries(state).list_keys([])
    DoorClock(state.clock_path).get_wall_time()
    pairing.load_pairing(state)
    pairing.is_valid_secret(state, "secret")


def _encode_background(*shapes: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    np.savez(file, *(np.random.default_rng(0).integers(0, 256, shape, np.uint8) for shape in shapes))
    return file.getvalue()


def fuzz_background(data: bytes) -> None:
    """Load the input as a stored background, and as the one array in a valid archive. Neither may raise."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("arr_0.npy", data)
    for saved in (data, file.getvalue()):
        model = BackgroundModel(saved)
        for captured_at in (0.0, 5.0):
            model.update(_FRAME, captured_at, has_face=False)
        if model.is_known:
            model.compare_scenes(Thumbnail.from_image(_FRAME))
        model.poll_serialized()


def create_background_seeds() -> list[bytes]:
    archive = _encode_background((SHORT_SIDE, 64, 3), (64, SHORT_SIDE, 3))
    return [archive, zipfile.ZipFile(io.BytesIO(archive)).read("arr_0.npy")]


TARGETS = {
    "background": FuzzTarget(fuzz_background, create_background_seeds),
    "wiegand": FuzzTarget(fuzz_wiegand, create_wiegand_seeds),
    "mqtt-command": FuzzTarget(fuzz_mqtt_command, lambda: [b"UNLOCK", b"END_LOCKDOWN"]),
    "osdp-command": FuzzTarget(
        fuzz_osdp_command,
        lambda: [
            bytes.fromhex(text)
            for text in ("69 0000 02050502000a00 0101000101", "6a 0002010103", "64", "6000")
        ],
    ),
    "osdp-event": FuzzTarget(fuzz_osdp_event, lambda: [b"1234\r", bytes.fromhex("1a 80803200")]),
    "settings": FuzzTarget(fuzz_settings, lambda: [_SETTINGS_SEED]),
    "state-file": FuzzTarget(
        fuzz_state_file,
        lambda: [
            b'{"pin": 5, "a": 2}',
            b'["a 1.0"]',
            b'{"1 BOOT": 1.8e9, "verified BOOT": 0}',
            b'{"secret_hash": "00", "boot": "BOOT", "made_at": 0, "seconds": 1e12}',
            b'{"site_id": "s", "door_id": "d", "certificate": "c", "serial": 1}',
        ],
    ),
}
