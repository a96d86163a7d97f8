"""Signing in and out, and the signed-in account's own password and TOTP."""

import re
import threading
from collections.abc import Callable
from functools import partial

import pyotp
import segno
from flask import Blueprint, Flask, current_app, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_limiter import Limiter
from flask_login import current_user, login_user
from itsdangerous import BadData, URLSafeSerializer

from edgeface.errors import EdgefaceError
from edgeface.management.services import accounts
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.authentication import SessionUser
from edgeface.management.web.forms import get_site, read_field, respond_to_form
from edgeface.management.web.session_prefix import assign_session_prefix, get_base_path
from edgeface.site.accounts import Account, delete_session, list_accounts
from edgeface.site.change_log import Actor, Source, record_change, set_actor_context
from edgeface.site.names import build_name_key

pages = Blueprint("sessions", __name__)

ADDRESS_FAILURE_LIMIT = "5 per minute; 30 per hour"
ACCOUNT_FAILURE_LIMIT = "60 per hour"
_DEVICE_COOKIE_NAME = "edgeface_device"
_DEVICE_COOKIE_LIFETIME_SECONDS = 365 * 86_400
_LOCAL_PATH_PATTERN = re.compile(r"/(?!/)[^\\\x00-\x20]*")
_TOTP_SECRET_PATTERN = re.compile(r"[A-Z2-7]{32}")

_attempt_lock = threading.Lock()


def register_session_pages(app: Flask) -> None:
    """Register the pages, with rate limits on every view that verifies a password."""
    app.register_blueprint(pages)
    app.before_request(_acquire_attempt_lock)  # Before the limiter's own hook.
    app.teardown_request(_release_attempt_lock)
    limiter = Limiter(_get_address_key, app=app, storage_uri="memory://", strategy="moving-window")
    app.extensions["rate_limiter"] = limiter  # The decorators hold only a weak reference.

    def limit_failures(limit: str, get_key: Callable[[], str], *view_names: str) -> None:
        decorate = limiter.shared_limit(
            limit, view_names[0], key_func=get_key, deduct_when=lambda _response: "password_failed" in g
        )
        for endpoint in (f"{pages.name}.{name}" for name in view_names):
            app.view_functions[endpoint] = decorate(app.view_functions[endpoint])  # type: ignore[assignment]

    limit_failures(ADDRESS_FAILURE_LIMIT, partial(_get_sign_in_key, _get_address_key), "sign_in")
    limit_failures(ACCOUNT_FAILURE_LIMIT, partial(_get_sign_in_key, _get_account_key), "sign_in")
    limit_failures(
        ADDRESS_FAILURE_LIMIT,
        lambda: current_user.account.id,
        "change_password",
        "enable_totp",
        "disable_totp",
    )


def _acquire_attempt_lock() -> None:
    """A limit is tested before the view and deducted after it, so concurrent attempts would all pass."""
    if request.blueprint == pages.name and request.method == "POST":
        request.form  # noqa: B018  Reads the body first, so that a slow client cannot hold the lock.
        g.holds_attempt_lock = _attempt_lock.acquire()


def _release_attempt_lock(_error: BaseException | None) -> None:
    if g.pop("holds_attempt_lock", False):
        _attempt_lock.release()


def _get_address_key() -> str:
    return f"address:{request.remote_addr}"


def _get_account_key() -> str:
    return f"account:{build_name_key(request.form.get('name', ''))}"


def _get_device_serializer() -> URLSafeSerializer:
    return URLSafeSerializer(current_app.config["SECRET_KEY"], salt=_DEVICE_COOKIE_NAME)


def _get_sign_in_key(get_default_key: Callable[[], str]) -> str:
    """Browsers that have signed in to an account share a separate limit, which strangers cannot exhaust."""
    try:
        account_key = _get_device_serializer().loads(request.cookies.get(_DEVICE_COOKIE_NAME, ""))
    except BadData:
        return get_default_key()
    return f"device:{account_key}" if account_key == _get_account_key() else get_default_key()


