"""The link to an access panel, with the terminal as an OSDP reader (a peripheral device)."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from math import inf
from pathlib import Path
from queue import Empty, SimpleQueue

import osdp
from osdp import commands, events

from edgeface.devices.osdp.link import SERVICE_INTERVAL_SECONDS, Link, SerialChannel
from edgeface.devices.osdp.settings import OsdpSettings
from edgeface.storage.files import write_private

DELIVERY_TIMEOUT_SECONDS = 5.0
"""A card that the panel has not polled by then is withdrawn, because its holder may have left."""
VERDICT_TIMEOUT_SECONDS = 10.0
OFFLINE_REPORT_SECONDS = 5.0

_TICK_SECONDS = 0.1  # The unit of every duration in an OSDP command.
_OUTPUT_BY_COLOR = {
    osdp.LEDColor.Red: "red_led",
    osdp.LEDColor.Green: "green_led",
    osdp.LEDColor.Amber: "amber_led",
}
CAPABILITIES = [
    (osdp.Capability.CardDataFormat, 1, 0),
    (osdp.Capability.LEDControl, 4, 1),
    (osdp.Capability.AudibleControl, 2, 1),
]


class PanelResult(Enum):
    """OSDP carries no decision, so the first two are inferred from the panel's LED command."""

    GRANTED = auto()
    DENIED = auto()
    UNDELIVERED = auto()


@dataclass(frozen=True)
class _Blink:
    """Alternates between two outputs, either of which may be None, until `ends_at`."""

    on_output: str | None = None
    off_output: str | None = None
    on_ticks: int = 1
    off_ticks: int = 0
    started_at: float = 0.0
    ends_at: float = -inf

    def get_output(self, now: float) -> str | None:
        tick = max(0, int((now - self.started_at) / _TICK_SECONDS)) % max(1, self.on_ticks + self.off_ticks)
        return self.on_output if tick < self.on_ticks else self.off_output


@dataclass
class _Delivery:
    card_read: events.CardRead
    on_result: Callable[[PanelResult], None]
    queued_at: float
    delivered_at: float | None = None


