"""Queues alerts for the reconcile loop, and sends them from threads of its own."""

import logging
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from edgeface.access.decision import is_within_schedule
from edgeface.access.events import Kind
from edgeface.access.reasons import Reason
from edgeface.access.rules import Schedule
from edgeface.access.schedules import parse_spans
from edgeface.errors import EdgefaceError
from edgeface.management.alerts.messages import format_notification
from edgeface.management.alerts.transport import SEND_TIMEOUT_SECONDS, load_service, send_notification
from edgeface.management.sync.status import DoorStatus
from edgeface.site import alerts
from edgeface.site.alerts import Alert, AlertKind, AlertRule, QueuedAlert
from edgeface.site.database import Site
from edgeface.site.events import SiteEvent

logger = logging.getLogger(__name__)

OFFLINE_GRACE_SECONDS = 60.0
UNDELIVERED_GRACE_SECONDS = 15.0
MAX_INFORMATIONAL_AGE_SECONDS = 600.0
"""A bell or an arrival that is collected later than this raises no alert."""
MIN_RETRY_SECONDS = 2.0
MAX_RETRY_SECONDS = 300.0
MAX_INDIVIDUAL_ALERTS = 10
"""A longer backlog is sent as one digest."""

_MAX_DIGEST_ALERTS = 1000
_POLL_SECONDS = 1.0
_EXPIRY_INTERVAL_SECONDS = 3600.0
_LEASE_SECONDS = SEND_TIMEOUT_SECONDS + 5
_INFORMATIONAL_KINDS = frozenset({AlertKind.BELL, AlertKind.ARRIVAL})
_DEFAULT_DEDUPLICATION_SECONDS = 60.0
# An outage is identified by its start time, so it alerts once however long it lasts.
_DEDUPLICATION_SECONDS = {
    AlertKind.BELL: 15.0,
    AlertKind.ARRIVAL: 600.0,
    AlertKind.OFFLINE: 1.0,
    AlertKind.UNDELIVERED: 1.0,
}
_ALERT_KINDS_BY_EVENT: dict[tuple[Kind, str | None], AlertKind] = {
    (Kind.ALARM, Reason.FORCED_OPEN): AlertKind.FORCED_OPEN,
    (Kind.ALARM, Reason.HELD_OPEN): AlertKind.HELD_OPEN,
    (Kind.ALARM, Reason.DURESS): AlertKind.DURESS,
    (Kind.ALARM, Reason.TAMPER): AlertKind.TAMPER,
    (Kind.ALARM, Reason.FIRE): AlertKind.FIRE,
    (Kind.NOTICE, Reason.LOCKOUT_BEGAN): AlertKind.LOCKOUT,
    (Kind.NOTICE, Reason.BELL): AlertKind.BELL,
}


def _match_event(rule: AlertRule, site_event: SiteEvent, now: float) -> Alert | None:
    event = site_event.event
    is_arrival = event.kind is Kind.GRANTED and event.subject_id == rule.subject_id
    kind = AlertKind.ARRIVAL if is_arrival else _ALERT_KINDS_BY_EVENT.get((event.kind, event.reason))
    if kind is None or kind not in rule.kinds or site_event.id <= rule.after_event_id:
        return None
    if kind in _INFORMATIONAL_KINDS and now - site_event.filed_at > MAX_INFORMATIONAL_AGE_SECONDS:
        return None
    return Alert(kind, site_event.door, site_event.filed_at, event.subject_id)


def _list_status_alerts(status: DoorStatus, now: float) -> list[Alert]:
    conditions = (
        (AlertKind.OFFLINE, status.unreachable_since, OFFLINE_GRACE_SECONDS),
        (
            AlertKind.UNDELIVERED,
            status.undelivered_since if status.restrictions else None,
            UNDELIVERED_GRACE_SECONDS,
        ),
    )
    return [
        Alert(kind, status.door.name, since)
        for kind, since, grace_seconds in conditions
        if since is not None and now - since >= grace_seconds
    ]


def _is_within_hours(site: Site, rule: AlertRule, timestamp: float) -> bool:
    return rule.hours is None or is_within_schedule(
        Schedule(parse_spans(rule.hours)),
        datetime.fromtimestamp(timestamp, site.time_zone),
    )


def _acquire_due_alerts(site: Site, rule_id: int) -> list[QueuedAlert]:
    """Take the next notification's alerts. The lease keeps another process from sending them too."""
    with site.write():
        due_alerts = alerts.list_due_alerts(site, rule_id, time.time(), _MAX_DIGEST_ALERTS)
        batch = due_alerts if len(due_alerts) > MAX_INDIVIDUAL_ALERTS else due_alerts[:1]
        alerts.set_alerts_due_time(site, [queued.id for queued in batch], time.time() + _LEASE_SECONDS)
    return batch


