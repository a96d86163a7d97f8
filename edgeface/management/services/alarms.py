"""Alarms, which stay open until an operator acknowledges them."""

import json
from collections.abc import Iterable

from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.events import SiteEvent, load_events

_MAX_EVENT_ID = 2**63 - 1


def list_open_alarms(
    site: Site, limit: int = 100, door_id: str | None = None, offset: int = 0
) -> list[SiteEvent]:
    """Return the `limit` most recently collected open alarms, of one door or all, newest first."""
    ids = (
        "SELECT event_id FROM open_alarms CROSS JOIN events ON id = event_id"
        " WHERE ifnull(door_id = :door_id, 1) ORDER BY event_id DESC LIMIT :limit OFFSET :offset"
    )
    condition = f"events.id IN ({ids}) ORDER BY filed_at DESC, events.id DESC"
    return load_events(site, condition, {"limit": limit, "door_id": door_id, "offset": offset})


def count_open_alarms(site: Site) -> int:
    return int(site.db.execute("SELECT count(*) FROM open_alarms").fetchone()[0])


def acknowledge_alarms(site: Site, event_ids: Iterable[int]) -> int:
    """Acknowledge the alarms with these event ids. Returns how many of them were open."""
    return _close_alarms(site, "event_id IN (SELECT value FROM json_each(?))", json.dumps(list(event_ids)))


def acknowledge_all_alarms(site: Site, up_to_id: int | None = None) -> int:
    """Acknowledge every alarm, or only those up to the highest event id that the operator has seen."""
    max_id = _MAX_EVENT_ID if up_to_id is None else max(0, min(up_to_id, _MAX_EVENT_ID))
    return _close_alarms(site, "event_id <= ?", max_id)


def _close_alarms(site: Site, condition: str, parameter: object) -> int:
    with site.write() as db:
        query = f"DELETE FROM open_alarms WHERE {condition} RETURNING event_id"
        event_ids = sorted(row[0] for row in db.execute(query, (parameter,)))
        if event_ids:
            listed = ", ".join(map(str, event_ids)) if len(event_ids) <= 10 else f"{len(event_ids):,} in all"
            record_change(site, "alarm.acknowledge", f"events: {listed}")
    return len(event_ids)
