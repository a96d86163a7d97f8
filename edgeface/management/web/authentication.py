"""Authentication for `serve`: sessions for the console, and bearer tokens for the API."""

from dataclasses import dataclass

from flask import Flask, current_app, redirect, request, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, UserMixin, current_user
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from edgeface.management.web.auth import authorize_request, is_api_request
from edgeface.management.web.forms import get_site, is_fetch_request
from edgeface.site.accounts import Account, find_session_account
from edgeface.site.change_log import Actor, Source
from edgeface.site.tokens import find_enabled_token

SIGN_IN_ENDPOINTS = frozenset({"sessions.show_sign_in", "sessions.sign_in"})
MAX_SIGN_IN_BYTES = 16 * 2**10


@dataclass(eq=False)
class SessionUser(UserMixin):  # type: ignore[misc]
    """Flask-Login's user. Its id is a session id, so deleting the session's row signs the user out."""

    id: str
    account: Account


class _SessionInterface(SecureCookieSessionInterface):
    """Takes the cookie's attributes from the request, which may have come through a reverse proxy."""

    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure

    def get_cookie_path(self, app: Flask) -> str:
        return request.script_root or "/"


def install_authentication(app: Flask, secret_key: bytes) -> None:
    app.secret_key = secret_key
    app.session_interface = _SessionInterface()
    app.config.update(
        SESSION_COOKIE_NAME="edgeface_session",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_PROTECTION=None,  # It binds a session to an address, and a phone's address changes.
    )
    LoginManager(app).user_loader(_load_session_user)
    app.before_request(_authenticate_request)


def _load_session_user(session_id: str) -> SessionUser | None:
    account = find_session_account(get_site(), session_id)
    return SessionUser(session_id, account) if account else None


def _authenticate_request() -> ResponseReturnValue | None:
    if request.endpoint == "static":
        return None
    if is_api_request():
        _authenticate_token()
        return None
    if request.endpoint in SIGN_IN_ENDPOINTS:
        request.max_content_length = MAX_SIGN_IN_BYTES
    elif current_user.is_authenticated:
        authorize_request(current_user.account.role, Actor(Source.CONSOLE, current_user.account.name))
    elif is_fetch_request() or request.method not in ("GET", "HEAD"):
        raise Unauthorized("The session has ended. Sign in again.")
    else:
        next_path = None if request.path == "/" else request.full_path.removesuffix("?")
        return redirect(url_for("sessions.show_sign_in", next=next_path))
    _check_csrf()
    return None


def _authenticate_token() -> None:
    credentials = request.authorization
    secret = credentials.token if credentials and credentials.type == "bearer" else None
    token = find_enabled_token(get_site(), secret) if secret else None
    if token is None:
        raise Unauthorized(
            "Send a valid API token in the header Authorization: Bearer TOKEN.",
            www_authenticate=WWWAuthenticate("bearer"),
        )
    authorize_request(token.role, Actor(Source.API, token.name))


def _check_csrf() -> None:
    is_cross_origin = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if is_cross_origin and request.method not in ("GET", "HEAD"):
        raise Forbidden("The console rejects requests from other origins.")
    current_app.extensions["csrf"].protect()
