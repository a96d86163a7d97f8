"""Alert rules, and the persistent queue of alerts."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from edgeface.site.capacity import require_capacity
from edgeface.site.database import Site
from edgeface.site.names import NotFoundError

QUEUE_RETENTION_SECONDS = 7 * 86_400

_SELECT_RULES = """
    SELECT alert_rules.*, subjects.name AS subject_name,
        (SELECT count(*) FROM alert_queue WHERE rule_id = alert_rules.id AND due_at IS NOT NULL) AS pending
    FROM alert_rules LEFT JOIN subjects ON subjects.id = subject_id
"""


class AlertKind(StrEnum):
    FORCED_OPEN = "forced_open"
    HELD_OPEN = "held_open"
    DURESS = "duress"
    TAMPER = "tamper"
    FIRE = "fire"
    LOCKOUT = "lockout"
    OFFLINE = "offline"
    UNDELIVERED = "undelivered"
    BELL = "bell"
    ARRIVAL = "arrival"


@dataclass(frozen=True)
class AlertRule:
    id: int
    url: str = field(repr=False)
    destination: str
    """The service's name and host, which are safe to display."""
    kinds: tuple[AlertKind, ...]
    subject_id: str | None
    subject_name: str | None
    hours: str | None
    after_event_id: int
    last_sent_at: float | None
    last_error: str | None
    pending_count: int


@dataclass(frozen=True)
class Alert:
    kind: AlertKind
    door_name: str
    occurred_at: float
    subject_id: str | None = None


@dataclass(frozen=True)
class QueuedAlert:
    id: int
    alert: Alert
    subject_name: str | None
    attempt_count: int


def _build_rule(row: sqlite3.Row) -> AlertRule:
    return AlertRule(
        row["id"],
        row["url"],
        row["destination"],
        tuple(map(AlertKind, json.loads(row["kinds"]))),
        row["subject_id"],
        row["subject_name"],
        row["hours"],
        row["after_event_id"],
        row["last_sent_at"],
        row["last_error"],
        row["pending"],
    )


def list_alert_rules(site: Site) -> list[AlertRule]:
    return [_build_rule(row) for row in site.db.execute(f"{_SELECT_RULES} ORDER BY alert_rules.id")]


def get_alert_rule(site: Site, rule_id: int) -> AlertRule:
    for rule in list_alert_rules(site):
        if rule.id == rule_id:
            return rule
    raise NotFoundError(f"There is no alert rule {rule_id}.")


def insert_alert_rule(
    site: Site,
    url: str,
    destination: str,
    kinds: Collection[AlertKind],
    subject_id: str | None,
    hours: str | None,
) -> AlertRule:
    """The rule applies only to events that are collected after this call."""
    kinds_json = json.dumps([kind for kind in AlertKind if kind in kinds])
    with site.write() as db:
        require_capacity(db, "alert_rules")
        cursor = db.execute(
            "INSERT INTO alert_rules (url, destination, kinds, subject_id, hours, after_event_id)"
            " SELECT ?, ?, ?, ?, ?, ifnull(max(id), 0) FROM events",
            (url, destination, kinds_json, subject_id, hours),
        )
        return get_alert_rule(site, cursor.lastrowid or 0)


def delete_alert_rule(site: Site, rule_id: int) -> None:
    with site.write() as db:
        db.execute("DELETE FROM alert_rules WHERE id = ?", (rule_id,))


def is_duplicate_alert(site: Site, rule_id: int, alert: Alert, window_seconds: float) -> bool:
    """Return whether the rule has an alert of the same kind, door and subject within `window_seconds`."""
    earliest, latest = alert.occurred_at - window_seconds, alert.occurred_at + window_seconds
    row = site.db.execute(
        "SELECT 1 FROM alert_queue WHERE rule_id = ? AND kind = ? AND door_name = ?"
        " AND occurred_at BETWEEN ? AND ? AND subject_id IS ?",
        (rule_id, alert.kind, alert.door_name, earliest, latest, alert.subject_id),
    ).fetchone()
    return row is not None


def enqueue_alert(site: Site, rule_id: int, alert: Alert, now: float) -> None:
    with site.write() as db:
        db.execute(
            "INSERT INTO alert_queue (rule_id, kind, door_name, subject_id, occurred_at, queued_at, due_at)"
            " SELECT id, ?2, ?3, ?4, ?5, ?6, 0 FROM alert_rules WHERE id = ?1",
            (rule_id, alert.kind, alert.door_name, alert.subject_id, alert.occurred_at, now),
        )


def list_due_rule_ids(site: Site, now: float) -> list[int]:
    query = "SELECT DISTINCT rule_id FROM alert_queue INDEXED BY alert_queue_by_due_time WHERE due_at <= ?"
    return [rule_id for (rule_id,) in site.db.execute(query, (now,))]


def list_due_alerts(site: Site, rule_id: int, now: float, limit: int) -> list[QueuedAlert]:
    """Return the alerts with the fewest attempts first, so that a backlog does not delay a new alarm."""
    rows = site.db.execute(
        """SELECT alert_queue.id, kind, door_name, occurred_at, subject_id, subjects.name, attempt_count
        FROM alert_queue INDEXED BY alert_queue_by_due_time LEFT JOIN subjects ON subjects.id = subject_id
        WHERE due_at <= ? AND rule_id = ? ORDER BY attempt_count, alert_queue.id LIMIT ?""",
        (now, rule_id, limit),
    )
    return [
        QueuedAlert(queue_id, Alert(AlertKind(kind), door_name, occurred_at, subject_id), name, attempt_count)
        for queue_id, kind, door_name, occurred_at, subject_id, name, attempt_count in rows
    ]


def mark_alerts_sent(site: Site, rule_id: int, queue_ids: Iterable[int], now: float) -> None:
    with site.write() as db:
        db.executemany("UPDATE alert_queue SET due_at = NULL WHERE id = ?", zip(queue_ids))
        db.execute("UPDATE alert_rules SET last_sent_at = ?, last_error = NULL WHERE id = ?", (now, rule_id))


def set_alerts_due_time(site: Site, queue_ids: Iterable[int], due_at: float) -> None:
    with site.write() as db:
        db.executemany(
            "UPDATE alert_queue SET due_at = ? WHERE id = ? AND due_at IS NOT NULL",
            [(due_at, queue_id) for queue_id in queue_ids],
        )


def make_alerts_due(site: Site) -> None:
    if site.db.execute("SELECT 1 FROM alert_queue WHERE due_at > 0").fetchone():
        with site.write() as db:
            db.execute("UPDATE alert_queue SET due_at = 0 WHERE due_at > 0")


def mark_alerts_failed(site: Site, rule_id: int, queue_ids: Iterable[int], error: str) -> None:
    with site.write() as db:
        db.executemany(
            "UPDATE alert_queue SET attempt_count = attempt_count + 1 WHERE id = ?", zip(queue_ids)
        )
        db.execute("UPDATE alert_rules SET last_error = ? WHERE id = ?", (error, rule_id))


def expire_alerts(site: Site, now: float) -> None:
    with site.write() as db:
        db.execute("DELETE FROM alert_queue WHERE queued_at < ?", (now - QUEUE_RETENTION_SECONDS,))
