"""Readiness and watchdog notifications to systemd."""

import os
import socket
from contextlib import suppress


def is_stdout_journal() -> bool:
    with suppress(OSError):
        status = os.fstat(1)
        return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
    return False


class Notifier:
    """Does nothing outside a systemd service. Never blocks."""

    def __init__(self) -> None:
        # The variables are removed, so that child processes do not inherit them.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._interval_seconds = int(os.environ.pop("WATCHDOG_USEC", "0")) / 1e6 / 4
        self._next_ping_at = 0.0

    @property
    def is_supervised(self) -> bool:
        return bool(self._address)

    def send_message(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
                notify_socket.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)

    def send_watchdog(self, now: float) -> None:
        if self._interval_seconds and now >= self._next_ping_at:
            self._next_ping_at = now + self._interval_seconds
            self.send_message("WATCHDOG=1")
