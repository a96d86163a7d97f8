"""Snapshots of bells, alarms and denials, from the doors that are set to take them."""

import json
import time
from collections.abc import Iterable

from edgeface.access.rules import DEFAULT_SNAPSHOT_RETENTION_DAYS
from edgeface.site.database import Site
from edgeface.site.door_rules import get_door_rules
from edgeface.site.events import DAY_SECONDS, get_event_doors
from edgeface.site.names import NotFoundError

MAX_SNAPSHOTS_PER_DOOR = 5_000
"""Limits the disk space that a stranger at the bell can fill."""

_OF_SUBJECTS = """event_id IN (
    SELECT id FROM events WHERE ifnull(subject_id, nearest_id) IN (SELECT value FROM json_each(:ids))
    UNION SELECT event_id FROM labels WHERE subject_id IN (SELECT value FROM json_each(:ids))
)"""


def list_pending_snapshots(site: Site, door_id: str) -> list[tuple[int, str]]:
    """Return the event id and the door's snapshot id of each snapshot that is still to be fetched."""
    query = """SELECT event_id, snapshot_id FROM snapshots INDEXED BY snapshots_pending
        WHERE door_id = ? AND jpeg IS NULL ORDER BY event_id DESC"""
    return [(row[0], row[1]) for row in site.db.execute(query, (door_id,))]


def store_snapshot(site: Site, event_id: int, jpeg: bytes | None) -> None:
    """Complete a pending snapshot, or delete it if `jpeg` is None. An erased one is not recreated."""
    with site.write() as db:
        if jpeg is None:
            db.execute("DELETE FROM snapshots WHERE event_id = ? AND jpeg IS NULL", (event_id,))
        else:
            db.execute("UPDATE snapshots SET jpeg = ? WHERE event_id = ?", (jpeg, event_id))


def get_snapshot(site: Site, event_id: int) -> bytes:
    """Return an event's JPEG. Raises NotFoundError."""
    query = "SELECT jpeg FROM snapshots WHERE event_id = ? AND jpeg IS NOT NULL"
    if 0 < event_id < 2**63 and (row := site.db.execute(query, (event_id,)).fetchone()):
        return bytes(row[0])
    raise NotFoundError(f"Event {event_id} has no snapshot. It may have expired.")


def list_subject_snapshots(site: Site, subject_id: str) -> dict[int, bytes]:
    """Map event ids to JPEGs, for the events that name the subject or were labelled as them.

    A stranger who merely resembled the subject is left out.
    """
    query = f"""SELECT event_id, jpeg FROM snapshots JOIN events ON id = event_id
        LEFT JOIN labels USING (event_id)
        WHERE {_OF_SUBJECTS} AND jpeg IS NOT NULL
            AND :id = iif(mark IS NULL, events.subject_id, labels.subject_id)"""
    return dict(site.db.execute(query, {"ids": json.dumps([subject_id]), "id": subject_id}).fetchall())


def erase_snapshots(site: Site, subject_ids: Iterable[str]) -> None:
    """Delete every snapshot that may show one of these subjects."""
    with site.write() as db:
        db.execute(f"DELETE FROM snapshots WHERE {_OF_SUBJECTS}", {"ids": json.dumps(list(subject_ids))})


def expire_snapshots(site: Site) -> None:
    """Delete each door's snapshots that are past its retention period or over MAX_SNAPSHOTS_PER_DOOR."""
    if not site.db.execute("SELECT 1 FROM snapshots").fetchone():
        return
    for door_id in get_event_doors(site).values():
        try:
            retention_days = get_door_rules(site, door_id).snapshot_retention_days
        except NotFoundError:
            retention_days = DEFAULT_SNAPSHOT_RETENTION_DAYS
        query = "SELECT filed_at FROM snapshots WHERE door_id = ? ORDER BY filed_at DESC LIMIT 1 OFFSET ?"
        excess_times = [row[0] for row in site.db.execute(query, (door_id, MAX_SNAPSHOTS_PER_DOOR))]
        source = "FROM snapshots WHERE door_id = ? AND filed_at <= ?"
        parameters = door_id, max([time.time() - retention_days * DAY_SECONDS, *excess_times])
        if site.db.execute(f"SELECT 1 {source} LIMIT 1", parameters).fetchone():
            with site.write() as db:
                db.execute(f"DELETE {source}", parameters)
