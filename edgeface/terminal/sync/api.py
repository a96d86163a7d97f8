"""A door's HTTPS API: pairing while a code is open, and everything else for the paired site only."""

import hashlib
import sqlite3
import ssl
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from math import inf
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException, abort
from werkzeug.routing import Map, Rule

from edgeface.access.events import Kind
from edgeface.access.health import LockdownSource
from edgeface.access.reasons import Reason
from edgeface.errors import EdgefaceError
from edgeface.protocol import messages
from edgeface.protocol.bundle import EMPTY_BUNDLE
from edgeface.protocol.http_server import PEER_CERTIFICATE, HttpServer, ServerLimits
from edgeface.storage.codec import decode_json, encode_json
from edgeface.storage.files import get_file_signature
from edgeface.terminal.config import Config, export_settings, restore_settings
from edgeface.terminal.link import DoorInterface
from edgeface.terminal.storage import pairing
from edgeface.terminal.storage.event_buffer import BufferedAuditLog
from edgeface.terminal.storage.state import DoorState
from edgeface.terminal.sync.long_polls import LongPolls
from edgeface.terminal.sync.receiver import VERSION, Receiver
from edgeface.vision.pipeline_config import Network

SITE_REQUESTS_PER_SECOND = 100
OTHER_REQUESTS_PER_SECOND = 5
SERVER_LIMITS = ServerLimits(
    worker_count=8, max_connections=32, max_connections_per_address=6, max_header_bytes=8192
)
_FRAME_LOG_INTERVAL_SECONDS = 60
_CHUNK_BYTES = 2**16


def serve_api(
    state: DoorState,
    door: DoorInterface,
    host: str,
    port: int,
    audit_log: BufferedAuditLog | None = None,
    config: Config | None = None,
) -> HttpServer:
    """Serve on background threads until `stop()`. Without `config`, the door exchanges no settings."""
    old_key_signature = get_file_signature(state.identity_path)
    pairing.load_door_identity(state)
    is_key_new = old_key_signature != get_file_signature(state.identity_path)
    if state.pairing_path.exists() and (is_key_new or not pairing.load_pairing(state)):
        door.record(Kind.FAULT, Reason.PAIRING_DAMAGED)
    audit_log = audit_log or BufferedAuditLog(state)
    api = _Api(state, door, audit_log, config)
    try:
        server = HttpServer(api, host, port, partial(_get_tls_context, state), SERVER_LIMITS)
    except OSError as error:
        raise EdgefaceError(f"Cannot listen on {host}:{port}. Is edgeface already running? {error}") from None
    api.is_serving = lambda: bool(server.ready)
    audit_log.on_append = api.long_polls.notify_change
    door.subscribe(lambda event, _health: None if event else api.long_polls.notify_change())
    return server


def _get_tls_context(state: DoorState) -> ssl.SSLContext:
    """Called for each connection, because `edgeface pair` changes the state from another process."""
    current_pairing = pairing.load_pairing(state)
    return _create_tls_context(
        state.identity_path,
        get_file_signature(state.identity_path),
        current_pairing.certificate if current_pairing else None,
        pairing.is_pairing_open(state),
    )


