"""Exporting all of one subject's data as a ZIP file."""

import io
import json
from dataclasses import asdict
from datetime import UTC, datetime
from zipfile import ZIP_DEFLATED, ZipFile

from edgeface.access.reasons import describe_reason
from edgeface.site import faces
from edgeface.site.change_log import list_changes, record_change
from edgeface.site.collection import refresh_events
from edgeface.site.database import Site
from edgeface.site.events import SiteEvent, get_event, list_subject_events
from edgeface.site.labels import get_labels
from edgeface.site.people import get_person
from edgeface.site.snapshots import list_subject_snapshots
from edgeface.storage.database import run_transaction

FORMAT_VERSION = 1


def export_person(site: Site, subject_id: str) -> bytes:
    """Return the archive. It omits PIN hashes, and other subjects' names, ids and scores."""
    refresh_events(site)
    archive = io.BytesIO()
    with run_transaction(site.db, write=False), ZipFile(archive, "w", ZIP_DEFLATED) as zip_file:
        person = get_person(site, subject_id)
        photos = []
        samples = zip(
            faces.list_samples(site, subject_id), faces.load_templates(site, subject_id), strict=True
        )
        for number, (sample, template) in enumerate(samples, 1):
            file_name = f"photos/{number}.jpg"
            zip_file.writestr(file_name, faces.load_chip(site, subject_id, sample.id))
            added = _format_time(sample.added_at)
            photos.append(
                {"file": file_name, "added": added, "quality": sample.quality, "template": template.tolist()}
            )
        record = asdict(person) | {"enrolled_at": _format_time(person.enrolled_at), "photos": photos}
        record |= {"format": FORMAT_VERSION, "extractor_id": site.get_setting("extractor_id")}
        zip_file.writestr("person.json", _format_json(record))
        zip_file.writestr("events.json", _format_json(_list_event_records(site, subject_id)))
        for event_id, jpeg in list_subject_snapshots(site, subject_id).items():
            zip_file.writestr(f"snapshots/{event_id}.jpg", jpeg)
        changes = list_changes(site, -1, subject_id=subject_id)
        zip_file.writestr("changes.json", _format_json([asdict(change) for change in changes]))
    record_change(site, "person.export", subject_id=subject_id)
    return archive.getvalue()


def _list_event_records(site: Site, subject_id: str) -> list[dict[str, object]]:
    events_by_id = {site_event.id: site_event for site_event in list_subject_events(site, subject_id)}
    labelled = site.db.execute("SELECT event_id FROM labels WHERE subject_id = ?", (subject_id,)).fetchall()
    events_by_id |= {event_id: get_event(site, event_id) for (event_id,) in labelled}
    labels = get_labels(site, list(events_by_id))
    return [
        _build_event_record(events_by_id[event_id], subject_id)
        | {"label": labels[event_id].mark if event_id in labels else None}
        for event_id in sorted(events_by_id)
    ]


def _build_event_record(site_event: SiteEvent, subject_id: str) -> dict[str, object]:
    event, face = site_event.event, site_event.event.face
    scores = {face.nearest_id: face.score, face.runner_up_id: face.runner_up_score} if face else {}
    is_subject = event.subject_id == subject_id
    return {
        "id": site_event.id,
        "time": _format_time(site_event.filed_at),
        "door": site_event.door,
        "event": event.kind,
        "method": event.method,
        "reason": describe_reason(event.reason) or None,
        "identified_as_this_person": is_subject,
        "score_against_this_person": scores.get(subject_id),
        "detail": event.detail if is_subject else None,
    }


def _format_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def _format_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=1, default=str)
