"""The reconcile loop: keeps every door equal to the site, and collects events as they happen."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol, Self

from edgeface.errors import EdgefaceError
from edgeface.management.sync.client import KEY_NAME, DoorClient, load_site_identity
from edgeface.management.sync.desired import release_expired_states
from edgeface.management.sync.network import SYNC_ERRORS
from edgeface.management.sync.status import DoorStatus, Observation, list_stored_statuses
from edgeface.management.sync.worker import DeliveryCounter, DoorWorker
from edgeface.site.change_log import SYSTEM_ACTOR, set_actor_context
from edgeface.site.collection import collect_local_events, refresh_events
from edgeface.site.database import Site
from edgeface.site.doors import Door, list_doors
from edgeface.site.events import SiteEvent, get_newest_event_id, list_events_collected_after
from edgeface.site.revisions import get_revision
from edgeface.storage.files import get_file_signature

_POLL_SECONDS = 0.05
_NOTIFY_POLL_SECONDS = 0.1
_STATUS_INTERVAL_SECONDS = 1.0
_EXPIRY_INTERVAL_SECONDS = 60.0
_ERROR_RETRY_SECONDS = 1.0
_UPGRADE_RETRY_SECONDS = 300.0
_STOP_TIMEOUT_SECONDS = 10.0
_EVENT_BATCH_SIZE = 1000
_CURSOR_SETTING = "notified_event_id"

_logger = logging.getLogger(__name__)


class ReconcileListener(Protocol):
    """Called on a thread that delivers nothing, with that thread's connection to the site."""

    def handle_events(self, site: Site, events: list[SiteEvent]) -> None:
        """Receive new events, inside the transaction that marks them as handled."""

    def handle_statuses(self, site: Site, statuses: list[DoorStatus]) -> None:
        """Receive every door's status, about once a second."""


class ReconcileLoop:
    """Runs on background threads between `start` and `stop`, and notices commits by any process.

    With `deliver` unset, it only watches the doors and collects their events. `upgrade` is called
    on a thread of its own, to re-extract outdated face references.
    """

    def __init__(
        self,
        site_directory: Path,
        listener: ReconcileListener | None = None,
        *,
        deliver: bool = True,
        upgrade: Callable[[Site], None] | None = None,
    ) -> None:
        self._site_directory, self._listener, self._deliver = site_directory, listener, deliver
        self._upgrade, self._deliveries = upgrade, DeliveryCounter()
        self._stopped, self._woken = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        # The maps are replaced, never modified, so other threads read them without a lock.
        self._workers: dict[str, tuple[object, DoorWorker]] = {}
        self._startup_failures: dict[str, Observation] = {}
        self._undelivered_since: dict[str, float] = {}
        self._status_due_at = self._expiry_due_at = 0.0
        self._data_version: int | None = None
        self._revision: int | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stop()

    def start(self) -> None:
        with Site.open(self._site_directory) as site:
            if self._listener and site.get_setting(_CURSOR_SETTING) is None:
                site.configure(**{_CURSOR_SETTING: get_newest_event_id(site)})
        for step in (self._reconcile_workers, self._notify_listener, self._upgrade_references):
            self._threads.append(threading.Thread(target=self._run_step_forever, args=(step,), daemon=True))
            self._threads[-1].start()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        workers = [worker for _, worker in self._workers.values()]
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.join(deadline)

    def wake(self) -> None:
        """Check for changes now instead of at the next poll."""
        self._woken.set()

    def list_statuses(self, site: Site) -> list[DoorStatus]:
        """Return every door's status without the network, using the caller's connection."""
        observations = {door_id: worker.observation for door_id, (_, worker) in self._workers.items()}
        return [
            replace(status, undelivered_since=self._undelivered_since.get(status.door.id, time.time()))
            if status.restrictions
            else status
            for status in list_stored_statuses(site, observations | self._startup_failures)
        ]

    def _run_step_forever(self, step: Callable[[Site], None]) -> None:
        last_message = None
        while not self._stopped.is_set():
            try:
                with set_actor_context(SYSTEM_ACTOR), Site.open(self._site_directory) as site:
                    while not self._stopped.is_set():
                        step(site)
            except Exception as error:
                if str(error) != last_message:
                    is_bug = not isinstance(error, SYNC_ERRORS)
                    _logger.error("The reconcile loop failed and will retry: %s", error, exc_info=is_bug)
                last_message, self._data_version = str(error), None
                self._stopped.wait(_ERROR_RETRY_SECONDS)

    def _reconcile_workers(self, site: Site) -> None:
        self._woken.clear()
        (data_version,) = site.db.execute("PRAGMA data_version").fetchone()
        if data_version != self._data_version or self._startup_failures:
            self._data_version = data_version
            self._update_workers(site)
            if (revision := get_revision(site)) != self._revision:
                self._revision = revision
                for _, worker in self._workers.values():
                    worker.request_delivery()
        self._woken.wait(_ERROR_RETRY_SECONDS if self._startup_failures else _POLL_SECONDS)

    def _update_workers(self, site: Site) -> None:
        """Run one worker for each door with an address, and replace it if its pairing changes."""
        key_signature = get_file_signature(site.directory / KEY_NAME)
        workers, failures = {}, {}
        for door in list_doors(site):
            pairing = door.address, door.certificate, key_signature
            if door.id in self._workers and self._workers[door.id][0] == pairing:
                workers[door.id] = self._workers[door.id]
            elif door.address:
                try:
                    workers[door.id] = pairing, self._create_worker(site, door)
                except (EdgefaceError, OSError) as error:
                    since = (
                        self._startup_failures.get(door.id, Observation()).unreachable_since or time.time()
                    )
                    failures[door.id] = Observation(
                        False, unreachable_since=since, connection_error=str(error)
                    )
        for door_id, entry in self._workers.items():
            if workers.get(door_id) is not entry:
                entry[1].stop()
        self._workers, self._startup_failures = workers, failures

    def _create_worker(self, site: Site, door: Door) -> DoorWorker:
        client = DoorClient(door, load_site_identity(site))
        return DoorWorker(site.directory, client, self._deliveries, deliver=self._deliver)

    def _upgrade_references(self, site: Site) -> None:
        """Re-extraction can take minutes. The workers deliver restrictions meanwhile."""
        if self._upgrade:
            self._upgrade(site)
        self._stopped.wait(_UPGRADE_RETRY_SECONDS)

    def _notify_listener(self, site: Site) -> None:
        now = time.monotonic()
        while self._listener and get_newest_event_id(site) > site.get_setting(_CURSOR_SETTING, 0):
            with site.write():
                cursor = site.get_setting(_CURSOR_SETTING, 0)
                events = list_events_collected_after(site, cursor, limit=_EVENT_BATCH_SIZE)
                self._listener.handle_events(site, events)
                site.configure(**{_CURSOR_SETTING: events[-1].id if events else get_newest_event_id(site)})
        if now >= self._status_due_at:
            self._status_due_at = now + _STATUS_INTERVAL_SECONDS
            statuses = self.list_statuses(site)
            self._undelivered_since = {
                s.door.id: s.undelivered_since for s in statuses if s.undelivered_since
            }
            if self._listener:
                self._listener.handle_statuses(site, statuses)
            release_expired_states()
            collect_local_events(site)
        if now >= self._expiry_due_at:
            self._expiry_due_at = now + _EXPIRY_INTERVAL_SECONDS
            refresh_events(site)
        self._stopped.wait(_NOTIFY_POLL_SECONDS)
