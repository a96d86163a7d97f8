"""Measuring requests to a real `edgeface-enroll serve`. Linux only."""

import io
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import pyotp
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from edgeface.management.services.accounts import create_account
from edgeface.management.services.backup import build_backup_name
from edgeface.management.services.tokens import create_token
from edgeface.management.web.server import BACKUP_DIRECTORY_NAME
from edgeface.site.accounts import Role
from tools.benchmarks.management.routes import split_case
from tools.benchmarks.management.workspace import PASSWORD, Measurement, Workspace
from tools.stress.server import ServerProcess

_GET_COUNT = 3
_MAX_REPEATED_SECONDS = 1.0
_MAX_KEPT_BYTES = 1 << 20
_IDLE_CORE_SHARE = 0.25
_MAX_IDLE_WAIT_SECONDS = 30
_PATTERNS_BY_PLACEHOLDER = {
    "csrf_token": re.compile(rb'name="csrf-token" content="([^"]+)"'),
    "import_id": re.compile(rb'"redirect_url":"[^"]*/people/import/([^"]+)"'),
    "fingerprint": re.compile(rb'name="fingerprint" value="([^"]+)"'),
}


class ServerClient:
    """Sends requests as an admin, as the console's script does or with an API token."""

    def __init__(self, workspace: Workspace, server: ServerProcess, token: str) -> None:
        self._workspace, self._url, self._token = workspace, server.url.rstrip("/"), token
        self._process_directory = Path(f"/proc/{server.process.pid}")
        self._cpu_clock = ~server.process.pid << 3 | 2  # As clock_getcpuclockid(3) computes it.
        self._opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    def wait_until_idle(self) -> None:
        deadline, interval_seconds = time.monotonic() + _MAX_IDLE_WAIT_SECONDS, 0.5
        while time.monotonic() < deadline:
            cpu_seconds = time.clock_gettime(self._cpu_clock)
            time.sleep(interval_seconds)
            if time.clock_gettime(self._cpu_clock) - cpu_seconds < _IDLE_CORE_SHARE * interval_seconds:
                return

    def measure_request(self, case: str) -> Measurement:
        """The CPU time and the memory are those of the whole server, with its background work."""
        request = self._build_request(case)
        (self._process_directory / "clear_refs").write_text("5")  # Resets the peak resident size.
        started_at, cpu_seconds = time.perf_counter(), time.clock_gettime(self._cpu_clock)
        try:
            with self._opener.open(request) as response:
                if case.startswith("POST /login"):  # It redirects to the session's path prefix.
                    self._url = response.url.rstrip("/")
                content = response.read(_MAX_KEPT_BYTES)
                while response.read(_MAX_KEPT_BYTES):
                    pass
        except HTTPError as error:
            raise SystemExit(f"{case} returned {error.code}: {error.read().decode()[-2000:]}") from None
        seconds, cpu_seconds = (
            time.perf_counter() - started_at,
            time.clock_gettime(self._cpu_clock) - cpu_seconds,
        )
        for name, pattern in _PATTERNS_BY_PLACEHOLDER.items():
            if match := pattern.search(content):
                self._workspace.values[name] = match[1].decode()
        (peak_kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", (self._process_directory / "status").read_text())
        return Measurement(seconds, cpu_seconds, int(peak_kilobytes) * 1024 / 1e6)

    def _build_request(self, case: str) -> Request:
        values = self._workspace.values
        values["totp_code"] = pyotp.TOTP(str(values["totp_secret"])).now()
        method, path, body = map(self._workspace.expand_placeholders, split_case(case))
        url, headers = self._url + quote(path, "/?&=:"), {"Authorization": f"Bearer {self._token}"}
        if method == "GET":
            return Request(url, headers=headers)
        if body.startswith("{"):
            return Request(url, body.encode(), headers | {"Content-Type": "application/json"}, method=method)
        fields: dict[str, str | FileStorage] = {}
        for name, _, value in (field.partition("=") for field in filter(None, body.split("&"))):
            fields[name] = _load_file(Path(value[1:])) if value.startswith("@") else value
        boundary, data = encode_multipart(fields)
        headers |= {"Content-Type": f'multipart/form-data; boundary="{boundary}"', "X-Console": "1"}
        return Request(url, data, headers | {"X-CSRFToken": str(values["csrf_token"])}, method=method)


def _load_file(path: Path) -> FileStorage:
    return FileStorage(io.BytesIO(path.read_bytes()), path.name)


def measure_routes(workspace: Workspace, cases: Sequence[str]) -> Iterator[tuple[str, Measurement]]:
    """Yield the slowest of three GET requests, the first included. Other methods are sent once."""
    site, now = workspace.site, int(time.time())
    create_account(site, "Admin", Role.ADMIN, PASSWORD)
    workspace.values |= {"totp_secret": pyotp.random_base32(), "now": now, "tomorrow": now + 86_400}
    workspace.values["models"] = os.environ["EDGEFACE_MODELS"]
    # With a backup of today's date, the nightly backup does not run during the measurements.
    (site.directory / BACKUP_DIRECTORY_NAME).mkdir()
    (site.directory / BACKUP_DIRECTORY_NAME / build_backup_name(site)).touch()
    with ServerProcess(site) as server:
        client = ServerClient(workspace, server, create_token(site, "Benchmark", Role.ADMIN))
        client.measure_request("GET /login")
        client.measure_request("POST /login name=Admin&password={password}")
        client.wait_until_idle()
        for case in cases:
            measurements = [client.measure_request(case)]
            if case.startswith("GET") and measurements[0].seconds < _MAX_REPEATED_SECONDS:
                measurements += [client.measure_request(case) for _ in range(_GET_COUNT - 1)]
            yield case, max(measurements)
