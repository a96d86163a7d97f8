"""Managing accounts, and verifying their passwords and TOTP codes."""

import secrets
import threading
import time
import unicodedata
from functools import cache

import argon2
import pyotp
from pyotp.exceptions import OTPVerificationError

from edgeface.errors import EdgefaceError
from edgeface.site import accounts
from edgeface.site.accounts import Account, Role
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.tokens import list_tokens

MIN_PASSWORD_LENGTH = 10
MAX_PASSWORD_LENGTH = 256
SESSION_LIFETIME_SECONDS = 12 * 3600

_password_hasher = argon2.PasswordHasher()
_hash_lock = threading.Lock()  # Each hash allocates 64 MiB, so concurrent requests are serialized.


def _encode_password(password: str) -> bytes:
    """Normalize to NFKC, because keyboards differ in how they compose accents."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


def _hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise EdgefaceError(
            f"A password must have {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters."
        )
    with _hash_lock:
        return _password_hasher.hash(_encode_password(password))


@cache
def _get_dummy_hash() -> str:
    return _hash_password(secrets.token_hex())


def verify_password(account: Account | None, password: str) -> bool:
    """A missing `account` takes as long as a wrong password, so timing does not reveal account names."""
    dummy_hash = _get_dummy_hash()
    try:
        with _hash_lock:
            _password_hasher.verify(
                account.password_hash if account else dummy_hash, _encode_password(password)
            )
    except argon2.exceptions.VerificationError:
        return False
    return account is not None


def _consume_totp_code(site: Site, account_id: str, secret: str, code: str) -> bool:
    """Accept a code of the current or an adjacent time step, at most once."""
    try:
        counter = pyotp.TOTP(secret).verify_and_get_timecode("".join(code.split()), valid_window=1)
    except OTPVerificationError:
        return False
    return accounts.advance_totp_counter(site, account_id, counter)


def authenticate_account(site: Site, name: str, password: str, totp_code: str = "") -> Account | None:
    """Return the enabled account that these credentials identify."""
    account = accounts.find_account(site, name)
    if not verify_password(account, password) or account is None or account.disabled:
        return None
    if account.totp_secret and not _consume_totp_code(site, account.id, account.totp_secret, totp_code):
        return None
    return account


def create_session(site: Site, account: Account) -> str:
    """Return a new session id. Fails if the password has changed since `account` was read."""
    session_id = secrets.token_urlsafe(32)
    with site.write():
        if accounts.get_account(site, account.id).password_hash != account.password_hash:
            raise EdgefaceError("The password has just been changed. Sign in again.")
        accounts.insert_session(site, session_id, account.id, time.time() + SESSION_LIFETIME_SECONDS)
    return session_id


def create_account(site: Site, name: str, role: Role, password: str) -> Account:
    password_hash = _hash_password(password)
    with site.write():
        account = accounts.insert_account(site, name, role, password_hash)
        record_change(site, "account.create", f"{account.name}: {role}")
    return account


def _update_account(site: Site, account_id: str, action: str, **columns: object) -> Account:
    with site.write():
        accounts.update_account(site, account_id, **columns)
        account = accounts.get_account(site, account_id)
        record_change(site, action, f"{account.name}: {account.role}" if "role" in columns else account.name)
    return account


def set_password(site: Site, account_id: str, password: str) -> Account:
    """End every session of the account, and return the updated account."""
    password_hash = _hash_password(password)
    with site.write():
        accounts.delete_account_sessions(site, account_id)
        return _update_account(site, account_id, "account.password", password_hash=password_hash)


def set_role(site: Site, account_id: str, role: Role) -> None:
    _update_account(site, account_id, "account.role", role=role)


def enable_account(site: Site, account_id: str) -> None:
    _update_account(site, account_id, "account.enable", disabled=False)


def enable_totp(site: Site, account_id: str, secret: str, code: str) -> None:
    """Require TOTP at sign-in, provided that `code` shows that the authenticator holds `secret`."""
    with site.write():
        if not _consume_totp_code(site, account_id, secret, code):
            raise EdgefaceError("The code is incorrect or expired. Check the clocks of both devices.")
        _update_account(site, account_id, "account.totp_enable", totp_secret=secret)


def disable_totp(site: Site, account_id: str) -> None:
    _update_account(site, account_id, "account.totp_disable", totp_secret=None, totp_counter=0)


def remove_account(site: Site, account_id: str) -> list[str]:
    """Delete an account and its sessions. Return a warning for each API token that it created."""
    with site.write():
        name = accounts.get_account(site, account_id).name
        accounts.delete_account(site, account_id)
        record_change(site, "account.remove", name)
    return [
        f'{name} created the API token "{token.name}". Revoke it if they may have kept a copy.'
        for token in list_tokens(site)
        if token.created_by == name
    ]
