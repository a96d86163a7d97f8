"""The site's revision: a counter of the changes that can alter a bundle."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from edgeface.site.database import Site


def get_revision(site: Site) -> int:
    return int(site.db.execute("SELECT number FROM revision").fetchone()[0])


@contextmanager
def track_changes(site: Site) -> Iterator[sqlite3.Connection]:
    """Run a write transaction that increments the revision if it modifies any row."""
    with site.write() as db:
        initial_change_count = db.total_changes
        yield db
        if db.total_changes != initial_change_count:
            db.execute("UPDATE revision SET number = number + 1")
