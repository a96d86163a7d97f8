"""Looking up people, groups and schedules by name."""

import sqlite3
from difflib import get_close_matches
from typing import Literal

from edgeface.errors import EdgefaceError
from edgeface.site.name_keys import MAX_NAME_LENGTH, build_name_key, clean_name, clean_text

__all__ = ["MAX_NAME_LENGTH", "NotFoundError", "build_name_key", "clean_name", "clean_text"]

type Table = Literal["groups", "schedules"]
_NOUN_BY_TABLE = {"subjects": "person", "groups": "group", "schedules": "schedule"}
_MIN_SUGGESTION_SIMILARITY = 0.75


class NotFoundError(EdgefaceError):
    """No row has that name or id."""


def find_id(db: sqlite3.Connection, table: Table, name: str) -> str | None:
    row = db.execute(f"SELECT id FROM {table} WHERE name_key = ?", (build_name_key(name),)).fetchone()
    return None if row is None else str(row[0])


def require_id(db: sqlite3.Connection, table: Table, name: str) -> str:
    """Return the id of the row called `name`, or raise NotFoundError."""
    if (row_id := find_id(db, table, name)) is None:
        raise build_not_found_error(db, table, name)
    return row_id


def build_not_found_error(
    db: sqlite3.Connection, table: Table | Literal["subjects"], name: str
) -> NotFoundError:
    """Return an error that suggests the most similar name in `table`, if any is similar."""
    names_by_key = {row[0].casefold(): row[0] for row in db.execute(f"SELECT name FROM {table}")}
    matches = get_close_matches(name.casefold(), names_by_key, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY)
    suggestion = f' Did you mean "{names_by_key[matches[0]]}"?' if matches else ""
    return NotFoundError(f'There is no {_NOUN_BY_TABLE[table]} named "{name}".{suggestion}')


def require_unused(db: sqlite3.Connection, table: Table, name: str, except_id: str | None = None) -> None:
    if find_id(db, table, name) not in (None, except_id):
        raise EdgefaceError(f'There is already a {_NOUN_BY_TABLE[table]} named "{name}".')


def rename_row(db: sqlite3.Connection, table: Table, row_id: str, name: str) -> None:
    name = clean_name(name)
    require_unused(db, table, name, row_id)
    db.execute(
        f"UPDATE {table} SET name = ?1, name_key = ?2 WHERE id = ?3 AND name != ?1",
        (name, build_name_key(name), row_id),
    )
