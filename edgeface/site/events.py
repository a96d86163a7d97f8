"""Queries over the events that the site has collected from its doors."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.access.reasons import Reason
from edgeface.site.database import Site
from edgeface.site.names import NotFoundError
from edgeface.storage.database import decode_lenient

FACE_COLUMNS = tuple(field.name for field in fields(FaceEvidence))
DAY_SECONDS = 86_400
_BATCH_SIZE = 2_000
_COLUMN_BATCH_SIZE = 500
"""Small enough for a batch's objects to stay in the CPU's cache while it is encoded."""
_EXPIRY_BATCH_SIZE = 20_000
_EXPIRY_PAUSE_SECONDS = 0.11
"""A connection that waits for the lock tries again every 0.1 s."""
_SAMPLE_SIZE = 1_000
_MIN_SCAN_SHARE = 0.1
"""For a filter that matches more of the events than this, a scan by time is faster than merging indexes."""
HAS_SNAPSHOT = "(SELECT typeof(jpeg) = 'blob' FROM snapshots WHERE event_id = events.id)"
_SELECT_EVENTS = f"""
    SELECT events.id, door_id, logs.name, filed_at, subject.name, nearest.name, {HAS_SNAPSHOT},
        kind, at, clock_trusted, method, reason, subject_id, detail, {", ".join(FACE_COLUMNS)}
    FROM events
    JOIN logs USING (door_id)
    LEFT JOIN subjects AS subject ON subject.id = subject_id
    LEFT JOIN subjects AS nearest ON nearest.id = nearest_id
"""
_IN_JSON_ARRAY = "IN (SELECT value FROM json_each(:subject_ids))"
_PERSON_CONDITION = f"ifnull(subject_id, nearest_id) {_IN_JSON_ARRAY}"
_LABEL_CONDITION = f"id IN (SELECT event_id FROM labels WHERE subject_id {_IN_JSON_ARRAY})"
_SUBJECT_CONDITION = f"({_PERSON_CONDITION} OR {_LABEL_CONDITION})"
_EXPIRED_CONDITION = "filed_at < ? AND id NOT IN open_alarms"

type _Cursor = tuple[float, int]
"""The `filed_at` and id of the last event of the previous page."""


@dataclass(frozen=True)
class EventFilter:
    door_id: str | None = None
    kind: Kind | None = None
    method: Method | None = None
    reason: str | None = None
    subject_id: str | None = None
    """Matches the event's subject, the nearest member of a face denial, and the subject of its label."""
    since: float | None = None
    until: float | None = None
    subject_ids: tuple[str, ...] | None = None
    """Like `subject_id`, for any of several subjects. An empty tuple matches no event."""


NO_FILTER = EventFilter()


@dataclass(frozen=True)
class SiteEvent:
    id: int
    door_id: str
    door: str
    filed_at: float
    """The sort key: the event's time if its door's clock was trusted, else an upper bound on it."""
    event: Event
    name: str | None
    """The name of `event.subject_id`. None if there is no subject or the subject was removed."""
    nearest_name: str | None
    has_snapshot: bool = False

    @property
    def time(self) -> float:
        """The time to display and export."""
        return self.event.at if self.event.clock_trusted else self.filed_at


class EventCategory(NamedTuple):
    door: str
    kind: str
    method: str | None
    reason: str | None


def get_event_category(site: Site, category_id: int) -> EventCategory:
    """Return an `event_damaged` fault if `category_id` is corrupt."""
    query = "SELECT name, kind, method, reason FROM event_categories JOIN logs USING (door_id) WHERE id = ?"
    row = site.db.execute(query, (category_id,)).fetchone()
    return EventCategory(*row) if row else EventCategory("", Kind.FAULT, None, Reason.EVENT_DAMAGED)


