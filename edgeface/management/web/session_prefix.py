"""A secret path prefix for each session of `serve`, where the cookie would reach other local servers.

A browser sends a cookie to every port of its host, but only under the cookie's path. Over HTTPS another
server lacks the certificate, but browsers send even a Secure cookie to a loopback name over plain HTTP.
"""

import re
import secrets
from collections.abc import Iterable
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import request

_BASE_PATH_KEY = "edgeface.base_path"
_PREFIX_BYTES = 12
_PREFIX_PATTERN = re.compile(rf"/s-[0-9a-f]{{{2 * _PREFIX_BYTES}}}(?=/|$)")
_LOOPBACK_HOST_PATTERN = re.compile(r"(.+\.)?localhost\.?|127(\.\d+){3}|::1")


def accept_session_prefixes(app: WSGIApplication) -> WSGIApplication:
    """Serve `app` also under every session prefix. A prefix grants nothing without its cookie."""

    def dispatch_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        base_path = environ[_BASE_PATH_KEY] = environ.get("SCRIPT_NAME", "").rstrip("/")
        if match := _PREFIX_PATTERN.match(environ["PATH_INFO"]):
            environ["SCRIPT_NAME"] = base_path + match[0]
            environ["PATH_INFO"] = environ["PATH_INFO"][match.end() :] or "/"
        return app(environ, start_response)

    return dispatch_request


def get_base_path() -> str:
    """Return the request's script root without a session prefix."""
    return str(request.environ.get(_BASE_PATH_KEY, request.script_root))


def assign_session_prefix() -> None:
    """Set the script root, and so the cookie's path, for a new session.

    The request's own prefix is never kept, because whoever wrote the link would know it.
    """
    if _BASE_PATH_KEY in request.environ and _is_cookie_exposed():
        request.root_path = f"{get_base_path()}/s-{secrets.token_hex(_PREFIX_BYTES)}"


def _is_cookie_exposed() -> bool:
    if not request.is_secure:
        return True
    is_proxied = "X-Forwarded-Proto" in request.headers  # Then Host may be the proxy's upstream address.
    return not is_proxied and bool(
        _LOOPBACK_HOST_PATTERN.fullmatch(urlsplit(request.host_url).hostname or "")
    )
