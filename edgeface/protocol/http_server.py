"""A cheroot server that performs the TLS handshake in a worker thread and limits connections."""

import logging
import os
import socket
import ssl
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from wsgiref.types import WSGIApplication

from cheroot import wsgi
from cheroot.makefile import MakeFile
from cheroot.server import HTTPConnection

PEER_CERTIFICATE = "edgeface.peer_certificate"
"""The WSGI environ key of the client's PEM certificate, which is None if it sent none."""

_HANDSHAKE_TIMEOUT_SECONDS = 3
_IDLE_TIMEOUT_SECONDS = 10
_TLS_REQUIRED_RESPONSE = (
    b"HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\nThis port requires https://.\n"
)


@dataclass(frozen=True)
class ServerLimits:
    worker_count: int
    max_connections: int
    max_connections_per_address: int
    max_header_bytes: int


class _Connection(HTTPConnection):
    """One request. cheroot's own TLS adapter would block the accept thread during each handshake."""

    server: "HttpServer"
    socket: socket.socket
    is_counted = False

    def communicate(self) -> bool:
        with suppress(OSError):
            if self.server.get_tls_context is None or self._start_tls(self.server.get_tls_context()):
                super().communicate()  # type: ignore[no-untyped-call]
        return False

    def _start_tls(self, context: ssl.SSLContext) -> bool:
        """Return False, after an HTTP error response, if the client starts with a plaintext method."""
        self.socket.settimeout(_HANDSHAKE_TIMEOUT_SECONDS)
        if self.socket.recv(1, socket.MSG_PEEK).isalpha():
            self.socket.recv(self.server.max_request_header_size)
            self.socket.sendall(_TLS_REQUIRED_RESPONSE)
            return False
        self.socket = tls_socket = context.wrap_socket(self.socket, server_side=True)
        tls_socket.settimeout(_IDLE_TIMEOUT_SECONDS)
        self.rfile, self.wfile = MakeFile(tls_socket, "rb"), MakeFile(tls_socket, "wb")
        peer_der = tls_socket.getpeercert(binary_form=True)
        self.ssl_env = {
            "wsgi.url_scheme": "https",
            PEER_CERTIFICATE: peer_der and ssl.DER_cert_to_PEM_cert(peer_der),
        }
        return True

    def close(self) -> None:
        if self.is_counted:
            self.is_counted = False
            self.server.release_connection(self.remote_addr)
        # cheroot leaves `wfile` open. If the peer has gone, its finalizer then flushes to a closed descriptor
        # and prints a traceback.
        for stream in (self.rfile, self.wfile, self.socket):
            with suppress(OSError):
                stream.close()


class HttpServer(wsgi.Server):
    """Serves `app` from daemon threads until `stop()`. The constructor raises OSError if it cannot bind.

    `get_tls_context` is called for each connection. If it is None, the server speaks plain HTTP.
    """

    ConnectionClass = _Connection
    # With keep-alive, cheroot reads the whole body of a refused request into memory.
    keep_alive_conn_limit = 0

    def __init__(
        self,
        app: WSGIApplication,
        host: str,
        port: int,
        get_tls_context: Callable[[], ssl.SSLContext] | None,
        limits: ServerLimits,
    ) -> None:
        super().__init__(
            (host, port),
            app,
            limits.worker_count,
            "edgeface",
            request_queue_size=128,
            timeout=_IDLE_TIMEOUT_SECONDS,
            shutdown_timeout=1,
        )
        self.max_request_header_size = limits.max_header_bytes
        self.get_tls_context = get_tls_context
        self._limits = limits
        self._connection_counts: Counter[object] = Counter()
        self._count_lock = threading.Lock()
        self._bind_error: OSError | None = None
        self._prepared = threading.Event()
        # Workers inherit the daemon flag from this thread, so they never delay the process's exit.
        threading.Thread(target=self._prepare_and_serve, name="http", daemon=True).start()
        self._prepared.wait()
        if self._bind_error:
            raise self._bind_error

    @property
    def port(self) -> int:
        return int(self.bind_addr[1])

    def _prepare_and_serve(self) -> None:
        try:
            self.prepare()
        except OSError as error:
            self._bind_error = error
            return
        finally:
            self._prepared.set()
        self.serve()

    @staticmethod
    def bind_socket(socket_: Any, bind_addr: Any) -> Any:
        """cheroot omits SO_REUSEADDR for port 0, and a restart on the assigned port then fails."""
        if os.name == "posix":
            socket_.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        socket_.bind(bind_addr)
        return socket_

    def _acquire_connection(self, address: object) -> bool:
        with self._count_lock:
            if (
                self._connection_counts[address] >= self._limits.max_connections_per_address
                or self._connection_counts.total() >= self._limits.max_connections
            ):
                return False
            self._connection_counts[address] += 1
            return True

    def release_connection(self, address: object) -> None:
        with self._count_lock:
            self._connection_counts -= Counter([address])

    def process_conn(self, conn: Any) -> None:
        """Keep a new connection in the selector until it is readable, so an idle one occupies no worker."""
        if conn.is_counted:
            super().process_conn(conn)
        elif self._acquire_connection(conn.remote_addr):
            conn.is_counted = True
            self.put_conn(conn)
        else:
            conn.close()

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """Log errors only: a client must not be able to fill the journal by dropping connections."""
        if level >= logging.ERROR:
            logging.getLogger(__name__).error(msg)
