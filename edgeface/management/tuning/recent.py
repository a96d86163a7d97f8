"""The newest face attempts and who is inferred to have made each, for the operator to label."""

from datetime import datetime

from edgeface.access.events import Method
from edgeface.management.tuning.attempts import SOURCE_NAMES, STRANGER, UNKNOWN_PERSON, Source
from edgeface.management.tuning.history import read_history
from edgeface.site.database import Site
from edgeface.site.events import EventFilter, find_events
from edgeface.site.people import get_names_by_id


def list_recent_attempts(site: Site, count: int) -> list[dict[str, object]]:
    """List up to `count` attempts, oldest first, without those that another extractor scored."""
    site_events = find_events(site, EventFilter(method=Method.FACE), count)[::-1]
    if not site_events:
        return []
    history = read_history(site, after_id=min(site_event.id for site_event in site_events) - 1)
    names = dict(enumerate(map(get_names_by_id(site).get, history.subject_ids)))
    names |= {UNKNOWN_PERSON: None, STRANGER: "(a stranger)"}
    attributions = {
        event_id: {"who": names[person], "basis": SOURCE_NAMES[Source(source)]}
        for event_id, person, source in history.attempts[["id", "person", "source"]].tolist()
    }
    zone = site.time_zone
    return [
        {
            "id": site_event.id,
            "time": f"{datetime.fromtimestamp(site_event.filed_at, zone):%Y-%m-%d %H:%M:%S}",
            "door": site_event.door,
            "result": site_event.event.reason or site_event.event.kind,
            "nearest": site_event.nearest_name,
            "score": face.score and round(face.score, 3),
            **attributions[site_event.id],
        }
        for site_event in site_events
        if site_event.id in attributions and (face := site_event.event.face)
    ]