def find_events(
    site: Site, event_filter: EventFilter = NO_FILTER, limit: int = 50, before: int | None = None
) -> list[SiteEvent]:
    """Return the newest matching events, newest first. `before` is the last id of the previous page."""
    cursor = None if before is None else (get_event(site, before).filed_at, before)
    return _load_page(site, event_filter, limit, cursor, "DESC")


def iter_events(
    site: Site, event_filter: EventFilter = NO_FILTER, limit: int | None = None
) -> Iterator[SiteEvent]:
    """Yield the matching events, or the newest `limit`, oldest first. No lock is held between batches."""
    cursor = _find_start_cursor(site, event_filter, limit)
    while batch := _load_page(site, event_filter, _BATCH_SIZE, cursor, "ASC"):
        yield from batch
        cursor = batch[-1].filed_at, batch[-1].id


def iter_event_columns(
    site: Site, event_filter: EventFilter, expressions: str, limit: int | None = None
) -> Iterator[list[tuple[Any, ...]]]:
    """Yield batches of matching events, oldest first, as one tuple a column. For bulk exports.

    The columns are `filed_at`, `id` and the SQL `expressions` over the table `events`. Text is returned
    as undecoded bytes. `limit` restricts the result to that many of the newest events.
    """
    cursor = _find_start_cursor(site, event_filter, limit) or (-math.inf, 0)
    columns, is_broad = f"filed_at, id, {expressions}", _is_broad_filter(site, event_filter)
    if event_filter.since is not None:
        cursor = max(cursor, (event_filter.since, 0))
    query, parameters = _build_page_query(
        site, event_filter, columns, _COLUMN_BATCH_SIZE, cursor, "ASC", is_broad
    )
    while batch := _fetch_columns(site, query, parameters):
        yield batch
        parameters |= {"at": batch[0][-1], "id": batch[1][-1]}


def load_event_columns(site: Site, event_ids: Sequence[int], expressions: str) -> list[tuple[Any, ...]]:
    """Return one batch as `iter_event_columns` does, in the order of `event_ids`. Empty if none exists."""
    selection = "SELECT key AS position, value AS id FROM json_each(:ids)"
    query = f"SELECT filed_at, id, {expressions} FROM events JOIN ({selection}) USING (id) ORDER BY position"
    return _fetch_columns(site, query, {"ids": json.dumps(event_ids)})


def _fetch_columns(site: Site, query: str, parameters: dict[str, object]) -> list[tuple[Any, ...]]:
    reader = site.db.cursor()
    reader.row_factory = None
    site.db.text_factory = bytes
    try:
        return list(zip(*reader.execute(query, parameters).fetchall(), strict=True))
    finally:
        site.db.text_factory = str


def list_events_collected_after(
    site: Site, event_id: int, event_filter: EventFilter = NO_FILTER, limit: int = -1
) -> list[SiteEvent]:
    """Return up to `limit` matching events with an id above `event_id`, in order of collection."""
    query, parameters = _build_scan_query(site, event_filter, event_id)
    condition = f"events.id IN ({query} LIMIT :limit) ORDER BY events.id"
    return load_events(site, condition, parameters | {"limit": limit})


def get_newest_event_id(site: Site) -> int:
    return int(site.db.execute("SELECT ifnull(max(id), 0) FROM events").fetchone()[0])


def get_event(site: Site, event_id: int) -> SiteEvent:
    if 0 < event_id < 2**63 and (matches := load_events(site, "events.id = :id", {"id": event_id})):
        return matches[0]
    raise NotFoundError(f"There is no event {event_id}. It may have expired.")


def list_subject_events(site: Site, subject_id: str) -> list[SiteEvent]:
    """Return every event that mentions a subject, including as the nearest or second nearest face."""
    condition = ":id IN (subject_id, nearest_id, runner_up_id) ORDER BY events.id"
    return load_events(site, condition, {"id": subject_id})