@lru_cache(maxsize=1)
def _create_tls_context(
    identity_path: Path, _file_signature: tuple[int, ...], site_certificate: str | None, is_pairing_open: bool
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.num_tickets = 0
    context.load_cert_chain(identity_path)
    if site_certificate:
        context.load_verify_locations(cadata=site_certificate)
        context.verify_mode = ssl.CERT_OPTIONAL if is_pairing_open else ssl.CERT_REQUIRED
    return context


class _RateLimiter:
    """A token bucket with a capacity of two seconds' requests."""

    def __init__(self, requests_per_second: float) -> None:
        self._rate = requests_per_second
        self._token_count, self._updated_at = 2 * requests_per_second, time.monotonic()
        self._lock = threading.Lock()

    def acquire_token(self) -> bool:
        with self._lock:
            now = time.monotonic()
            self._token_count = min(2 * self._rate, self._token_count + (now - self._updated_at) * self._rate)
            self._updated_at, is_allowed = now, self._token_count >= 1
            self._token_count -= is_allowed
            return is_allowed


def _read_body(request: Request, max_bytes: int) -> bytes:
    if request.content_length is None:
        abort(411, "The request has no Content-Length header.")
    if request.content_length > max_bytes:
        abort(413, f"The request is over the limit of {max_bytes:,} bytes.")
    return request.get_data(cache=False)


def _read_message[Message](request: Request, message_type: type[Message]) -> Message:
    return decode_json(message_type, _read_body(request, messages.MAX_MESSAGE_BYTES))


def _build_json_response(message: object) -> Response:
    return Response(encode_json(message), mimetype="application/json")


def _split_into_chunks(response: Response) -> Response:
    """cheroot copies the unsent rest of a chunk for each TLS record, which is quadratic in the chunk size."""
    body = response.get_data()
    response.response = [body[start : start + _CHUNK_BYTES] for start in range(0, len(body), _CHUNK_BYTES)]
    return response


def _build_error_response(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return Response(error.description, error.code, mimetype="text/plain")
    if isinstance(error, EdgefaceError):
        return Response(str(error), 422, mimetype="text/plain")
    return Response(f"The door's storage has a fault: {error}.", 507, mimetype="text/plain")


class _Api:
    """A WSGI application on plain Werkzeug: Flask would add megabytes to the controller process."""

    def __init__(
        self, state: DoorState, door: DoorInterface, audit_log: BufferedAuditLog, config: Config | None
    ) -> None:
        self.is_serving: Callable[[], bool] = lambda: True
        self._state, self._door, self._audit_log, self._config = state, door, audit_log, config
        self._receiver = Receiver(state)
        self._site_limiter = _RateLimiter(SITE_REQUESTS_PER_SECOND)
        self._other_limiter = _RateLimiter(OTHER_REQUESTS_PER_SECOND)
        self._install_lock = threading.Lock()  # Bundles must be activated in the order that they were stored.
        self.long_polls = LongPolls()
        self._frame_logged_at = -inf
        self._exported_settings: str | None = None

        network_names = ",".join(f'"{network}"' for network in Network)
        routes: list[tuple[str, str, Callable[..., Response | bytes]]] = [
            ("POST", "/pairing", self._create_pairing),
            ("DELETE", "/pairing", self._delete_pairing),
            ("GET", "/status", self._get_status),
            ("POST", "/changes", self._wait_for_change),
            ("POST", "/time", self._accept_time),
            ("GET", "/bundle", self._get_bundle),
            ("PUT", "/bundle", self._put_bundle),
            ("PUT", f"/models/<any({network_names}):name>", self._put_model),
            ("PUT", "/settings", self._put_settings),
            ("POST", "/events", self._get_events),
            ("GET", "/snapshots/<snapshot_id>", self._get_snapshot),
            ("POST", "/unlock", self._unlock_door),
            ("POST", "/lockdown", self._set_lockdown),
            ("GET", "/frame", self._get_frame),
        ]
        self._url_map = Map(
            [
                Rule(messages.API_PREFIX + path, endpoint=view, methods=[method])
                for method, path, view in routes
            ]
        )

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        try:
            is_pairing_request = (request.method, request.path) == ("POST", f"{messages.API_PREFIX}/pairing")
            self._authorize_request(request, is_pairing_request)
            view, arguments = self._url_map.bind_to_environ(environ).match()
            result = view(request, **arguments)
        except (HTTPException, EdgefaceError, OSError, sqlite3.Error) as error:
            result = _build_error_response(error)
        response = result if isinstance(result, Response) else Response(result)
        return _split_into_chunks(response)(environ, start_response)

    def _authorize_request(self, request: Request, is_pairing_request: bool = False) -> None:
        current_pairing = pairing.load_pairing(self._state)
        is_from_site = current_pairing and request.environ[PEER_CERTIFICATE] == current_pairing.certificate
        if not (self._site_limiter if is_from_site else self._other_limiter).acquire_token():
            abort(429, "Too many requests. Try again in a moment.")
        if not is_from_site and not is_pairing_request:
            abort(
                403, "The door is not paired with this site. Run `edgeface pair` on it, then `door add` here."
            )

    def _create_pairing(self, request: Request) -> bytes:
        pairing_request = _read_message(request, messages.PairingRequest)
        was_open = pairing.is_pairing_open(self._state)
        try:
            self._change_pairing(lambda: pairing.accept_pairing_request(self._state, pairing_request))
        except pairing.PairingError:
            if was_open:  # Otherwise any host could fill the log.
                self._door.record(Kind.NOTICE, Reason.PAIRING_REFUSED, request.remote_addr)
            raise
        self._door.record(Kind.NOTICE, Reason.PAIRED, request.remote_addr)
        return b""

    def _delete_pairing(self, _request: Request) -> bytes:
        self._change_pairing(lambda: pairing.unpair_door(self._state))
        self._door.record(Kind.NOTICE, Reason.UNPAIRED)
        return b""

    def _change_pairing(self, change: Callable[[], None]) -> None:
        """If `change` erases the bundle, its subjects lose access before the response is sent."""
        with self._install_lock:
            had_bundle, old_pairing = bool(self._state.get_revision()), pairing.load_pairing(self._state)
            change()
            new_pairing = pairing.load_pairing(self._state)
            if old_pairing and (new_pairing is None or new_pairing.site_id != old_pairing.site_id):
                self._audit_log.discard_pending()
            if had_bundle and not self._state.get_revision():
                self._door.install(lambda: EMPTY_BUNDLE)

    def _compute_change_token(self) -> str:
        health = replace(self._door.get_health(), time=0.0)
        revisions = (health, self._audit_log.get_revision(), self._state.get_revision())
        return hashlib.sha256(repr(revisions).encode()).hexdigest()[:16]

    def _export_settings(self) -> str | None:
        if self._config and self._exported_settings is None:
            with suppress(EdgefaceError, OSError):  # The status matters more than the copy.
                self._exported_settings = export_settings(self._config)
        return self._exported_settings

    def _get_status(self, _request: Request) -> Response:
        change_token = self._compute_change_token()  # First, so that no later change is missed.
        with self._install_lock:  # A stored bundle is reported only once it is in force.
            inventory = self._receiver.get_inventory()
        report = messages.DoorReport(
            holdings=inventory,
            health=self._door.get_health(),
            protocol_version=messages.PROTOCOL_VERSION,
            version=VERSION,
            missing_models=self._receiver.list_missing_models(),
            settings=self._export_settings(),
            change_token=change_token,
        )
        return _build_json_response(report)

    def _wait_for_change(self, request: Request) -> Response:
        change_request = _read_message(request, messages.ChangeRequest)
        self.long_polls.wait_until(
            lambda: self._compute_change_token() != change_request.change_token or not self.is_serving(),
            change_request.timeout_seconds,
        )
        self._authorize_request(request)  # The door may have been paired with another site meanwhile.
        return self._get_status(request)

    def _accept_time(self, request: Request) -> Response:
        self._door.accept_time(_read_message(request, messages.TimeMessage).now)
        return self._get_status(request)

    def _get_bundle(self, _request: Request) -> bytes:
        return self._receiver.read_stored_bundle()

    def _put_bundle(self, request: Request) -> Response:
        try:
            signed_bundle = _read_body(request, messages.MAX_BUNDLE_BYTES)
            with self._install_lock:
                self._door.install(partial(self._receiver.accept_bundle, signed_bundle))
        except (EdgefaceError, HTTPException) as error:
            detail = _build_error_response(error).get_data(as_text=True)
            self._door.record(Kind.FAULT, Reason.BUNDLE_REFUSED, detail)
            raise
        return _build_json_response(self._receiver.get_inventory())

    def _put_model(self, request: Request, name: str) -> bytes:
        self._receiver.accept_model(Network(name), _read_body(request, messages.MAX_MODEL_BYTES))
        return b""

    def _put_settings(self, request: Request) -> Response:
        document = _read_body(request, messages.MAX_SETTINGS_BYTES).decode(errors="replace")
        if self._config is None:
            abort(409, "This door has no settings to restore.")
        with self._install_lock:
            missing_secrets = restore_settings(self._config, document)
            self._exported_settings = None
        self._door.record(Kind.NOTICE, Reason.SETTINGS_RESTORED, "they apply at the next start")
        return _build_json_response(messages.SettingsReceipt(tuple(missing_secrets)))

    def _get_events(self, request: Request) -> Response:
        return _build_json_response(
            self._audit_log.read_page(_read_message(request, messages.EventRequest).after)
        )

    def _get_snapshot(self, _request: Request, snapshot_id: str) -> Response:
        jpeg = self._door.read_snapshot(snapshot_id)
        if jpeg is None:
            abort(410, "The snapshot has expired or been erased, or the camera delivered no frame.")
        return Response(jpeg, mimetype="image/jpeg")

    def _unlock_door(self, request: Request) -> bytes:
        if not self._door.unlock(_read_message(request, messages.UnlockRequest).asked_by[:200]):
            cause = "is in lockdown" if self._door.get_health().lockdown else "did not respond in time"
            abort(409, f"The door {cause}, so it was not unlocked.")
        return b""

    def _set_lockdown(self, request: Request) -> Response:
        self._door.set_lockdown(LockdownSource.SITE, _read_message(request, messages.LockdownRequest).active)
        return self._get_status(request)

    def _get_frame(self, request: Request) -> Response:
        progress = request.args.get("enrollment", type=float)
        if progress is not None and 0 <= progress <= 1:
            self._door.show_enrollment(progress)
        jpeg = self._door.capture_snapshot()
        if jpeg is None:
            abort(503, "The door's camera gives no image.")
        if (now := time.monotonic()) - self._frame_logged_at > _FRAME_LOG_INTERVAL_SECONDS:
            self._frame_logged_at = now
            self._door.record(Kind.NOTICE, Reason.SNAPSHOT_TAKEN)
        return Response(jpeg, mimetype="image/jpeg")
