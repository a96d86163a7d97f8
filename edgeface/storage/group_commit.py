"""Group commit: small writes from many threads share one transaction, and so one set of fsync calls."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol

from edgeface.errors import EdgefaceError
from edgeface.storage.database import run_transaction


class Store(Protocol):
    """One thread's connection to the database in `directory`."""

    directory: Path
    db: sqlite3.Connection


type _Write = tuple[Callable[[Any], Any], Future[Any]]

_condition = threading.Condition()
_queues: defaultdict[Path, list[_Write]] = defaultdict(list)
_committing: set[Path] = set()


def commit_grouped[AnyStore: Store, Result](
    store: AnyStore, operation: Callable[[AnyStore], Result]
) -> Result:
    """Run `operation` atomically, and return its result once it is committed.

    It may run on another thread's connection, so it must use only the store that is passed to it.
    """
    if store.db.in_transaction:
        return operation(store)
    future, directory = Future[Result](), store.directory
    with _condition:
        _queues[directory].append((operation, future))
        _condition.wait_for(lambda: future.done() or directory not in _committing)
        if future.done():
            return future.result()
        _committing.add(directory)
        writes = _queues.pop(directory)
    try:
        _commit_writes(store, writes)
    except BaseException as error:
        for _, waiter in writes:
            if not waiter.done():
                waiter.set_exception(error)
    finally:
        with _condition:
            _committing.remove(directory)
            _condition.notify_all()
    return future.result()


def _commit_writes(store: Store, writes: list[_Write]) -> None:
    results = []
    with run_transaction(store.db) as db:
        for operation, future in writes:
            db.execute("SAVEPOINT operation")
            try:
                results.append((future, operation(store)))
            except (EdgefaceError, sqlite3.IntegrityError) as error:
                db.execute("ROLLBACK TO operation")
                future.set_exception(error)
            db.execute("RELEASE operation")
    for future, result in results:
        future.set_result(result)