def get_event_doors(site: Site) -> dict[str, str]:
    """Map the name of each door that has a log, removed doors included, to its id."""
    return dict(site.db.execute("SELECT name, door_id FROM logs ORDER BY name").fetchall())


def count_expiring_events(site: Site, retention_days: int) -> int:
    """Count the events that `expire_events` would delete under `retention_days`."""
    query = f"SELECT count(*) FROM events WHERE {_EXPIRED_CONDITION}"
    return int(site.db.execute(query, (_compute_cutoff(retention_days),)).fetchone()[0])


def expire_events(site: Site) -> None:
    """Delete the events that are older than the retention time, except unacknowledged alarms.

    Each batch is one transaction, so that a long backlog does not delay a lockdown.
    """
    batch = f"SELECT id FROM events WHERE {_EXPIRED_CONDITION} LIMIT {_EXPIRY_BATCH_SIZE}"
    while site.db.execute(
        f"SELECT 1 FROM ({batch}) LIMIT 1", (_compute_cutoff(site.retention_days),)
    ).fetchall():
        with site.write() as db:
            cursor = db.execute(
                f"DELETE FROM events WHERE id IN ({batch})", (_compute_cutoff(site.retention_days),)
            )
        if cursor.rowcount == _EXPIRY_BATCH_SIZE:
            time.sleep(_EXPIRY_PAUSE_SECONDS)


def _compute_cutoff(retention_days: int) -> float:
    return time.time() - retention_days * DAY_SECONDS


def load_events(site: Site, condition: str, parameters: dict[str, object]) -> list[SiteEvent]:
    """Return the events that satisfy the SQL `condition`, which may end in ORDER BY."""
    site.db.text_factory = decode_lenient
    try:
        rows = site.db.execute(f"{_SELECT_EVENTS} WHERE {condition}", parameters).fetchall()
    finally:
        site.db.text_factory = str
    return [
        SiteEvent(event_id, door_id, door, filed_at, _parse_event(*values), name, nearest, bool(has_snapshot))
        for event_id, door_id, door, filed_at, name, nearest, has_snapshot, *values in rows
    ]


def _build_conditions(site: Site, event_filter: EventFilter) -> tuple[list[str], dict[str, object]]:
    """Return the SQL conditions on category and time, and the parameters, which include any subject ids."""
    parameters = {name: value for name, value in vars(event_filter).items() if value is not None}
    conditions = ["1"]
    if facets := [name for name in ("door_id", "kind", "method", "reason") if name in parameters]:
        query = f"SELECT id FROM event_categories WHERE {' AND '.join(f'{n} = :{n}' for n in facets)}"
        category_ids = [str(row[0]) for row in site.db.execute(query, parameters)]
        # An empty IN list would make SQLite reject INDEXED BY.
        conditions.append(f"category IN ({','.join(category_ids) or -1})")
    if "since" in parameters:
        conditions.append("filed_at >= :since")
    if "until" in parameters:
        conditions.append("filed_at < :until")
    subject_ids = (event_filter.subject_id,) if event_filter.subject_id else event_filter.subject_ids
    if subject_ids is not None:
        parameters["subject_ids"] = json.dumps(subject_ids)
    return conditions, parameters