class PanelLink(Link):
    """No public method blocks."""

    def __init__(
        self, settings: OsdpSettings, state_directory: Path, on_fault: Callable[[str | None], None]
    ) -> None:
        super().__init__(settings, state_directory, on_fault)
        self.is_tampered = False
        """Reported to the panel."""
        self._outbox: SimpleQueue[_Delivery] = SimpleQueue()
        self._delivery: _Delivery | None = None
        self._permanent_led = self._temporary_led = self._buzzer = _Blink()

    def send_frame(self, bits: str, on_result: Callable[[PanelResult], None]) -> None:
        """Queue a Wiegand frame of 0s and 1s. `on_result` is called at most once, from another thread."""
        byte_count = (len(bits) + 7) // 8
        data = int(bits.ljust(8 * byte_count, "0"), 2).to_bytes(byte_count)
        self._outbox.put(_Delivery(events.CardRead(data=data, bits=len(bits)), on_result, time.monotonic()))

    def get_levels(self, now: float) -> dict[str, bool]:
        """Return the outputs that the panel has switched on at the monotonic time `now`."""
        led = self._temporary_led if now < self._temporary_led.ends_at else self._permanent_led
        names = (blink.get_output(now) for blink in (led, self._buzzer) if now < blink.ends_at)
        return {name: True for name in names if name and self.is_online}

    def _get_key(self) -> bytes | None:
        return self._read_stored_key() if self._settings.install_key else self._settings.get_key_bytes()

    def _run_session(self, channel: SerialChannel) -> None:
        key = self._get_key()
        is_installing = key is None and self._settings.install_key
        flags = [osdp.LibFlag.EnforceSecure] if key else [osdp.LibFlag.InstallMode] if is_installing else []
        device = osdp.PeripheralDevice(
            self._build_info(channel, key, flags),
            osdp.PDCapabilities(CAPABILITIES),
            osdp.LogLevel.Emergency,
            self._handle_command,
            self._handle_completion,
        )
        device.start()
        try:
            if is_installing:
                self._wait_for_key(device, channel)
            self._serve_panel(device, channel, is_installing)
        finally:
            self.is_online = False
            device.teardown()
            self._finish_delivery(PanelResult.UNDELIVERED)

    def _wait_for_key(self, device: osdp.PeripheralDevice, channel: SerialChannel) -> None:
        """Anyone can join a session under the default key, so no card is sent in one."""
        self._set_fault(f"Waiting for the panel on {self._settings.port} to install a key")
        while self._is_session_alive(channel) and self._get_key() is None:
            device.get_command(SERVICE_INTERVAL_SECONDS)

    def _serve_panel(
        self, device: osdp.PeripheralDevice, channel: SerialChannel, is_installing: bool
    ) -> None:
        is_connected = device.is_sc_active if self._settings.secure_channel else device.is_online
        connected_at, reported_tamper = time.monotonic(), False
        while self._is_session_alive(channel):
            device.get_command(SERVICE_INTERVAL_SECONDS)  # The library queues every command without a limit.
            now = time.monotonic()
            if is_connected():
                connected_at = now
                self._set_fault(None)
                if reported_tamper != self.is_tampered:
                    reported_tamper = self.is_tampered
                    device.submit_event(
                        events.Status(type=osdp.StatusReportType.Local, report=self._build_status())
                    )
            elif now - connected_at > OFFLINE_REPORT_SECONDS:
                self._set_fault(self._describe_outage("panel", channel, connected_at))
                if is_installing:
                    return  # Restart with EnforceSecure. Earlier, that would have broken the panel's session.
            else:
                self.is_online = False
            with device.lock:  # The library's thread holds it during each callback.
                self._advance_delivery(device, now)

    def _advance_delivery(self, device: osdp.PeripheralDevice, now: float) -> None:
        delivery = self._delivery
        if delivery and delivery.delivered_at is None:
            if now - delivery.queued_at > DELIVERY_TIMEOUT_SECONDS or not self.is_online:
                device.flush_events()
                self._finish_delivery(PanelResult.UNDELIVERED)
            return
        if delivery and delivery.delivered_at and now - delivery.delivered_at > VERDICT_TIMEOUT_SECONDS:
            self._delivery = None
        try:
            delivery = self._outbox.get_nowait()
        except Empty:
            return
        self._delivery = delivery
        is_deliverable = self.is_online and now - delivery.queued_at <= DELIVERY_TIMEOUT_SECONDS
        if not (is_deliverable and device.submit_event(delivery.card_read)):
            self._finish_delivery(PanelResult.UNDELIVERED)

    def _finish_delivery(self, result: PanelResult) -> None:
        delivery = self._delivery
        if delivery and (delivery.delivered_at is None) == (result is PanelResult.UNDELIVERED):
            self._delivery = None
            delivery.on_result(result)

    def _handle_completion(self, event: osdp.Event, status: osdp.CompletionStatus) -> None:
        if self._delivery and isinstance(event, events.CardRead):
            if status is osdp.CompletionStatus.Ok:
                self._delivery.delivered_at = time.monotonic()
            else:
                self._finish_delivery(PanelResult.UNDELIVERED)

    def _handle_command(self, command: osdp.Command) -> osdp.Command | None:
        now = time.monotonic()
        match command:
            case commands.LED(led_number=0):
                self._apply_led_command(command, now)
            case commands.Buzzer(control_code=osdp.BuzzerControlCode.DefaultTone):
                on_ticks, off_ticks = command.on_count, command.off_count
                seconds = (
                    (on_ticks + off_ticks) * _TICK_SECONDS * command.rep_count if command.rep_count else inf
                )
                self._buzzer = _Blink("buzzer", None, on_ticks, off_ticks, now, now + seconds)
            case commands.Buzzer():
                self._buzzer = _Blink()
            case commands.Status(type=osdp.StatusReportType.Local):
                return commands.Status(type=command.type, report=self._build_status())
            case commands.Keyset() if self._settings.install_key:
                self._store_key(command.data)
            case _:
                # This includes a new address, baud rate or key, which the settings file would undo.
                raise osdp.NakError
        return None

    def _store_key(self, key: bytes) -> None:
        try:
            write_private(self._key_path, key)
        except OSError:
            raise osdp.NakError from None

    def _build_status(self) -> bytes:
        return bytes([self.is_tampered, False])  # The second byte is a power failure.

    def _apply_led_command(self, command: commands.LED, now: float) -> None:
        temporary, permanent = command.temporary, command.permanent
        if permanent:
            self._permanent_led = _build_led_blink(permanent, now, inf)
        if temporary and temporary.control_code is osdp.TemporaryLEDControlCode.Set:
            self._temporary_led = _build_led_blink(temporary, now, temporary.timer_count * _TICK_SECONDS)
        elif temporary:
            self._temporary_led, temporary = _Blink(), None

        # Many panels idle on steady red, so only a temporary red is a denial.
        shown = temporary or permanent
        if temporary and osdp.LEDColor.Red in (
            temporary.on_color,
            temporary.off_count and temporary.off_color,
        ):
            self._finish_delivery(PanelResult.DENIED)
        elif shown and shown.on_color is osdp.LEDColor.Green:
            self._finish_delivery(PanelResult.GRANTED)


def _build_led_blink(
    parameters: commands.TemporaryLEDParams | commands.PermanentLEDParams, now: float, seconds: float
) -> _Blink:
    on_output, off_output = map(_OUTPUT_BY_COLOR.get, (parameters.on_color, parameters.off_color))
    return _Blink(on_output, off_output, parameters.on_count, parameters.off_count, now, now + seconds)
