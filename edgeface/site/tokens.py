"""API tokens. Only a token's digest is stored."""

import sqlite3
import time
from dataclasses import dataclass

from edgeface.errors import EdgefaceError
from edgeface.site.accounts import Role, compute_secret_digest
from edgeface.site.capacity import require_capacity
from edgeface.site.database import Site, generate_id
from edgeface.site.names import NotFoundError, build_name_key, clean_name


@dataclass(frozen=True)
class ApiToken:
    id: str
    name: str
    role: Role
    disabled: bool
    created_by: str
    created_at: float


def _build_token(row: sqlite3.Row) -> ApiToken:
    return ApiToken(
        row["id"], row["name"], Role(row["role"]), bool(row["disabled"]), row["created_by"], row["created_at"]
    )


def _find_token(site: Site, condition: str, value: str) -> ApiToken | None:
    row = site.db.execute(f"SELECT * FROM api_tokens WHERE {condition}", (value,)).fetchone()
    return _build_token(row) if row else None


def list_tokens(site: Site) -> list[ApiToken]:
    return [_build_token(row) for row in site.db.execute("SELECT * FROM api_tokens ORDER BY name_key")]


def get_token(site: Site, token_id: str) -> ApiToken:
    if token := _find_token(site, "id = ?", token_id):
        return token
    raise NotFoundError("That API token has been revoked.")


def get_token_by_name(site: Site, name: str) -> ApiToken:
    if token := _find_token(site, "name_key = ?", build_name_key(name)):
        return token
    raise NotFoundError(f'There is no API token named "{name}".')


def find_enabled_token(site: Site, secret: str) -> ApiToken | None:
    return _find_token(site, "digest = ? AND NOT disabled", compute_secret_digest(secret))


def insert_token(site: Site, name: str, role: Role, secret: str, created_by: str) -> ApiToken:
    token_id, name, name_key = generate_id(), clean_name(name), build_name_key(name)
    with site.write() as db:
        if _find_token(site, "name_key = ?", name_key):
            raise EdgefaceError(f'There is already an API token named "{name}".')
        require_capacity(db, "api_tokens")
        db.execute(
            "INSERT INTO api_tokens (id, name, name_key, role, digest, created_by, created_at)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (token_id, name, name_key, role, compute_secret_digest(secret), created_by, time.time()),
        )
        return get_token(site, token_id)


def mark_token_enabled(site: Site, token_id: str) -> None:
    with site.write() as db:
        db.execute("UPDATE api_tokens SET disabled = 0 WHERE id = ?", (token_id,))


def delete_token(site: Site, token_id: str) -> None:
    with site.write() as db:
        db.execute("DELETE FROM api_tokens WHERE id = ?", (token_id,))
