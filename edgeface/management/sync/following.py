"""Following events as they happen. Nothing is sent to the doors."""

import time
from collections.abc import Callable, Iterator

from edgeface.management.sync.reconcile import ReconcileLoop
from edgeface.site import events
from edgeface.site.database import Site
from edgeface.storage.database import run_transaction

_POLL_SECONDS = 0.25


def follow_events(
    site: Site, event_filter: events.EventFilter, backlog: int, report: Callable[[str], None]
) -> Iterator[events.SiteEvent]:
    """Yield the newest `backlog` events, then each new one. `report` receives connectivity changes."""
    with run_transaction(site.db, write=False):
        last_id, batch = (
            events.get_newest_event_id(site),
            events.find_events(site, event_filter, backlog)[::-1],
        )
    offline_ids: set[str] = set()
    with ReconcileLoop(site.directory, deliver=False) as loop:
        while True:
            yield from batch
            time.sleep(_POLL_SECONDS)
            for status in loop.list_statuses(site):
                door, is_offline = status.door, status.reachable is False
                if is_offline != (door.id in offline_ids) and event_filter.door_id in (None, door.id):
                    offline_ids ^= {door.id}
                    report(f"{door.name}: {status.problem if is_offline else 'reachable again.'}")
            with run_transaction(site.db, write=False):
                batch = events.list_events_collected_after(site, last_id, event_filter)
                last_id = max(last_id, events.get_newest_event_id(site))
