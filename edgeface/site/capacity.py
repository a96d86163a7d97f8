"""The most rows of each kind that a site accepts. Rows that are already stored are never refused."""

import sqlite3
from typing import Literal

from edgeface.errors import EdgefaceError

type LimitedTable = Literal["groups", "schedules", "holidays", "accounts", "api_tokens", "alert_rules"]

MAX_ROW_COUNTS: dict[LimitedTable, int] = {
    "groups": 5_000,
    "schedules": 1_000,
    "holidays": 5_000,
    "accounts": 1_000,
    "api_tokens": 1_000,
    "alert_rules": 100,
}


def require_capacity(db: sqlite3.Connection, table: LimitedTable) -> None:
    """Raise EdgefaceError if `table` is full. Call it in the transaction that inserts a row."""
    if db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] >= MAX_ROW_COUNTS[table]:
        noun = table.replace("_", " ").replace("api", "API")
        raise EdgefaceError(f"A site can have at most {MAX_ROW_COUNTS[table]:,} {noun}.")
