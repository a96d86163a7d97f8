"""The operator's ground-truth labels on face attempts."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from edgeface.access.events import Event, Kind, Method
from edgeface.access.reasons import Reason, describe_reason
from edgeface.errors import EdgefaceError
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.events import SiteEvent, get_event
from edgeface.site.people import get_person

_DISPUTABLE_REASONS = (Reason.UNKNOWN_FACE, Reason.NO_TURN, Reason.UNPROVEN, Reason.ATTACK_SUSPECTED)


class Mark(StrEnum):
    RIGHT = "right"
    SOMEONE_ELSE = "someone-else"
    REFUSED = "refused"


@dataclass(frozen=True)
class Label:
    mark: Mark
    subject_id: str | None
    """Who made the attempt. None for a stranger."""


def set_label(site: Site, event_id: int, mark: Mark, subject_id: str | None = None) -> Label:
    """Without `subject_id`, SOMEONE_ELSE means a stranger and REFUSED means the nearest member."""
    with site.write() as db:
        subject_id = _resolve_subject(get_event(site, event_id), mark, subject_id)
        if subject_id is not None:
            get_person(site, subject_id)
        db.execute("REPLACE INTO labels VALUES (?, ?, ?, ?)", (event_id, mark, subject_id, time.time()))
        record_change(site, "event.label", f"event {event_id}: {mark}")
    return Label(mark, subject_id)


def list_correction_marks(attempt: SiteEvent) -> list[Mark]:
    """Return the marks that dispute the door's decision. A recognized face that a rule denied has none."""
    event = attempt.event
    if not _is_face_attempt(event):
        return []
    if event.kind is Kind.GRANTED:
        return [Mark.SOMEONE_ELSE]
    return [Mark.REFUSED] if _is_recognition_denial(event) and event.reason in _DISPUTABLE_REASONS else []


def _is_face_attempt(event: Event) -> bool:
    return event.method is Method.FACE and event.face is not None


def _is_recognition_denial(event: Event) -> bool:
    """Return whether the door denied a face without accepting it as a member's."""
    return event.kind is Kind.DENIED and event.subject_id is None


def _resolve_subject(attempt: SiteEvent, mark: Mark, subject_id: str | None) -> str | None:
    event = attempt.event
    if not _is_face_attempt(event):
        raise EdgefaceError(f"Event {attempt.id} is not a face attempt, so it takes no label.")
    if mark is Mark.RIGHT:
        if subject_id not in (None, event.subject_id):
            raise EdgefaceError("The door did not name that person, so it was not right about them.")
        return event.subject_id
    if mark is Mark.SOMEONE_ELSE:
        if subject_id is not None and subject_id == event.subject_id:
            raise EdgefaceError("That is the person whom the door named. Label the attempt as right.")
        return subject_id
    if event.kind is not Kind.DENIED:
        raise EdgefaceError(f"Nobody was refused at event {attempt.id}.")
    if not _is_recognition_denial(event) and subject_id in (None, event.subject_id):
        raise EdgefaceError(
            f"At event {attempt.id} the face was recognized, so no threshold would have changed the result."
            f" {describe_reason(event.reason)}"
        )
    if subject_id is None and attempt.nearest_name is None:
        raise EdgefaceError(
            f"Event {attempt.id} has no nearest member. Name the person who made the attempt."
        )
    return subject_id or (event.face.nearest_id if event.face else None)


def clear_label(site: Site, event_id: int) -> None:
    with site.write() as db:
        db.execute("DELETE FROM labels WHERE event_id = ?", (get_event(site, event_id).id,))
        record_change(site, "event.label", f"event {event_id}: cleared")


def get_labels(site: Site, event_ids: Iterable[int] | None = None) -> dict[int, Label]:
    """Return the labels of `event_ids`, or of all events, by event id."""
    query = "SELECT event_id, mark, subject_id FROM labels"
    if event_ids is None:
        rows = site.db.execute(query)
    else:
        ids_json = json.dumps(list(event_ids))
        rows = site.db.execute(f"{query} WHERE event_id IN (SELECT value FROM json_each(?))", (ids_json,))
    return {event_id: Label(Mark(mark), subject_id) for event_id, mark, subject_id in rows}


def get_labels_version(site: Site) -> str:
    """Return a value that changes whenever a label is added, changed or cleared."""
    return "{} {}".format(*site.db.execute("SELECT count(*), max(labelled_at) FROM labels").fetchone())
