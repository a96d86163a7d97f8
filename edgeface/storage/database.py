"""SQLite files that are private, durable and versioned."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgeface.errors import EdgefaceError

_BUSY_TIMEOUT_SECONDS = 60

# Not WAL: the SQLite in both Raspberry Pi OS releases can corrupt a WAL file that two connections write,
# and a WAL keeps copies of erased rows.
_PRAGMAS = ("journal_mode=DELETE", "synchronous=EXTRA", "foreign_keys=ON", "secure_delete=ON")


class NewerSchemaError(EdgefaceError):
    """The database was written by a later release."""


def open_database(path: Path, schema_directory: Path) -> sqlite3.Connection:
    """Open or create a database and migrate it.

    `schema_directory` has a subdirectory for each version (1, 2, ...), whose SQL files migrate from the
    previous version. Raises NewerSchemaError, and changes nothing, if the file's version is higher.
    """
    if not path.exists():
        path.touch(mode=0o600)
    db = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    try:
        for pragma in _PRAGMAS:
            db.execute(f"PRAGMA {pragma}")
        _migrate_schema(db, path, schema_directory)
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def run_transaction(db: sqlite3.Connection, *, write: bool = True) -> Iterator[sqlite3.Connection]:
    """Commit on success and roll back on an exception. A nested call joins the outer transaction."""
    if db.in_transaction:
        yield db
        return
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    with db:
        yield db


def decode_lenient(raw: bytes) -> str:
    """A `text_factory` under which one damaged value does not fail a whole query."""
    return raw.decode(errors="replace")


def _get_version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _split_statements(script: str) -> Iterator[str]:
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement


def _migrate_schema(db: sqlite3.Connection, path: Path, schema_directory: Path) -> None:
    latest_version = max(
        int(directory.name) for directory in schema_directory.iterdir() if directory.name.isdigit()
    )
    if _get_version(db) > latest_version:
        raise NewerSchemaError(f"{path} was written by a newer edgeface. Upgrade edgeface to open it.")
    if _get_version(db) == latest_version:
        return
    with run_transaction(db):
        for version in range(_get_version(db) + 1, latest_version + 1):
            for script in sorted((schema_directory / str(version)).glob("*.sql")):
                # executescript() would commit first, and a migration must be atomic.
                for statement in _split_statements(script.read_text(encoding="utf-8")):
                    db.execute(statement)
        db.execute(f"PRAGMA user_version={latest_version}")
