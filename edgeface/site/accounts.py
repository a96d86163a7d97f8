"""Accounts, their roles and their sessions."""

import hashlib
import sqlite3
import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from edgeface.errors import EdgefaceError
from edgeface.site.capacity import require_capacity
from edgeface.site.database import Site, generate_id
from edgeface.site.names import NotFoundError, build_name_key, clean_name


class Role(StrEnum):
    """In ascending order of privilege."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def contains_role(self, other: Self) -> bool:
        roles = list(Role)
        return roles.index(self) >= roles.index(other)


@dataclass(frozen=True)
class Account:
    id: str
    name: str
    role: Role
    disabled: bool
    created_at: float
    password_hash: str = field(repr=False)
    totp_secret: str | None = field(repr=False)


def compute_secret_digest(secret: str) -> str:
    """Hash a random session id or API token. Its entropy makes a slow hash unnecessary."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _build_account(row: sqlite3.Row) -> Account:
    return Account(
        row["id"],
        row["name"],
        Role(row["role"]),
        bool(row["disabled"]),
        row["created_at"],
        row["password_hash"],
        row["totp_secret"],
    )


def list_accounts(site: Site) -> list[Account]:
    return [_build_account(row) for row in site.db.execute("SELECT * FROM accounts ORDER BY name_key")]


def find_account(site: Site, name: str) -> Account | None:
    row = site.db.execute("SELECT * FROM accounts WHERE name_key = ?", (build_name_key(name),)).fetchone()
    return _build_account(row) if row else None


def get_account_by_name(site: Site, name: str) -> Account:
    if account := find_account(site, name):
        return account
    raise NotFoundError(f'There is no account named "{name}".')


def get_account(site: Site, account_id: str) -> Account:
    if row := site.db.execute("SELECT * FROM accounts WHERE id = ?", (account_id,)).fetchone():
        return _build_account(row)
    raise NotFoundError("That account has been removed.")


def insert_account(site: Site, name: str, role: Role, password_hash: str) -> Account:
    account_id, name = generate_id(), clean_name(name)
    with site.write() as db:
        if find_account(site, name):
            raise EdgefaceError(f'There is already an account named "{name}".')
        require_capacity(db, "accounts")
        db.execute(
            "INSERT INTO accounts (id, name, name_key, role, password_hash, created_at)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (account_id, name, build_name_key(name), role, password_hash, time.time()),
        )
        return get_account(site, account_id)


def update_account(site: Site, account_id: str, **columns: object) -> None:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    with site.write() as db:
        db.execute(f"UPDATE accounts SET {assignments} WHERE id = ?", [*columns.values(), account_id])


def delete_account(site: Site, account_id: str) -> None:
    with site.write() as db:
        db.execute("DELETE FROM accounts WHERE id = ?", (account_id,))


def advance_totp_counter(site: Site, account_id: str, counter: int) -> bool:
    """Store the TOTP time step `counter`. Return False if it or a later step has already been used."""
    with site.write() as db:
        query = "UPDATE accounts SET totp_counter = ?1 WHERE id = ?2 AND totp_counter < ?1"
        return db.execute(query, (counter, account_id)).rowcount == 1


def insert_session(site: Site, session_id: str, account_id: str, expires_at: float) -> None:
    with site.write() as db:
        db.execute("DELETE FROM sessions WHERE expires_at < ?", (time.time(),))
        row = (compute_secret_digest(session_id), account_id, expires_at)
        db.execute("INSERT INTO sessions VALUES (?, ?, ?)", row)


def find_session_account(site: Site, session_id: str) -> Account | None:
    """Return the enabled account of an unexpired session."""
    row = site.db.execute(
        "SELECT accounts.* FROM sessions JOIN accounts ON id = account_id"
        " WHERE digest = ? AND expires_at > ? AND NOT disabled",
        (compute_secret_digest(session_id), time.time()),
    ).fetchone()
    return _build_account(row) if row else None


def delete_session(site: Site, session_id: str) -> None:
    with site.write() as db:
        db.execute("DELETE FROM sessions WHERE digest = ?", (compute_secret_digest(session_id),))


def delete_account_sessions(site: Site, account_id: str) -> None:
    with site.write() as db:
        db.execute("DELETE FROM sessions WHERE account_id = ?", (account_id,))


def disable_server_credentials(site: Site) -> list[str]:
    """Disable every account and API token, and return one notice for each that was enabled.

    A restore calls this, because the backup may predate a removal, a revocation or a password change.
    """
    notices = []
    with site.write() as db:
        db.execute("DELETE FROM sessions")
        for table, noun, command in (("accounts", "account", "user"), ("api_tokens", "API token", "token")):
            rows = db.execute(f"UPDATE {table} SET disabled = 1 WHERE NOT disabled RETURNING name").fetchall()
            notices += [
                f'The {noun} "{name}" is disabled, because it may have been revoked since the backup. '
                f"Enable it with `edgeface-enroll {command} enable NAME`."
                for (name,) in rows
            ]
    return notices