def _build_page_query(
    site: Site,
    event_filter: EventFilter,
    columns: str,
    limit: int,
    cursor: _Cursor | None,
    direction: str,
    is_broad: bool | None = None,
) -> tuple[str, dict[str, object]]:
    """`is_broad` is the result of `_is_broad_filter`, if the caller has it."""
    if is_broad is None:
        is_broad = limit >= _BATCH_SIZE and _is_broad_filter(site, event_filter)
    conditions, parameters = _build_conditions(site, event_filter)
    has_category = any(condition.startswith("category") for condition in conditions)
    parameters["limit"] = limit
    if cursor:
        # First, so that SQLite seeks by this bound and not by the filter's looser one.
        operator = "<" if direction == "DESC" else ">"
        conditions.insert(0, f"filed_at {operator}= :at AND (filed_at, id) {operator} (:at, :id)")
        parameters |= {"at": cursor[0], "id": cursor[1]}
    where = " AND ".join(conditions)
    order = f"ORDER BY filed_at {direction}, id {direction} LIMIT :limit"
    has_subjects = "subject_ids" in parameters
    if not (has_category or has_subjects) or is_broad:
        where += f" AND {_SUBJECT_CONDITION}" * has_subjects
        return f"SELECT {columns} FROM events INDEXED BY events_by_time WHERE {where} {order}", parameters
    # Each index is ordered within one value of its IN list, so SQLite stops reading that value at the limit.
    if has_subjects:
        ids = (
            "SELECT * FROM (SELECT id FROM events INDEXED BY events_by_person"
            f" WHERE {where} AND {_PERSON_CONDITION} {order})"
            f" UNION ALL SELECT id FROM events NOT INDEXED WHERE {where} AND {_LABEL_CONDITION}"
        )
    else:
        ids = f"SELECT id FROM events INDEXED BY events_by_category WHERE {where} {order}"
    return f"SELECT {columns} FROM events NOT INDEXED WHERE id IN ({ids}) {order}", parameters


def _is_broad_filter(site: Site, event_filter: EventFilter) -> bool:
    """Estimate from the newest events whether the filter's share exceeds _MIN_SCAN_SHARE."""
    sample_start = get_newest_event_id(site) - _SAMPLE_SIZE
    query, parameters = _build_scan_query(site, replace(event_filter, since=None, until=None), sample_start)
    (match_count,) = site.db.execute(f"SELECT count(*) FROM ({query})", parameters).fetchone()
    return bool(match_count > _MIN_SCAN_SHARE * _SAMPLE_SIZE)


def _build_scan_query(site: Site, event_filter: EventFilter, after_id: int) -> tuple[str, dict[str, object]]:
    conditions, parameters = _build_conditions(site, event_filter)
    if "subject_ids" in parameters:
        conditions.append(_SUBJECT_CONDITION)
    query = f"SELECT id FROM events NOT INDEXED WHERE {' AND '.join(conditions)} AND id > :id"
    return query, parameters | {"id": after_id}


def _find_start_cursor(site: Site, event_filter: EventFilter, limit: int | None) -> _Cursor | None:
    """Return the cursor after which the newest `limit` matching events follow, or None for all of them."""
    if limit is None:
        return None
    query, parameters = _build_page_query(site, event_filter, "filed_at, id", limit + 1, None, "DESC")
    query = f"SELECT * FROM ({query}) ORDER BY filed_at DESC, id DESC LIMIT 1 OFFSET :limit - 1"
    row = site.db.execute(query, parameters).fetchone()
    return (row[0], row[1]) if row else None


def _load_page(
    site: Site, event_filter: EventFilter, limit: int, cursor: _Cursor | None, direction: str
) -> list[SiteEvent]:
    query, parameters = _build_page_query(site, event_filter, "id", limit, cursor, direction)
    order = f"ORDER BY filed_at {direction}, events.id {direction}"
    return load_events(site, f"events.id IN ({query}) {order}", parameters)


def _parse_event(
    kind: str,
    at: float,
    clock_trusted: int,
    method: str | None,
    reason: str | None,
    subject_id: str | None,
    detail: str | None,
    *face_values: Any,
) -> Event:
    """Return a corrupt row as an `event_damaged` fault, so that it does not fail the whole query."""
    try:
        face = FaceEvidence(*face_values) if face_values[0] else None
        parsed_method = Method(method) if method else None
        return Event(
            Kind(kind), float(at), bool(clock_trusted), parsed_method, reason, subject_id, face, detail
        )
    except (ValueError, TypeError):
        return Event(Kind.FAULT, 0.0, clock_trusted=False, reason=Reason.EVENT_DAMAGED)