def _start_session(account: Account) -> None:
    login_user(SessionUser(accounts.create_session(get_site(), account), account))


def render_sign_in_page(error: str = "") -> str:
    return render_template("admin/sign_in.html", error=error, has_accounts=bool(list_accounts(get_site())))


@pages.get("/login")
def show_sign_in() -> str:
    return render_sign_in_page()


@pages.post("/login")
def sign_in() -> ResponseReturnValue:
    name, password, totp_code = (request.form.get(field, "") for field in ("name", "password", "code"))
    account = accounts.authenticate_account(get_site(), name, password, totp_code)
    if account is None:
        g.password_failed = True
        current_app.logger.warning("Failed sign-in from %r", request.remote_addr)
        return render_sign_in_page("The name, password or authenticator code is incorrect."), 401
    session.clear()
    assign_session_prefix()
    with get_site().write(), set_actor_context(Actor(Source.CONSOLE, account.name)):
        _start_session(account)
        record_change(get_site(), "account.sign_in", f"from {request.remote_addr}")
    next_path = request.args.get("next", "")
    response = redirect(
        request.script_root + (next_path if _LOCAL_PATH_PATTERN.fullmatch(next_path) else "/"), 303
    )
    response.set_cookie(
        _DEVICE_COOKIE_NAME,
        _get_device_serializer().dumps(_get_account_key()),
        max_age=_DEVICE_COOKIE_LIFETIME_SECONDS,
        path=get_base_path() or "/",
        secure=request.is_secure,
        httponly=True,
        samesite="Lax",
    )
    return response


@pages.post("/logout")
@require_role(Role.VIEWER)
def sign_out() -> ResponseReturnValue:
    delete_session(get_site(), current_user.id)
    session.clear()
    return redirect(url_for(".show_sign_in"), 303)


@pages.get("/account")
@require_role(Role.VIEWER)
def show_account() -> str:
    account, totp_secret = current_user.account, pyotp.random_base32()
    uri = pyotp.TOTP(totp_secret, name=account.name, issuer="edgeface").provisioning_uri()
    qr_code = segno.make(uri).svg_data_uri(scale=4, light="white")
    return render_template("admin/account.html", account=account, totp_secret=totp_secret, qr_code=qr_code)


def _verify_current_password() -> None:
    with read_field("current_password"):
        if not accounts.verify_password(current_user.account, request.form.get("current_password", "")):
            g.password_failed = True
            raise EdgefaceError("The current password is incorrect.")


@pages.post("/account/password")
@require_role(Role.VIEWER)
def change_password() -> ResponseReturnValue:
    _verify_current_password()
    with read_field("password"):
        if request.form["password"] != request.form["confirmation"]:
            raise EdgefaceError("The new password and its confirmation differ.")
        account = accounts.set_password(get_site(), current_user.account.id, request.form["password"])
    _start_session(account)
    return respond_to_form("Changed the password and ended your other sessions.")


@pages.post("/account/totp")
@require_role(Role.VIEWER)
def enable_totp() -> ResponseReturnValue:
    _verify_current_password()
    with read_field("code") as code:
        if not _TOTP_SECRET_PATTERN.fullmatch(request.form["secret"]):
            raise EdgefaceError("The TOTP secret is malformed. Reload the page.")
        accounts.enable_totp(get_site(), current_user.account.id, request.form["secret"], code)
    return respond_to_form("Signing in now requires a code.", redirect_url=url_for(".show_account"))


@pages.post("/account/totp/disable")
@require_role(Role.VIEWER)
def disable_totp() -> ResponseReturnValue:
    _verify_current_password()
    accounts.disable_totp(get_site(), current_user.account.id)
    return respond_to_form("Signing in no longer requires a code.", redirect_url=url_for(".show_account"))
