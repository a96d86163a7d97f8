"""A real `edgeface-enroll serve` and a webhook receiver on loopback, for tools and tests."""

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from edgeface.management.services.tokens import create_token
from edgeface.site.accounts import Role
from edgeface.site.database import Site, generate_id
from tools.harness.terminal import get_script_path


def wait_until[Value](description: str, condition: Callable[[], Value], timeout_seconds: float = 90) -> Value:
    """Return the first true value of `condition()`, or raise TimeoutError."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {timeout_seconds} s waiting for {description}.")
        time.sleep(0.02)
    return value


def measure_resources(pid: int) -> dict[str, float]:
    """Return a process's resident megabytes, open descriptors and threads. Linux only."""
    directory = Path(f"/proc/{pid}")
    return {
        "MB": int((directory / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6,
        "descriptors": len(list((directory / "fd").iterdir())),
        "threads": len(list((directory / "task").iterdir())),
    }


class ServerProcess:
    """As a context manager it starts and stops. After `stop` it can be started again, on another port."""

    process: subprocess.Popen[str]
    url: str

    def __init__(self, site: Site) -> None:
        self._site_directory = site.directory
        self._stderr_path = site.directory.with_name("server-stderr")
        self._token = create_token(site, f"harness {generate_id()}", Role.ADMIN)

    def start(self) -> Self:
        site_flags = ["--site", str(self._site_directory)]
        command = [get_script_path("edgeface-enroll"), *site_flags, "serve", "--listen", "127.0.0.1:0"]
        with self._stderr_path.open("w") as stderr:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True)
        assert self.process.stdout
        self.url = self.process.stdout.readline().strip()
        if not self.url:
            raise RuntimeError(f"The server did not start:\n{self._stderr_path.read_text()}")
        return self

    def stop(self, signal_number: int = signal.SIGTERM) -> int:
        """Signal the process and return its exit status. Raise RuntimeError if it printed a traceback."""
        self.process.send_signal(signal_number)
        self.process.communicate(timeout=60)
        if "Traceback" in (errors := self._stderr_path.read_text()):
            raise RuntimeError(f"The server printed a traceback:\n{errors}")
        return self.process.returncode

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_exception: object) -> None:
        try:
            if self.process.returncode is None:
                self.stop()
        finally:
            self.process.kill()

    def call_api(
        self, method: str, path: str, body: bytes | dict[str, Any] | None = None, accepted_error: int = 0
    ) -> Any:
        """Return the response's JSON. A bytes `body` is sent as a JPEG.

        Raise RuntimeError for an error status other than `accepted_error`.
        """
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "image/jpeg" if isinstance(body, bytes) else "application/json",
        }
        with closing(HTTPConnection(urlsplit(self.url).netloc, timeout=90)) as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, f"/api/v1{path}", content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 400 and response.status != accepted_error:
            raise RuntimeError(f"{method} {path} returned {response.status}: {text}")
        return json.loads(text) if text else None

    def is_delivered(self) -> bool:
        """Return whether the server reports every door as reachable and up to date."""
        doors = self.call_api("GET", "/doors")["items"]
        return all(door["reachable"] and door["up_to_date"] and not door["restrictions"] for door in doors)


class WebhookReceiver(ThreadingHTTPServer):
    """Receives Apprise's json:// notifications. It responds with `status`, and stores only accepted ones."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        self.url = f"json://127.0.0.1:{self.server_port}/secret-path"
        self.status = 200
        self.notifications: list[dict[str, Any]] = []
        """Each payload, with its time.monotonic() under the key received_at."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_exception: object) -> None:
        self.shutdown()
        self.server_close()

    def list_messages(self) -> list[str]:
        return [notification["message"] for notification in self.notifications]


class _WebhookHandler(BaseHTTPRequestHandler):
    server: WebhookReceiver

    def do_POST(self) -> None:
        payload, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.status
        if status == 200:
            self.server.notifications.append(payload | {"received_at": time.monotonic()})
        self.send_response(status)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