def send_due_alerts(site: Site, rule_id: int) -> None:
    """Send until none of the rule's alerts is due. A failed one is rescheduled with exponential back-off."""
    while batch := _acquire_due_alerts(site, rule_id):
        queue_ids = [queued.id for queued in batch]
        title, body = format_notification(batch, site.time_zone)
        is_urgent = any(queued.alert.kind not in _INFORMATIONAL_KINDS for queued in batch)
        try:
            send_notification(alerts.get_alert_rule(site, rule_id).url, title, body, is_urgent=is_urgent)
        except EdgefaceError as error:
            delay = min(MIN_RETRY_SECONDS * 2 ** min(batch[0].attempt_count, 16), MAX_RETRY_SECONDS)
            with site.write():
                alerts.mark_alerts_failed(site, rule_id, queue_ids, str(error))
                alerts.set_alerts_due_time(site, queue_ids, time.time() + delay)
        else:
            alerts.mark_alerts_sent(site, rule_id, queue_ids, time.time())


class AlertDispatcher:
    """The reconcile loop's listener. Each rule sends on its own thread, so a slow one delays no other."""

    def __init__(self, site_directory: Path) -> None:
        self._site_directory = site_directory
        self._wake_event = threading.Event()
        self._is_stopping = False
        self._senders: dict[int, threading.Thread] = {}
        self._loaded_rule_ids: set[int] = set()
        self._next_expiry_time = 0.0
        self._thread = threading.Thread(target=self._dispatch_until_stopped, name="alerts", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._is_stopping = True
        self._wake_event.set()
        for thread in (self._thread, *self._senders.values()):
            thread.join(1)

    def handle_events(self, site: Site, events: Sequence[SiteEvent]) -> None:
        now = time.time()
        for rule in alerts.list_alert_rules(site):
            for event in events:
                alert = _match_event(rule, event, now)
                if alert and _is_within_hours(site, rule, alert.occurred_at):
                    self._enqueue_alert(site, rule, alert)

    def handle_statuses(self, site: Site, statuses: Sequence[DoorStatus]) -> None:
        now = time.time()
        status_alerts = [alert for status in statuses for alert in _list_status_alerts(status, now)]
        for rule in alerts.list_alert_rules(site) if status_alerts else ():
            if _is_within_hours(site, rule, now):
                for alert in status_alerts:
                    if alert.kind in rule.kinds:
                        self._enqueue_alert(site, rule, alert)

    def _enqueue_alert(self, site: Site, rule: AlertRule, alert: Alert) -> None:
        window_seconds = _DEDUPLICATION_SECONDS.get(alert.kind, _DEFAULT_DEDUPLICATION_SECONDS)
        if not alerts.is_duplicate_alert(site, rule.id, alert, window_seconds):
            alerts.enqueue_alert(site, rule.id, alert, time.time())
            self._wake_event.set()

    def _dispatch_until_stopped(self) -> None:
        while not self._is_stopping:
            try:
                with Site.open(self._site_directory) as site:
                    alerts.make_alerts_due(site)  # A killed process may have left leases behind.
                    while not self._is_stopping:
                        self._start_senders(site)
                        self._refresh_rules(site)
                        if self._wake_event.wait(_POLL_SECONDS):
                            self._wake_event.clear()
                            with site.write():  # Waits until the transaction that queued the alert commits.
                                pass
            except (EdgefaceError, OSError, sqlite3.Error) as error:
                logger.error("Failed to read the alert queue: %s", error)
                time.sleep(5 * _POLL_SECONDS)

    def _start_senders(self, site: Site) -> None:
        self._senders = {rule_id: thread for rule_id, thread in self._senders.items() if thread.is_alive()}
        for rule_id in alerts.list_due_rule_ids(site, time.time()):
            if rule_id not in self._senders:
                thread = threading.Thread(target=self._run_sender, args=(rule_id,), daemon=True)
                thread.start()
                self._senders = {**self._senders, rule_id: thread}

    def _refresh_rules(self, site: Site) -> None:
        """Load each new rule's plugin, so that an alarm never waits for imports, and expire old alerts."""
        rules = alerts.list_alert_rules(site)
        for rule in rules:
            if rule.id not in self._loaded_rule_ids:
                self._loaded_rule_ids.add(rule.id)
                with suppress(EdgefaceError):  # Sending reports the same error on the rule.
                    load_service(rule.url)
        if rules and time.monotonic() >= self._next_expiry_time:
            self._next_expiry_time = time.monotonic() + _EXPIRY_INTERVAL_SECONDS
            alerts.expire_alerts(site, time.time())

    def _run_sender(self, rule_id: int) -> None:
        try:
            with Site.open(self._site_directory) as site:
                send_due_alerts(site, rule_id)
        except (EdgefaceError, OSError, sqlite3.Error) as error:
            logger.error("Failed to send the alerts of rule %d: %s", rule_id, error)
