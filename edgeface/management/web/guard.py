"""Authentication for `web`: a key in the printed URL, and same-origin checks."""

import secrets
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Response, request, session

from edgeface.management.web.auth import Role, authorize_request
from edgeface.site.change_log import Actor, Source, get_login_name

_CROSS_ORIGIN_MESSAGE = "The console rejects requests from other origins."


class KeyGuard:
    """Gives the admin role to whoever presents the key. Its secrets last as long as the process."""

    def __init__(self, app: Flask) -> None:
        self.port = 0
        self._key = secrets.token_urlsafe(32)
        self._single_use_keys: set[str] = set()
        # A browser sends a cookie to every port of a host. A secret path hides it from other local servers.
        self._path_prefix = "/" + secrets.token_urlsafe(12)
        self._wsgi_app = app.wsgi_app
        app.secret_key = secrets.token_bytes(32)
        app.config.update(SESSION_COOKIE_PATH=self._path_prefix, SESSION_COOKIE_SAMESITE="Strict")
        app.wsgi_app = self._call_under_prefix  # type: ignore[method-assign]
        app.before_request(self._authenticate_request)

    def create_url(self, *, single_use: bool = False) -> str:
        """Use `single_use` for a browser's command line, which other local users can read."""
        key = secrets.token_urlsafe(32) if single_use else self._key
        if single_use:
            self._single_use_keys.add(key)
        return f"http://127.0.0.1:{self.port}/?key={key}"

    def _call_under_prefix(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["SCRIPT_NAME"] = self._path_prefix
        environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(self._path_prefix) or "/"
        return self._wsgi_app(environ, start_response)

    def _authenticate_request(self) -> Response | None:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if host not in (f"127.0.0.1:{self.port}", f"localhost:{self.port}"):
            return _build_rejection(403, "The Host header does not match the URL that the console printed.")
        if origin not in (None, f"http://{host}"):
            return _build_rejection(403, _CROSS_ORIGIN_MESSAGE)
        if self._consume_key(request.args.get("key", "")):
            session["is_authenticated"] = True
        elif not session.get("is_authenticated"):
            return _build_rejection(401, "Open the whole URL that edgeface-enroll web printed, with its key.")
        elif request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") or (
            request.method not in ("GET", "HEAD") and origin is None
        ):
            return _build_rejection(403, _CROSS_ORIGIN_MESSAGE)
        authorize_request(Role.ADMIN, Actor(Source.CONSOLE, get_login_name()))
        return None

    def _consume_key(self, key: str) -> bool:
        try:
            self._single_use_keys.remove(key)
        except KeyError:
            return secrets.compare_digest(key.encode(), self._key.encode())
        return True


def _build_rejection(status: int, message: str) -> Response:
    """Plain text, because a rendered page would disclose the secret path prefix."""
    return Response(message + "\n", status, mimetype="text/plain")
