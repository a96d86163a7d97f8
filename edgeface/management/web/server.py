"""Runs the application of `web` or `serve`, with the reconcile loop and the alert dispatcher."""

import ipaddress
import secrets
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask
from werkzeug.middleware.proxy_fix import ProxyFix

from edgeface.errors import EdgefaceError
from edgeface.management.alerts.dispatcher import AlertDispatcher
from edgeface.management.services.backup import NightlyBackups
from edgeface.management.services.doors import create_reconcile_loop
from edgeface.management.web import tls
from edgeface.management.web.app import create_app, create_server_app
from edgeface.management.web.guard import KeyGuard
from edgeface.management.web.pages.tuning import preload_tuning
from edgeface.management.web.session_prefix import accept_session_prefixes
from edgeface.protocol.http_server import HttpServer, ServerLimits
from edgeface.storage.files import write_private

type Network = ipaddress.IPv4Network | ipaddress.IPv6Network

SERVER_DIRECTORY_NAME = "server"
BACKUP_DIRECTORY_NAME = "backups"
BACKUP_PASSPHRASE_PATH = Path(SERVER_DIRECTORY_NAME, "backup-passphrase")
_SECRET_KEY_BYTES = 32
_LOOPBACK_NETWORKS = ("127.0.0.0/8", "::1")
# Every client of a reverse proxy shares one address, so the per-address limit is generous.
_LIMITS = ServerLimits(
    worker_count=16, max_connections=512, max_connections_per_address=128, max_header_bytes=64 * 2**10
)


@dataclass(frozen=True)
class ServerOptions:
    listen_address: str
    """HOST:PORT. Port 0 selects a free port."""
    certificate_path: Path | None = None
    key_path: Path | None = None
    trusted_proxies: Sequence[str] = ()
    """Addresses or networks, besides loopback, whose X-Forwarded-* headers are trusted."""
    backup_directory: Path | None = None
    backup_count: int = 0
    """How many nightly backups to keep. 0 disables them."""
    backup_passphrase: str | None = field(default=None, repr=False)
    """By default a generated one, which is stored in the site's directory."""


@dataclass(frozen=True)
class ServerAddress:
    url: str
    fingerprint: str | None
    """The certificate's SHA-256 fingerprint, or None without TLS."""


def parse_listen_address(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text.strip()}")
        if parts.hostname and parts.port is not None and parts.netloc == text.strip():
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise EdgefaceError(f"--listen must be HOST:PORT, such as 0.0.0.0:8444 or [::]:8444, not {text!r}.")


def _resolve_host(host: str) -> str:
    """Return the one address to bind, so that the TLS rule applies to the address that is really bound."""
    try:
        addresses = [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        raise EdgefaceError(f"Failed to resolve the --listen host {host}: {error}") from None
    return min(addresses, key=lambda address: ":" in address)


def _parse_networks(texts: Iterable[str]) -> list[Network]:
    try:
        return [ipaddress.ip_network(text, strict=False) for text in texts]
    except ValueError as error:
        raise EdgefaceError(f"--trusted-proxy: {error}.") from None


def _apply_proxy_headers(app: WSGIApplication, networks: Sequence[Network]) -> WSGIApplication:
    """Apply the X-Forwarded-* headers only of requests whose peer is in `networks`."""
    proxied_app = ProxyFix(app, x_for=1, x_proto=1, x_host=1, x_prefix=1)

    def dispatch_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        peer = ipaddress.ip_address(environ["REMOTE_ADDR"].removeprefix("::ffff:"))
        is_trusted = any(peer in network for network in networks)
        return (proxied_app if is_trusted else app)(environ, start_response)

    return dispatch_request


def _load_secret_key(path: Path) -> bytes:
    if not path.exists() or path.stat().st_size != _SECRET_KEY_BYTES:
        write_private(path, secrets.token_bytes(_SECRET_KEY_BYTES))
    return path.read_bytes()


def _create_nightly_backups(site_directory: Path, options: ServerOptions) -> NightlyBackups:
    passphrase, passphrase_path = options.backup_passphrase, site_directory / BACKUP_PASSPHRASE_PATH
    if not passphrase:
        if not passphrase_path.exists():
            write_private(passphrase_path, f"{secrets.token_hex(16)}\n".encode())
        passphrase = passphrase_path.read_text("utf-8-sig", "surrogateescape").partition("\n")[0]
    output_directory = options.backup_directory or site_directory / BACKUP_DIRECTORY_NAME
    return NightlyBackups(site_directory, output_directory, passphrase, options.backup_count)


@contextmanager
def _run_app(app: Flask, host: str, port: int, tls_loader: tls.TlsContextLoader | None) -> Iterator[int]:
    """Yield the bound port."""
    site_directory = app.config["SITE_DIRECTORY"]
    preload_tuning(site_directory)
    dispatcher = AlertDispatcher(site_directory)
    loop = app.extensions["reconcile_loop"] = create_reconcile_loop(site_directory, dispatcher)
    with ExitStack() as stack:
        try:
            server = HttpServer(app, host, port, tls_loader.get_context if tls_loader else None, _LIMITS)
        except OSError as error:
            cause = str(error).rpartition("] ")[2].rstrip(")")
            raise EdgefaceError(f"Failed to listen on {host} port {port}: {cause}.") from None
        stack.callback(server.stop)
        stack.enter_context(dispatcher)
        stack.enter_context(loop)
        yield server.port


@contextmanager
def serve_console(site_directory: Path, port: int) -> Iterator[KeyGuard]:
    """Run `web` on loopback. Port 0 selects a free port."""
    app = create_app(site_directory)
    guard = KeyGuard(app)
    with _run_app(app, "127.0.0.1", port, None) as guard.port:
        yield guard


@contextmanager
def serve_site(site_directory: Path, options: ServerOptions) -> Iterator[ServerAddress]:
    """Run `serve`. It uses TLS if `options` has a certificate or the address is not loopback."""
    host, port = parse_listen_address(options.listen_address)
    bind_address = ipaddress.ip_address(_resolve_host(host))
    proxy_networks = _parse_networks([*_LOOPBACK_NETWORKS, *options.trusted_proxies])
    certificate_path, key_path = options.certificate_path, options.key_path
    if bool(certificate_path) != bool(key_path):
        raise EdgefaceError("--certificate and --key must be given together.")
    server_directory = site_directory / SERVER_DIRECTORY_NAME
    server_directory.mkdir(mode=0o700, exist_ok=True)
    if not certificate_path and not bind_address.is_loopback:
        certificate_path = key_path = server_directory / "tls.pem"
        tls.ensure_self_signed_certificate(certificate_path, host)
    tls_loader = tls.TlsContextLoader(certificate_path, key_path) if certificate_path and key_path else None
    fingerprint = tls.compute_certificate_fingerprint(certificate_path) if certificate_path else None

    app = create_server_app(site_directory, _load_secret_key(server_directory / "secret-key"))
    app.wsgi_app = _apply_proxy_headers(accept_session_prefixes(app.wsgi_app), proxy_networks)  # type: ignore[method-assign, assignment]
    backups = _create_nightly_backups(site_directory, options) if options.backup_count else None
    app.config["NIGHTLY_BACKUPS"] = backups
    with _run_app(app, str(bind_address), port, tls_loader) as bound_port, backups or nullcontext():
        url_host = (
            socket.gethostname() if bind_address.is_unspecified else f"[{host}]" if ":" in host else host
        )
        yield ServerAddress(f"{'https' if tls_loader else 'http'}://{url_host}:{bound_port}/", fingerprint)
