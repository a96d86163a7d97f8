"""The serial channel and the reconnecting thread that both OSDP roles share."""

import errno
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from math import inf
from pathlib import Path

import osdp
import serial

from edgeface.devices.osdp.settings import OsdpSettings

KEY_FILE_NAME = "osdp.key"
SERVICE_INTERVAL_SECONDS = 0.02
_SILENCE_SECONDS = 2.0
_REOPEN_DELAY_SECONDS = 1.0
_WRITE_TIMEOUT_SECONDS = 0.2


def _describe_error(error: Exception) -> str:
    """pyserial's own messages repeat the port and the errno."""
    code = error.errno if isinstance(error, OSError) else None
    if code == errno.EWOULDBLOCK:
        return "another process has locked it"
    return os.strerror(code) if code else str(error)


class SerialChannel(osdp.Channel):  # type: ignore[misc]
    """Records errors in `error`, because an exception must not cross libosdp's C code."""

    def __init__(self, settings: OsdpSettings) -> None:
        self.error: Exception | None = None
        self.received_at = -inf
        self.resumed_at = -inf
        """When bytes last arrived after a silence."""
        self._port = serial.Serial(
            settings.port, settings.baud_rate, timeout=0, write_timeout=_WRITE_TIMEOUT_SECONDS, exclusive=True
        )

    def read(self, max_bytes: int) -> bytes:
        try:
            data = bytes(self._port.read(max_bytes))
        except OSError as error:
            self.error = error
            return b""
        if data:
            now = time.monotonic()
            if now - self.received_at > _SILENCE_SECONDS:
                self.resumed_at = now
            self.received_at = now
        return data

    def write(self, packet: bytes) -> int:
        try:
            self._port.write(packet)
        except OSError as error:
            self.error = error
        return len(packet)

    def flush(self) -> None:
        with suppress(OSError):
            self._port.read(self._port.in_waiting)

    def close(self) -> None:
        self._port.close()


class Link(ABC):
    """Runs sessions on a daemon thread, reopening the port after any error.

    `on_fault` is called from that thread with the cause when the link is down, and with None when it is up.
    """

    def __init__(
        self, settings: OsdpSettings, state_directory: Path, on_fault: Callable[[str | None], None]
    ) -> None:
        self.is_online = False
        self._settings = settings
        self._key_path = state_directory / KEY_FILE_NAME
        self._on_fault = on_fault
        self._fault: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_sessions, name="osdp", daemon=True)
        # The library would print a line for each retry. `on_fault` reports the state instead.
        osdp.set_log_handler(lambda *_: None)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(2)

    @abstractmethod
    def _run_session(self, channel: SerialChannel) -> None:
        """Serve the bus while `_is_session_alive`. Returning starts a new session."""

    def _run_sessions(self) -> None:
        while not self._stopping.is_set():
            try:
                with closing(SerialChannel(self._settings)) as channel:
                    self._run_session(channel)
                    if channel.error:
                        raise channel.error
            except Exception as error:  # No failure of the bus may stop the door.
                self._set_fault(f"Cannot use {self._settings.port}: {_describe_error(error)}")
                self._stopping.wait(_REOPEN_DELAY_SECONDS)

    def _is_session_alive(self, channel: SerialChannel) -> bool:
        return not self._stopping.is_set() and channel.error is None

    def _set_fault(self, fault: str | None) -> None:
        was_online, self.is_online = self.is_online, fault is None
        if (fault, self.is_online) != (self._fault, was_online):
            self._fault = fault
            self._on_fault(fault)

    def _describe_outage(self, peer_name: str, channel: SerialChannel, since: float) -> str:
        """Describe a link that has been down from the monotonic time `since`."""
        settings = self._settings
        if channel.received_at < since:
            return (
                f"No data from the {peer_name} on {settings.port}. Check the wiring, "
                f"address {settings.address} and baud_rate {settings.baud_rate}"
            )
        return f"No session with the {peer_name} on {settings.port}. Check the key, address and baud_rate"

    def _read_stored_key(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._key_path.read_bytes()
        return None

    def _build_info(
        self, channel: SerialChannel, key: bytes | None, flags: list[osdp.LibFlag]
    ) -> osdp.PDInfo:
        settings = self._settings
        return osdp.PDInfo(settings.address, channel, key, flags=flags, baud_rate=settings.baud_rate)
