"""A door's audit log: hash-chained, bounded, and rebuilt if its file is corrupt."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from edgeface.access.events import Event, Kind
from edgeface.access.reasons import Reason
from edgeface.errors import EdgefaceError
from edgeface.protocol.hash_chain import Entry, Page, Position, build_next_entry, parse_event, serialize_event
from edgeface.storage.database import NewerSchemaError, decode_lenient, open_database, run_transaction
from edgeface.storage.files import erase_file, get_draft_path

CAPACITY = 500_000
MAX_PAGE_ENTRIES = 5_000
AUDIT_LOG_NAME = "audit.db"
_SCHEMA_DIRECTORY = Path(__file__).with_name("audit_schema")
_SECONDS_PER_DAY = 86_400
_MAX_PLAUSIBLE_SCHEMA_VERSION = 100
# A full or busy disk is not corruption. A corrupt table definition gives SQLITE_ERROR.
_CORRUPTION_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}
_SELECT_ENTRIES = (
    "SELECT sequence, CAST(ifnull(body, '') AS TEXT), CAST(ifnull(digest, '') AS TEXT) FROM entries"
)


class AuditLog:
    """Thread-safe and process-safe. Each call reopens the file, so none writes to a replaced one.

    Every method raises NewerSchemaError, and leaves the file untouched, if a later release wrote it.
    """

    def __init__(self, path: Path, capacity: int = CAPACITY) -> None:
        self.path = path
        self.damaged_path = path.with_name(path.name + ".damaged")
        self._capacity = capacity
        self._lock = FileLock(path.with_name(path.name + ".lock"), mode=0o600)

    def append(self, events: Iterable[Event]) -> Position:
        """Commit `events` atomically, delete the oldest entries beyond the capacity, and return the head."""
        bodies = [serialize_event(event) for event in events]

        def write_entries(db: sqlite3.Connection) -> Position:
            with run_transaction(db):
                head = _append_bodies(db, bodies)
                _delete_through(db, head.sequence - self._capacity)
            return head

        return self._run_action(write_entries)

    def read_page(self, position: Position | None = None, limit: int = MAX_PAGE_ENTRIES) -> Page:
        """Return the entries after `position`, or the oldest entries if the log does not contain it."""
        return self._run_action(lambda db: _read_page(db, position, limit))

    def read_head(self) -> Position:
        """Return the position of the newest entry."""
        return self._run_action(lambda db: _read_end(db, "head"))

    def iter_events(self) -> Iterator[Event]:
        """Yield every readable event, oldest first."""
        for page in self.iter_pages(None):
            yield from filter(None, map(parse_event, page.entries))

    def iter_pages(self, position: Position | None) -> Iterator[Page]:
        page = self.read_page(position)
        yield page
        while page.more:
            page = self.read_page(page.end)
            yield page

    def prune(self, now: float, retention_days: int) -> None:
        """Delete the expired events. `now` is Unix time from a trusted clock."""
        cutoff = now - retention_days * _SECONDS_PER_DAY
        while self._run_action(lambda db: _delete_expired_batch(db, cutoff)):
            time.sleep(0.1)  # Lets a waiting writer acquire the lock.
        if self.damaged_path.exists() and self.damaged_path.stat().st_mtime < cutoff:
            erase_file(self.damaged_path)

    def erase(self) -> None:
        with self._lock:
            for path in (self.path, self.damaged_path, get_draft_path(self.path)):
                erase_file(path)

    def _run_action[Result](self, action: Callable[[sqlite3.Connection], Result]) -> Result:
        with self._lock:
            try:
                with closing(_open_log(self.path)) as db:
                    return action(db)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in _CORRUPTION_CODES:
                    raise
                self._replace_damaged_file(str(error))
            except NewerSchemaError:
                with closing(_open_without_migration(self.path)) as db:
                    (version,) = db.execute("PRAGMA user_version").fetchone()
                if version <= _MAX_PLAUSIBLE_SCHEMA_VERSION:
                    raise
                self._replace_damaged_file(f"the schema version is {version}")
            except (UnicodeDecodeError, EdgefaceError) as error:  # A corrupt schema.
                self._replace_damaged_file(str(error))
            with closing(_open_log(self.path)) as db:
                return action(db)

    def _replace_damaged_file(self, cause: str) -> None:
        """Keep the file as `damaged_path`, and continue in a new one with the entries that are readable."""
        draft = get_draft_path(self.path)
        erase_file(draft)
        with closing(_open_log(draft)) as new_db, run_transaction(new_db):
            with closing(_open_without_migration(self.path)) as damaged:
                _copy_readable_entries(damaged, new_db)
            detail = f"{cause}; kept as {self.damaged_path.name}"
            report = Event(
                Kind.FAULT, time.time(), clock_trusted=False, reason=Reason.LOG_DAMAGED, detail=detail
            )
            _append_bodies(new_db, [serialize_event(report)])
        erase_file(self.damaged_path)
        # A link and not a rename, so that a crash here does not leave the door without a log.
        self.damaged_path.hardlink_to(self.path)
        draft.replace(self.path)


def _open_log(path: Path) -> sqlite3.Connection:
    db = open_database(path, _SCHEMA_DIRECTORY)
    db.text_factory = decode_lenient
    return db


def _open_without_migration(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path)
    db.text_factory = decode_lenient
    return db


def _read_end(db: sqlite3.Connection, name: str) -> Position:
    row = db.execute("SELECT sequence, digest FROM ends WHERE name = ?", (name,)).fetchone()
    if row is None or not isinstance(row[0], int) or not isinstance(row[1], str):
        raise sqlite3.DatabaseError(f"the log's {name} is unreadable")
    return Position(*row)


def _write_end(db: sqlite3.Connection, name: str, position: Position) -> None:
    db.execute("UPDATE ends SET sequence = ?, digest = ? WHERE name = ?", (*position, name))


def _select_entries(db: sqlite3.Connection, clause: str, *values: int) -> Iterator[Entry]:
    return map(Entry._make, db.execute(f"{_SELECT_ENTRIES} {clause}", values))


def _append_bodies(db: sqlite3.Connection, bodies: Iterable[str]) -> Position:
    head = _read_end(db, "head")
    for body in bodies:
        entry = build_next_entry(head, body)
        try:
            db.execute("INSERT INTO entries VALUES (?, ?, ?)", entry)
        except sqlite3.IntegrityError:
            raise sqlite3.DatabaseError("the log's head is behind its entries") from None
        head = entry.position
    _write_end(db, "head", head)
    return head


def _delete_through(db: sqlite3.Connection, sequence: int) -> None:
    for last in list(_select_entries(db, "WHERE sequence <= ? ORDER BY sequence DESC LIMIT 1", sequence)):
        db.execute("DELETE FROM entries WHERE sequence <= ?", (last.sequence,))
        _write_end(db, "tail", last.position)


def _delete_expired_batch(db: sqlite3.Connection, cutoff: float) -> bool:
    """Delete up to a page of expired entries, and return whether more may remain.

    An entry with an untrusted timestamp expires with the next trusted one.
    """
    oldest = last_expired = 0
    for entry in _select_entries(db, "ORDER BY sequence"):
        oldest = oldest or entry.sequence
        event = parse_event(entry)
        if event and event.clock_trusted:
            if event.at >= cutoff or last_expired > oldest + MAX_PAGE_ENTRIES:
                break
            last_expired = entry.sequence
    if last_expired:
        with run_transaction(db):
            _delete_through(db, last_expired)
    return last_expired > oldest + MAX_PAGE_ENTRIES


def _contains_position(db: sqlite3.Connection, position: Position) -> bool:
    nearby = list(_select_entries(db, "WHERE sequence >= ? ORDER BY sequence LIMIT 2", position.sequence))
    return any(entry.position == position or entry.is_successor_of(position) for entry in nearby)


def _read_page(db: sqlite3.Connection, requested: Position | None, limit: int) -> Page:
    head = _read_end(db, "head")
    start = (
        requested
        if requested and (requested == head or _contains_position(db, requested))
        else _read_end(db, "tail")
    )
    entries = list(_select_entries(db, "WHERE sequence > ? ORDER BY sequence LIMIT ?", start.sequence, limit))
    if [entry.sequence for entry in entries] != sorted({entry.sequence for entry in entries}):
        raise sqlite3.DatabaseError("the log's entries are out of order")
    last_sequence = entries[-1].sequence if entries else start.sequence
    if last_sequence < head.sequence and len(entries) < limit:
        # The newest entries are missing. An empty entry at the head's position exposes the gap.
        return Page(requested, start, (*entries, Entry(head.sequence, "", head.digest)), more=False)
    return Page(requested, start, tuple(entries), more=last_sequence < head.sequence)


def _copy_readable_entries(damaged: sqlite3.Connection, new_db: sqlite3.Connection) -> None:
    """Copy entries from both ends up to the corruption. They keep their positions, so a gap is detected."""
    for order in ("ASC", "DESC"):
        for entry in _iter_readable_entries(damaged, order):
            new_db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", entry)
    for name in ("tail", "head"):
        with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
            _write_end(new_db, name, _read_end(damaged, name))
    head = _read_end(new_db, "head")
    for last in list(
        _select_entries(new_db, "WHERE sequence > ? ORDER BY sequence DESC LIMIT 1", head.sequence)
    ):
        _write_end(new_db, "head", last.position)


def _iter_readable_entries(damaged: sqlite3.Connection, order: str) -> Iterator[Entry]:
    with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
        yield from _select_entries(damaged, f"ORDER BY sequence {order}")
