"""Announces the door by mDNS while it is open for pairing.

zeroconf runs in a child process, so that the controller does not keep its memory afterwards.
"""

import re
import socket
import subprocess
import sys
from contextlib import suppress

from edgeface.protocol.identity import compute_fingerprint
from edgeface.protocol.pairing_code import FINGERPRINT_PREFIX_BYTES
from edgeface.terminal.storage.pairing import is_pairing_open, load_door_identity
from edgeface.terminal.storage.state import DoorState

_EXIT_TIMEOUT_SECONDS = 3.0


class Announcer:
    def __init__(self, state: DoorState, host: str, port: int) -> None:
        self._state, self._host, self._port = state, host, port
        self._child: subprocess.Popen[bytes] | None = None
        self._was_open = False

    def update_announcement(self) -> None:
        """Start or withdraw the announcement. Call it periodically.

        A code that is used before the second call, as by a script, is never announced.
        """
        with suppress(OSError):  # Pairing by address still works.
            is_open = is_pairing_open(self._state)
            if is_open and self._was_open and self._child is None:
                self._child = self._start_child()
            elif not is_open:
                self.close()
            self._was_open = is_open

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            try:
                child.communicate(timeout=_EXIT_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()

    def _start_child(self) -> subprocess.Popen[bytes]:
        certificate = load_door_identity(self._state).certificate
        fingerprint = compute_fingerprint(certificate)[:FINGERPRINT_PREFIX_BYTES].hex()
        hostname = re.sub(r"[^A-Za-z0-9-]", "", socket.gethostname().partition(".")[0])[:50] or "edgeface"
        arguments = [f"{hostname}-{fingerprint[:4]}", self._host, str(self._port), fingerprint]
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "edgeface.terminal.sync.mdns", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            process_group=0,  # Ctrl-C is for the controller alone.
        )
