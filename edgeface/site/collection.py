"""Collecting the doors' audit logs into the site, each event exactly once."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from edgeface.access.events import Event, Kind
from edgeface.access.reasons import Reason
from edgeface.site.database import Site
from edgeface.site.erasure import erase_logged_cards
from edgeface.site.events import FACE_COLUMNS, expire_events, get_newest_event_id
from edgeface.site.snapshots import expire_snapshots
from edgeface.storage.group_commit import commit_grouped

# The protocol modules import pydantic, which commands that only read the site must not load.
if TYPE_CHECKING:
    from edgeface.protocol.hash_chain import Page, Position

LOCAL_DOOR = "local"
"""The id and the name of the door that `edgeface run --site` runs on this machine."""

TAMPERING_FAULTS = (Reason.EVENT_DAMAGED, Reason.EVENTS_MISSING, Reason.LOG_REPLACED, Reason.LOG_DAMAGED)
LOG_FAULTS = (*TAMPERING_FAULTS, Reason.EVENTS_DROPPED)
_MAX_GROUPED_ENTRIES = 100
_EVENT_COLUMNS = ("kind", "at", "clock_trusted", "method", "reason", "subject_id", "detail")
_COLUMNS = ("category", "door_id", "sequence", "digest", "filed_at", *_EVENT_COLUMNS, *FACE_COLUMNS)
_INSERT = f"INSERT OR IGNORE INTO events ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_INSERT_SNAPSHOT = """
    INSERT INTO snapshots (event_id, door_id, snapshot_id, filed_at)
    SELECT id, door_id, ?, filed_at FROM events
    WHERE id = ? AND ifnull(ifnull(subject_id, nearest_id), '') NOT IN (SELECT subject_id FROM erasures)
"""


@dataclass
class CollectionResult:
    events: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    """The number of new events for each of LOG_FAULTS."""


def get_collected_position(site: Site, door_id: str) -> "Position | None":
    from edgeface.protocol.hash_chain import Position

    query = "SELECT sequence, digest FROM logs WHERE door_id = ? AND sequence IS NOT NULL"
    row = site.db.execute(query, (door_id,)).fetchone()
    return Position(*row) if row else None


def collect_pages(site: Site, door_id: str, pages: "Iterable[Page]") -> CollectionResult:
    """Commit each page's events with the log position, so that a crash loses and duplicates nothing."""
    result = CollectionResult()
    for page in pages:
        if page.end == page.asked:
            continue
        if len(page.entries) <= _MAX_GROUPED_ENTRIES:
            added = commit_grouped(site, partial(_store_page, door_id=door_id, page=page))
        else:
            added = _store_page(site, door_id, page)
        result.events += len(added)
        result.faults.update(event.reason for event in added if event.reason in LOG_FAULTS)
    return result


def add_events(site: Site, door_id: str, events: "Iterable[tuple[Position | None, Event]]") -> list[Event]:
    """Store events, oldest first, each with its position in the door's log. Returns the new ones."""
    entries = list(events)
    filing_times = _compute_filing_times([event for _, event in entries])
    added = []
    with site.write() as db:
        db.execute("INSERT OR IGNORE INTO logs (door_id, name) VALUES (?1, ?1)", (door_id,))
        query = "SELECT kind, method, reason, id FROM event_categories WHERE door_id = ?"
        categories = {tuple(row[:3]): row[3] for row in db.execute(query, (door_id,))}
        for (position, event), filed_at in zip(entries, filing_times, strict=True):
            facets = (event.kind, event.method, event.reason)
            if facets not in categories:
                categories[facets] = _insert_category(db, door_id, facets)
            values = [categories[facets], door_id, *(position or (None, None)), filed_at]
            values += [getattr(event, column) for column in _EVENT_COLUMNS]
            values += [getattr(event.face, column, None) for column in FACE_COLUMNS]
            cursor = db.execute(_INSERT, values)
            if not cursor.rowcount:
                continue
            added.append(event)
            if event.kind is Kind.ALARM or event.reason in TAMPERING_FAULTS:
                db.execute("INSERT INTO open_alarms VALUES (?)", (cursor.lastrowid,))
            if event.snapshot_id:
                db.execute(_INSERT_SNAPSHOT, (event.snapshot_id, cursor.lastrowid))
    return added


def collect_local_events(site: Site) -> None:
    """Collect the log of `edgeface run --site`, if there is one."""
    if (site.directory / LOCAL_DOOR).is_dir():
        from edgeface.protocol.audit_log import AUDIT_LOG_NAME, AuditLog

        log = AuditLog(site.directory / LOCAL_DOOR / AUDIT_LOG_NAME)
        collect_pages(site, LOCAL_DOOR, log.iter_pages(get_collected_position(site, LOCAL_DOOR)))


def refresh_events(site: Site) -> None:
    """Collect the local door's log, and delete expired events and snapshots. Call before reading events."""
    collect_local_events(site)
    expire_events(site)
    expire_snapshots(site)


def _store_page(site: Site, door_id: str, page: "Page") -> list[Event]:
    from edgeface.protocol.hash_chain import iter_verified_events

    with site.write() as db:
        # Another process may have collected part of the page, or it may come from a stale USB drive.
        remainder = page.trim_to(get_collected_position(site, door_id))
        if remainder is None:
            return []
        previous_id = get_newest_event_id(site)
        added = add_events(site, door_id, iter_verified_events(remainder, time.time()))
        if any(event.reason == Reason.UNKNOWN_CARD for event in added):
            erase_logged_cards(site, previous_id)
        db.execute("UPDATE logs SET sequence = ?, digest = ? WHERE door_id = ?", (*remainder.end, door_id))
    return added


def _insert_category(db: sqlite3.Connection, door_id: str, facets: tuple[str | None, ...]) -> int | None:
    return db.execute("INSERT INTO event_categories VALUES (NULL, ?, ?, ?, ?)", (door_id, *facets)).lastrowid


def _compute_filing_times(events: list[Event]) -> list[float]:
    """Give an event with an untrusted clock the time of the next trusted event, or else the current time."""
    now = upper_bound = time.time()
    filing_times = []
    for event in reversed(events):
        if event.clock_trusted:
            upper_bound = min(now, event.at)
        filing_times.append(upper_bound)
    return filing_times[::-1]
