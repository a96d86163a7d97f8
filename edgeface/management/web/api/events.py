"""API routes for events, alarms and the change log."""

from typing import Any

from pydantic import AwareDatetime

from edgeface.access.events import Kind, Method
from edgeface.management.services import alarms
from edgeface.management.services.events import build_filter
from edgeface.management.web.api.routing import (
    MAX_ROW_ID,
    CursorQuery,
    OffsetQuery,
    Page,
    ResponseModel,
    add_route,
    build_cursor_page,
    build_offset_page,
)
from edgeface.management.web.auth import Role, may_read_cards
from edgeface.management.web.forms import get_site
from edgeface.site import change_log
from edgeface.site.events import SiteEvent, find_events, get_event


class Event(ResponseModel):
    id: int
    time: AwareDatetime
    """If the door's clock was not trusted, the latest time at which it can have happened."""
    clock_trusted: bool
    door_id: str
    door: str
    event: Kind
    method: Method | None
    reason: str | None
    subject_id: str | None
    name: str | None
    detail: str | None
    """For the role viewer, null in card events, where it may be a card number."""
    score: float | None
    threshold: float | None


class EventQuery(CursorQuery):
    door_id: str | None = None
    event: Kind | None = None
    method: Method | None = None
    reason: str | None = None
    subject_id: str | None = None
    since: str | None = None
    """An ISO 8601 date or time, or an age such as 2h."""
    until: str | None = None


class Change(ResponseModel):
    id: int
    at: AwareDatetime
    source: change_log.Source
    actor: str
    action: str
    subject_id: str | None
    subject_name: str | None
    detail: str | None


def _serialize_event(site_event: SiteEvent) -> Event:
    event = site_event.event
    return Event.model_validate(
        {
            "id": site_event.id,
            "time": site_event.time,
            "clock_trusted": event.clock_trusted,
            "door_id": site_event.door_id,
            "door": site_event.door,
            "event": event.kind,
            "method": event.method,
            "reason": event.reason,
            "subject_id": event.subject_id,
            "name": site_event.name,
            "detail": event.detail if event.method is not Method.CARD or may_read_cards() else None,
            "score": event.face and event.face.score,
            "threshold": event.face and event.face.threshold,
        }
    )


@add_route("GET", "/events", Role.VIEWER, Page[Event])
def list_events(query: EventQuery) -> dict[str, Any]:
    """List events, newest first."""
    filter_fields = query.model_dump(exclude={"limit", "before", "event"})
    event_filter = build_filter(get_site(), kind=query.event, **filter_fields)
    site_events = find_events(get_site(), event_filter, query.limit + 1, query.before)
    return build_cursor_page([*map(_serialize_event, site_events)], query)


@add_route("GET", "/alarms", Role.VIEWER, Page[Event])
def list_alarms(query: OffsetQuery) -> dict[str, Any]:
    """List the alarms that have not been acknowledged, newest first."""
    site_events = alarms.list_open_alarms(get_site(), query.limit + 1, offset=query.offset)
    return build_offset_page([*map(_serialize_event, site_events)], query)


@add_route("POST", f"/alarms/<int(max={MAX_ROW_ID}):event_id>/acknowledge", Role.OPERATOR, status=204)
def acknowledge_alarm(event_id: int) -> None:
    """Acknowledge an alarm."""
    alarms.acknowledge_alarms(get_site(), [get_event(get_site(), event_id).id])


@add_route("GET", "/changes", Role.ADMIN, Page[Change])
def list_changes(query: CursorQuery) -> dict[str, Any]:
    """List the change log, newest first."""
    return build_cursor_page(change_log.list_changes(get_site(), query.limit + 1, query.before), query)
