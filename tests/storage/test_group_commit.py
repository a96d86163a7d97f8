import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

from edgeface.errors import EdgefaceError
from edgeface.storage.group_commit import commit_grouped


def test_commit_grouped_rolls_back_only_failed_operations(tmp_path):
    def open_connection():
        return closing(sqlite3.connect(tmp_path / "test.db", timeout=60, isolation_level=None))

    def insert_value(store, value):
        store.db.execute("INSERT INTO numbers VALUES (?)", (value,))
        if value % 3 == 0:
            raise EdgefaceError("refused")
        return value

    def submit_value(value):
        with open_connection() as db:
            store = SimpleNamespace(directory=tmp_path, db=db)
            try:
                return commit_grouped(store, lambda writer: insert_value(writer, value))
            except EdgefaceError:
                return None

    with open_connection() as db, ThreadPoolExecutor(20) as pool:
        db.execute("CREATE TABLE numbers (value)")
        assert list(pool.map(submit_value, range(100))) == [
            value if value % 3 else None for value in range(100)
        ]
        assert sorted(row[0] for row in db.execute("SELECT * FROM numbers")) == [
            v for v in range(100) if v % 3
        ]
