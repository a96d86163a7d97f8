"""The Events page: filters, CSV exports, snapshots and labels."""

from collections.abc import Iterator
from dataclasses import dataclass

from flask import Blueprint, Response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from edgeface.access.events import Kind, Method
from edgeface.management.services.attendance import AttendanceEncoder
from edgeface.management.services.event_csv import EventCsvEncoder
from edgeface.management.services.events import FilterError, build_filter
from edgeface.management.web.auth import Role, may_read_cards, require_role
from edgeface.management.web.formatting import format_identifier
from edgeface.management.web.forms import (
    FieldError,
    get_site,
    parse_choice_field,
    read_field,
    respond_to_form,
)
from edgeface.management.web.statuses import get_door_statuses
from edgeface.site import events, labels, people
from edgeface.site.database import Site
from edgeface.site.events import EventFilter, SiteEvent
from edgeface.site.snapshots import get_snapshot

blueprint = Blueprint("events", __name__, url_prefix="/events")

_PAGE_SIZE = 50
_LATEST_EVENT_COUNT = 8
_FILTER_FIELDS = ("door", "kind", "method", "person", "subject_id", "since", "until")
_EVENT_ID_RULE = "<int(max=9007199254740992):event_id>"


@dataclass(frozen=True)
class EventTable:
    events: list[SiteEvent]
    labels_by_event: dict[int, labels.Label]
    names_by_subject: dict[str, str]
    """The names of the subjects of the labels."""
    has_more: bool


def load_event_table(
    event_filter: EventFilter, size: int = _LATEST_EVENT_COUNT, before_id: int | None = None
) -> EventTable:
    """Load the newest `size` matching events that are older than the event `before_id`."""
    matches = events.find_events(get_site(), event_filter, size + 1, before_id)
    labels_by_event = labels.get_labels(get_site(), [site_event.id for site_event in matches])
    subject_ids = {label.subject_id for label in labels_by_event.values() if label.subject_id}
    names_by_subject = {
        subject_id: people.get_person(get_site(), subject_id).name for subject_id in subject_ids
    }
    return EventTable(matches[:size], labels_by_event, names_by_subject, len(matches) > size)


def _get_filter_values() -> dict[str, str]:
    return {name: request.args[name] for name in _FILTER_FIELDS if request.args.get(name)}


def _parse_filter() -> EventFilter:
    """Raise FieldError for an invalid query parameter."""
    values = _get_filter_values()
    try:
        return build_filter(
            get_site(),
            door_id=values.get("door"),
            kind=parse_choice_field("kind", Kind) if "kind" in values else None,
            method=parse_choice_field("method", Method) if "method" in values else None,
            person=values.get("person"),
            subject_id=values.get("subject_id"),
            since=values.get("since"),
            until=values.get("until"),
            match_cards=may_read_cards(),
        )
    except FilterError as error:
        raise FieldError(error.field, str(error)) from None


@blueprint.get("")
@require_role(Role.VIEWER)
def list_events() -> str:
    values, event_table, filter_error = _get_filter_values(), None, None
    try:
        event_table = load_event_table(_parse_filter(), _PAGE_SIZE, request.args.get("before", type=int))
    except FieldError as error:
        filter_error = error
    return render_template(
        "events.html",
        event_table=event_table,
        filter_error=filter_error,
        filter_values=values,
        selected_person=people.get_person(get_site(), values["subject_id"])
        if "subject_id" in values
        else None,
        uncollected_statuses=[
            status
            for status in get_door_statuses()
            if values.get("door", status.door.id) == status.door.id
            and (status.reachable is False or not status.door.address)
        ],
        door_options=[(door_id, name) for name, door_id in events.get_event_doors(get_site()).items()],
        kind_options=[(kind, format_identifier(kind)) for kind in Kind],
        method_options=[(method, format_identifier(method)) for method in Method],
    )


def _stream_csv(
    encoder_type: type[EventCsvEncoder | AttendanceEncoder], filename: str
) -> ResponseReturnValue:
    """Respond with the file for the request's filter. An invalid filter is shown on the Events page."""
    try:
        event_filter = _parse_filter()
    except FieldError:
        return redirect(f"{url_for('.list_events')}?{request.query_string.decode('latin-1')}")
    site_directory = get_site().directory

    def iter_chunks() -> Iterator[bytes]:
        # The request's connection is closed before the body is sent.
        with Site.open(site_directory) as site:
            yield from encoder_type(site).iter_chunks(event_filter)

    headers = {"Content-Disposition": f"attachment; filename={filename}"}
    return Response(iter_chunks(), mimetype="text/csv", headers=headers)


@blueprint.get("/export")
@require_role(Role.OPERATOR)
def download_events() -> ResponseReturnValue:
    return _stream_csv(EventCsvEncoder, "events.csv")


@blueprint.get("/attendance")
@require_role(Role.VIEWER)
def download_attendance() -> ResponseReturnValue:
    return _stream_csv(AttendanceEncoder, "attendance.csv")


@blueprint.get(f"/{_EVENT_ID_RULE}/snapshot")
@require_role(Role.VIEWER)
def show_snapshot(event_id: int) -> Response:
    return Response(get_snapshot(get_site(), event_id), mimetype="image/jpeg")


@blueprint.post(f"/{_EVENT_ID_RULE}/label")
@require_role(Role.OPERATOR)
def set_label(event_id: int) -> ResponseReturnValue:
    mark = parse_choice_field("mark", labels.Mark)
    with read_field("person") as name:
        subject_id = (
            people.get_person_by_name(get_site(), name).id if name else request.form.get("subject_id")
        )
        labels.set_label(get_site(), event_id, mark, subject_id)
    return respond_to_form("Saved the label. Tuning takes it into account.")


@blueprint.post(f"/{_EVENT_ID_RULE}/label/remove")
@require_role(Role.OPERATOR)
def remove_label(event_id: int) -> ResponseReturnValue:
    labels.clear_label(get_site(), event_id)
    return respond_to_form("Removed the label.")
