"""HTTPS requests to one door, with both certificates pinned."""

import http.client
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, urlsplit

from edgeface.errors import EdgefaceError
from edgeface.protocol import messages
from edgeface.protocol.bundle import Bundle, unpack_bundle
from edgeface.protocol.hash_chain import Page, Position
from edgeface.protocol.identity import Identity, IdentityError, compute_fingerprint
from edgeface.protocol.pairing_code import PairingCode
from edgeface.site.collection import CollectionResult, collect_pages, get_collected_position
from edgeface.site.database import Site
from edgeface.site.doors import Door
from edgeface.site.snapshots import list_pending_snapshots, store_snapshot
from edgeface.storage.codec import decode_json, encode_json
from edgeface.storage.files import get_file_signature

KEY_NAME = "identity.pem"
MAX_SNAPSHOT_BYTES = 2 << 20
# Short, because TCP's own retries back off: a new attempt finds a returning door sooner.
_CONNECT_TIMEOUT_SECONDS = 2
_HANDSHAKE_TIMEOUT_SECONDS = 5
_RESPONSE_TIMEOUT_SECONDS = 15
_UPLOAD_TIMEOUT_SECONDS = 300  # A small board verifies a bundle, or converts a model, before it responds.
# Keepalive probes detect a door that loses power during a long poll or an upload.
_TCP_OPTIONS = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 2, "TCP_KEEPALIVE": 2, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 4}
_JPEG_SIGNATURE = b"\xff\xd8"


class UnreachableError(EdgefaceError):
    pass


class ConnectError(UnreachableError):
    """No TLS connection could be opened, so nothing was sent."""


class RefusedError(EdgefaceError):
    """The door refused a request. `status` is the HTTP status, or None for a TLS alert."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def load_site_identity(site: Site, *, create: bool = False) -> Identity:
    path = site.directory / KEY_NAME
    if create:
        with site.write():  # Serves as a lock, so that concurrent commands create one key.
            if not path.exists():
                return Identity.create(path, "site")
    if not (signature := get_file_signature(path)):
        raise IdentityError(f"The site's key, {path}, is missing. Restore a backup, or pair each door again.")
    return _load_identity(path, signature)


def parse_address(address: str) -> tuple[str, int]:
    """Return the host and port of `HOST[:PORT]` or a URL without a path."""
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address.strip()}")
        is_bare = parts.port != 0 and parts.path in ("", "/") and " " not in parts.netloc
        if is_bare and parts.hostname and parts.hostname.encode("idna"):
            return parts.hostname, parts.port or messages.PORT
    raise EdgefaceError(
        f"{address} is neither a directory nor an address like front-door.local:{messages.PORT}."
    )


def pair_with_door(
    address: str, code: PairingCode, build_request: Callable[[str], messages.PairingRequest]
) -> str:
    """Verify the door's certificate against `code`, then send `build_request(certificate)`.

    Returns the certificate.
    """
    context = _create_context()
    context.verify_mode = ssl.CERT_NONE
    with closing(_open_connection(address, context)) as connection:
        assert isinstance(connection.sock, ssl.SSLSocket)
        certificate = ssl.DER_cert_to_PEM_cert(connection.sock.getpeercert(binary_form=True) or b"")
        if not code.is_for_fingerprint(compute_fingerprint(certificate)):
            raise EdgefaceError(f"The code is mistyped, or {address} is not the door that printed it.")
        alert_message = (
            "The door offers no pairing now: its code has expired or been used. Run `edgeface pair` on it."
        )
        connection.sock.settimeout(_RESPONSE_TIMEOUT_SECONDS)
        _send_request(connection, "POST", "/pairing", encode_json(build_request(certificate)), alert_message)
    return certificate


class DoorClient:
    """Thread-safe. Each request uses a new connection, and raises UnreachableError or RefusedError."""

    def __init__(self, door: Door, identity: Identity) -> None:
        if door.address is None:
            raise UnreachableError(f"{door.name} has no network address. It syncs by USB drive.")
        self.door_id, self._address = door.id, door.address
        self._context = _create_context()
        self._context.load_verify_locations(cadata=door.certificate)
        self._context.load_cert_chain(identity.path)
        self._sockets: set[socket.socket] = set()
        self._is_closed = False

    def fetch_report(self) -> messages.DoorReport:
        return decode_json(messages.DoorReport, self.request("GET", "/status"))

    def send_time(self) -> messages.DoorReport:
        return self._post_for_report("/time", messages.TimeMessage(time.time()))

    def wait_for_change(self, change_token: str, timeout_seconds: float) -> messages.DoorReport:
        """Long-poll until the door's state differs from `change_token`. Needs protocol version 2."""
        message = messages.ChangeRequest(change_token, timeout_seconds)
        return self._post_for_report("/changes", message, timeout_seconds)

    def send_lockdown(self, active: bool) -> messages.DoorReport:
        """Start or end a lockdown without a bundle. Needs protocol version 2."""
        return self._post_for_report("/lockdown", messages.LockdownRequest(active))

    def fetch_bundle(self) -> Bundle | None:
        packed = self.request("GET", "/bundle")
        return unpack_bundle(packed) if packed else None

    def send_bundle(self, signed: bytes) -> messages.DoorInventory:
        return decode_json(messages.DoorInventory, self.request("PUT", "/bundle", signed))

    def collect_into(self, site: Site) -> CollectionResult:
        """Store the door's new events in `site`."""
        return collect_pages(site, self.door_id, self._iter_pages(get_collected_position(site, self.door_id)))

    def collect_snapshots(self, site: Site, limit: int | None = None) -> bool:
        """Fetch up to `limit` snapshots of collected events, newest first. Returns whether more remain."""
        pending = list_pending_snapshots(site, self.door_id)
        for event_id, snapshot_id in pending[:limit]:
            try:
                jpeg = self.request("GET", f"/snapshots/{quote(snapshot_id, safe='')}")
            except RefusedError as error:
                if error.status not in (http.client.GONE, http.client.NOT_FOUND):
                    return True
                jpeg = b""
            is_valid = jpeg.startswith(_JPEG_SIGNATURE) and len(jpeg) <= MAX_SNAPSHOT_BYTES
            store_snapshot(site, event_id, jpeg if is_valid else None)
        return limit is not None and len(pending) > limit

    def request(self, method: str, path: str, body: bytes | None = None, wait_seconds: float = 0) -> bytes:
        """Return the response body. `wait_seconds` extends the timeout, for a long poll."""
        timeout = _UPLOAD_TIMEOUT_SECONDS if method == "PUT" else _RESPONSE_TIMEOUT_SECONDS + wait_seconds
        with closing(_open_connection(self._address, self._context)) as connection:
            tls_socket = connection.sock
            tls_socket.settimeout(timeout)
            self._sockets.add(tls_socket)
            try:
                if self._is_closed:
                    raise UnreachableError("The client is closed.")
                alert_message = "The door is paired with another site. Pair it again."
                return _send_request(connection, method, path, body, alert_message)
            finally:
                self._sockets.discard(tls_socket)

    def close(self) -> None:
        """Abort the requests in progress, and fail any later ones."""
        self._is_closed = True
        self.abort_requests()

    def abort_requests(self) -> None:
        """Make the requests in progress on other threads raise UnreachableError."""
        for tls_socket in self._sockets.copy():
            with suppress(OSError):
                # SSLSocket.shutdown would discard the TLS state that another thread is using.
                socket.socket.shutdown(tls_socket, socket.SHUT_RDWR)

    def _post_for_report(self, path: str, message: object, wait_seconds: float = 0) -> messages.DoorReport:
        return decode_json(
            messages.DoorReport, self.request("POST", path, encode_json(message), wait_seconds)
        )

    def _iter_pages(self, position: Position | None) -> Iterator[Page]:
        while True:
            body = encode_json(messages.EventRequest(position))
            page = decode_json(Page, self.request("POST", "/events", body))
            yield page
            if not page.more or page.end == position:
                return
            position = page.end


