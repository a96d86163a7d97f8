"""The reconcile loop's threads for one door: one watches it, and one delivers to it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeface.errors import EdgefaceError
from edgeface.management.sync import delivery, network
from edgeface.management.sync.client import ConnectError, DoorClient, RefusedError, UnreachableError
from edgeface.management.sync.status import Observation
from edgeface.protocol.messages import PROTOCOL_VERSION, DoorReport
from edgeface.site.change_log import SYSTEM_ACTOR, set_actor_context
from edgeface.site.database import Site
from edgeface.site.doors import get_door, is_confirmed

_LONG_POLL_SECONDS = 25
_POLL_INTERVAL_SECONDS = 1.0  # For a door without long polling.
_MIN_POLL_INTERVAL_SECONDS = 0.2
_TIME_INTERVAL_SECONDS = 3600
_MIN_RETRY_SECONDS = 0.25
_MAX_RECONNECT_SECONDS = 1.0
_MAX_REFUSED_RETRY_SECONDS = 10.0
# A door logs each bundle that it refuses, so failed deliveries back off much further.
_MAX_DELIVERY_RETRY_SECONDS = 300.0
_MAX_COLLECTION_DELAY_SECONDS = 1.0
_SNAPSHOTS_PER_POLL = 5

_logger = logging.getLogger(__name__)


class DeliveryCounter:
    """Counts the deliveries in progress across all workers."""

    def __init__(self) -> None:
        self._count, self._condition = 0, threading.Condition()

    @contextmanager
    def count_delivery(self) -> Iterator[None]:
        with self._condition:
            self._count += 1
        try:
            yield
        finally:
            with self._condition:
                self._count -= 1
                if not self._count:
                    self._condition.notify_all()

    def wait_until_idle(self, timeout_seconds: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: not self._count, timeout_seconds)


class DoorWorker:
    """Delivery has its own thread, so that neither a long poll nor an event backlog delays a restriction.

    With `deliver` unset, the worker only watches the door and collects its events.
    """

    def __init__(
        self, site_directory: Path, client: DoorClient, deliveries: DeliveryCounter, *, deliver: bool
    ) -> None:
        self.observation = Observation()
        self._site_directory, self._client, self._deliver = site_directory, client, deliver
        self._stopped, self._delivery_due = threading.Event(), threading.Event()
        self._deliveries, self._observation_lock = deliveries, threading.Lock()
        self._threads: list[threading.Thread] = []
        self._collected_token: str | None = None
        self._time_due_at = self._models_due_at = 0.0
        self._start_thread(self._run_watcher)
        if deliver:
            self._start_thread(self._run_delivery)

    def request_delivery(self) -> None:
        self._delivery_due.set()

    def stop(self) -> None:
        self._stopped.set()
        self._delivery_due.set()
        self._client.close()

    def join(self, deadline: float) -> None:
        """Wait for the threads to end, until `deadline` on the monotonic clock."""
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _start_thread(self, target: Callable[[], None]) -> None:
        thread = threading.Thread(target=target, name=f"door {self._client.door_id}", daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def _update_observation(self, **changes: Any) -> None:
        with self._observation_lock:
            self.observation = replace(self.observation, **changes)

    def _run_watcher(self) -> None:
        retry_seconds = _MIN_RETRY_SECONDS
        while not self._stopped.is_set():
            started_at = time.monotonic()
            try:
                interval_seconds = self._poll_door()
            except Exception as error:
                _log_unexpected(error)
                self._record_poll_error(error)
                self._stopped.wait(retry_seconds)
                is_unreachable = isinstance(error, UnreachableError)
                max_seconds = _MAX_RECONNECT_SECONDS if is_unreachable else _MAX_REFUSED_RETRY_SECONDS
                retry_seconds = min(2 * retry_seconds, max_seconds)
            else:
                retry_seconds = _MIN_RETRY_SECONDS
                self._stopped.wait(started_at + interval_seconds - time.monotonic())

    def _record_poll_error(self, error: Exception) -> None:
        self._collected_token = None
        if isinstance(error, UnreachableError | RefusedError):
            since = self.observation.unreachable_since or time.time()
            self._update_observation(reachable=False, unreachable_since=since, connection_error=str(error))
        else:
            self._update_observation(connection_error=str(error))

    def _poll_door(self) -> float:
        """Wait for the door's next report and process it. Returns the minimum duration of this poll."""
        previous = self.observation
        report = self._fetch_report(previous)
        self._update_observation(
            reachable=True, report=report, reported_at=time.time(), unreachable_since=None
        )
        if previous.reachable and previous.report and previous.report.holdings != report.holdings:
            # Collecting the notice of a new bundle costs as much as sending it, so other doors go first.
            self._deliveries.wait_until_idle(_MAX_COLLECTION_DELAY_SECONDS)
        with Site.open(self._site_directory) as site:
            if self._deliver:
                self._schedule_delivery(site, report, has_reconnected=not previous.reachable)
            if not report.change_token or report.change_token != self._collected_token:
                self._client.collect_into(site)
            has_backlog = self._client.collect_snapshots(site, _SNAPSHOTS_PER_POLL)
        self._collected_token = None if has_backlog else report.change_token
        self._update_observation(connection_error=None)
        is_old = report.protocol_version < PROTOCOL_VERSION
        return _POLL_INTERVAL_SECONDS if is_old or has_backlog else _MIN_POLL_INTERVAL_SECONDS

    def _fetch_report(self, previous: Observation) -> DoorReport:
        now = time.monotonic()
        if self._deliver and (not previous.reachable or now >= self._time_due_at):
            self._time_due_at = now + _TIME_INTERVAL_SECONDS
            return self._client.send_time()
        if not self._collected_token:
            report = self._client.fetch_report()
        else:
            report = self._client.wait_for_change(self._collected_token, _LONG_POLL_SECONDS)
        if self._deliver and not report.health.clock_trusted:
            return self._client.send_time()
        return report

    def _schedule_delivery(self, site: Site, report: DoorReport, *, has_reconnected: bool) -> None:
        door = network.record_report(site, self._client.door_id, report)
        if delivery.is_current(site, door, report.holdings):
            self._update_observation(delivery_error=None)
        elif has_reconnected or self.observation.delivery_error is None:
            self.request_delivery()
        is_due = report.holdings.serial and time.monotonic() >= self._models_due_at
        if is_due and network.list_unsent_passive_models(site, report):
            self._models_due_at = time.monotonic() + _MAX_DELIVERY_RETRY_SECONDS
            self._start_thread(lambda: self._send_passive_models(report))

    def _send_passive_models(self, report: DoorReport) -> None:
        try:
            with Site.open(self._site_directory) as site:
                network.send_passive_models(site, self._client, report)
        except Exception as error:
            _log_unexpected(error)  # The door's status goes on naming the missing models.

    def _run_delivery(self) -> None:
        retry_seconds = None
        while True:
            self._delivery_due.wait(retry_seconds)
            self._delivery_due.clear()
            if self._stopped.is_set():
                return
            try:
                with (
                    self._deliveries.count_delivery(),
                    set_actor_context(SYSTEM_ACTOR),
                    Site.open(self._site_directory) as site,
                ):
                    self._deliver_once(site)
            except Exception as error:
                _log_unexpected(error)
                if isinstance(error, ConnectError):
                    # A hung door leaves the long poll open. End it, so that the watcher starts reconnecting.
                    self._client.abort_requests()
                # Without its traceback, which would keep the bundle in memory.
                self._update_observation(delivery_error=error.with_traceback(None))
                retry_seconds = min(
                    2 * (retry_seconds or _MAX_RECONNECT_SECONDS), _MAX_DELIVERY_RETRY_SECONDS
                )
            else:
                self._update_observation(delivery_error=None)
                retry_seconds = None

    def _deliver_once(self, site: Site) -> None:
        observation, door = self.observation, get_door(site, self._client.door_id)
        report = observation.report
        # While the long poll is open its last report is current, which saves a round trip.
        is_watched = observation.reachable and report and report.change_token == self._collected_token != ""
        if (
            not report
            or not is_watched
            or door.doubt
            or is_confirmed(site, door)
            or observation.delivery_error
        ):
            report = self._client.fetch_report()
        result = delivery.SyncResult(door.name)
        network.deliver_changes(site, self._client, report, result)
        if result.people is not None and get_door(site, door.id).confirmed_revision is None:
            raise EdgefaceError(" ".join(result.notes) or "The door did not confirm its bundle.")


def _log_unexpected(error: Exception) -> None:
    if not isinstance(error, network.SYNC_ERRORS):
        _logger.error("Unexpected error in the reconcile loop", exc_info=error)
