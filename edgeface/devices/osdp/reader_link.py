"""The link to an OSDP reader, with the terminal as the control panel."""

import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import osdp
from osdp import commands, events

from edgeface.devices.osdp.link import SERVICE_INTERVAL_SECONDS, Link, SerialChannel
from edgeface.devices.osdp.settings import OsdpSettings
from edgeface.devices.wiegand import InvalidFrame, Key, Reading, WiegandFormat
from edgeface.storage.files import write_private

CONNECT_TIMEOUT_SECONDS = 5.0
"""libosdp waits minutes before it retries an offline reader, so the session is restarted instead."""

_BACKLOG_SECONDS = 0.5
_KEY_BY_CODE = {0x7F: "*", 0x0D: "#"} | {ord(key): key for key in "0123456789*#"}


class ReaderLink(Link):
    """Calls `on_reading` and `on_tamper` from its own thread. No public method blocks."""

    def __init__(
        self,
        settings: OsdpSettings,
        state_directory: Path,
        on_fault: Callable[[str | None], None],
        wiegand_format: WiegandFormat,
        on_reading: Callable[[Reading], None],
        on_tamper: Callable[[bool], None],
    ) -> None:
        super().__init__(settings, state_directory, on_fault)
        self._wiegand_format = wiegand_format
        self._on_reading = on_reading
        self._on_tamper = on_tamper
        self._is_tampered = False
        self._color = osdp.LEDColor.Black
        self._cues: deque[osdp.Command] = deque(maxlen=4)

    def show_state(self, is_locked: bool, is_in_lockdown: bool) -> None:
        locked_color = osdp.LEDColor.Red if is_in_lockdown else osdp.LEDColor.Black
        self._color = locked_color if is_locked else osdp.LEDColor.Green

    def play_accepted_cue(self) -> None:
        self._cues.append(commands.Buzzer(on_count=4, off_count=1, rep_count=1))

    def play_denied_cue(self) -> None:
        flash = commands.TemporaryLEDParams(on_color=osdp.LEDColor.Red, on_count=12, timer_count=12)
        self._cues.extend(
            [commands.LED(temporary=flash), commands.Buzzer(on_count=1, off_count=1, rep_count=3)]
        )

    def _run_session(self, channel: SerialChannel) -> None:
        key = self._settings.get_key_bytes()
        control_panel = self._start_control_panel(channel, [osdp.LibFlag.EnforceSecure] if key else [])
        try:
            self._serve_reader(control_panel, channel)
        finally:
            control_panel.teardown()
        if self._is_install_pending() and self._is_session_alive(channel):
            # Without EnforceSecure, libosdp falls back to the default key and installs ours. Anyone can
            # join such a session, so its events are never read.
            control_panel = self._start_control_panel(channel, [])
            self._stopping.wait(CONNECT_TIMEOUT_SECONDS)
            control_panel.teardown()

    def _start_control_panel(self, channel: SerialChannel, flags: list[osdp.LibFlag]) -> osdp.ControlPanel:
        info = self._build_info(channel, self._settings.get_key_bytes(), flags)
        control_panel = osdp.ControlPanel([info], osdp.LogLevel.Emergency)
        control_panel.start()
        return control_panel

    def _is_install_pending(self) -> bool:
        return self._settings.install_key and self._read_stored_key() != self._settings.get_key_bytes()

    def _serve_reader(self, control_panel: osdp.ControlPanel, channel: SerialChannel) -> None:
        address, shown_color = self._settings.address, None
        is_connected = (
            control_panel.is_sc_active if self._settings.secure_channel else control_panel.is_online
        )
        connected_at = backlog_at = time.monotonic()
        while self._is_session_alive(channel):
            event = control_panel.get_event(address, SERVICE_INTERVAL_SECONDS)
            now = time.monotonic()
            if isinstance(event, events.Status):
                self._handle_status(event)
            if not is_connected(address):
                self.is_online, backlog_at = False, now
                if now - connected_at > CONNECT_TIMEOUT_SECONDS or shown_color is not None:
                    self._set_fault(self._describe_outage("reader", channel, connected_at))
                    return
                continue
            connected_at = now
            # A reader queues what it reads while the line is down. Whoever presented that may have left.
            if now - max(backlog_at, channel.resumed_at) < _BACKLOG_SECONDS:
                backlog_at = now if event else backlog_at
                self._cues.clear()
                continue
            if not self.is_online:
                self._confirm_connection()
            for reading in self._decode_event(event):
                self._on_reading(reading)
            if shown_color != (color := self._color):
                steady = commands.PermanentLEDParams(on_color=color, on_count=1)
                control_panel.submit_command(address, commands.LED(permanent=steady))
                shown_color = color
            while self._cues:
                control_panel.submit_command(address, self._cues.popleft())

    def _confirm_connection(self) -> None:
        key = self._settings.get_key_bytes()
        if key and self._is_install_pending():
            write_private(self._key_path, key)
        self._set_fault(None)

    def _handle_status(self, status: events.Status) -> None:
        if status.type is osdp.StatusReportType.Local and any(status.report[:1]) != self._is_tampered:
            self._is_tampered = not self._is_tampered
            self._on_tamper(self._is_tampered)

    def _decode_event(self, event: osdp.Event | None) -> list[Reading]:
        match event:
            case events.CardRead(data=data, bits=int(bit_count)):
                bits = "".join(f"{byte:08b}" for byte in data)[:bit_count]
                return self._wiegand_format.decode_readings(bits)
            case events.KeyPress(data=data):
                return [
                    Key(_KEY_BY_CODE[code]) if code in _KEY_BY_CODE else InvalidFrame("an invalid key code")
                    for code in data
                ]
        return []