@lru_cache(maxsize=4)
def _load_identity(path: Path, _file_signature: tuple[int, ...]) -> Identity:
    return Identity.load(path)


def _create_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False  # The pinned certificate identifies a door at any address.
    return context


def _open_connection(address: str, context: ssl.SSLContext) -> http.client.HTTPConnection:
    host, port = parse_address(address)
    try:
        connection = http.client.HTTPConnection(host, port)
        with socket.create_connection((host, port), _CONNECT_TIMEOUT_SECONDS) as tcp_socket:
            tcp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _TCP_OPTIONS.items():
                if hasattr(socket, name):
                    tcp_socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
            tcp_socket.settimeout(_HANDSHAKE_TIMEOUT_SECONDS)
            connection.sock = context.wrap_socket(tcp_socket)
    except ssl.SSLCertVerificationError:
        raise ConnectError(f"{address} is not the door that was paired, or it has lost its key.") from None
    except socket.gaierror:
        raise ConnectError(f"Cannot find {address} on the network.") from None
    except (OSError, http.client.InvalidURL) as error:
        raise ConnectError(
            f"Cannot reach {address}: {_describe_error(error)}. Is the terminal running?"
        ) from None
    connection.auto_open = 0  # It would reconnect without TLS.
    return connection


def _send_request(
    connection: http.client.HTTPConnection, method: str, path: str, body: bytes | None, alert_message: str
) -> bytes:
    """`alert_message` is the error to raise if the door rejects the client certificate."""
    try:
        # A door that refuses a request closes the connection early. Its response can still be read.
        with suppress(ConnectionError, ssl.SSLEOFError):
            connection.request(method, messages.API_PREFIX + path, body)
        with connection.getresponse() as response:
            if response.length is None or response.length > messages.MAX_BUNDLE_BYTES:
                raise UnreachableError("The door's response is too long.")
            content = response.read()
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, ssl.SSLError) and "ALERT" in str(error.reason):
            raise RefusedError(alert_message) from None
        raise UnreachableError(f"The connection to the door failed: {_describe_error(error)}.") from None
    if response.status != http.client.OK:
        raise RefusedError(content[:1000].decode(errors="replace"), response.status)
    return content


def _describe_error(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    return str(getattr(error, "strerror", None) or error).rstrip(".")
