"""Event filters from typed text, and the display of times and names."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from edgeface.access.events import Kind, Method
from edgeface.access.reasons import Reason
from edgeface.errors import EdgefaceError
from edgeface.management.dates import parse_date
from edgeface.site.database import Site
from edgeface.site.events import EventFilter, SiteEvent
from edgeface.site.people import get_person_by_name, search_subject_ids

REMOVED = "(removed)"
MAX_PERSON_MATCHES = 200
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class FilterError(EdgefaceError):
    """An argument of `build_filter` is invalid. `field` is its name."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def build_filter(
    site: Site,
    *,
    door_id: str | None = None,
    kind: Kind | None = None,
    method: Method | None = None,
    reason: str | None = None,
    person: str | None = None,
    subject_id: str | None = None,
    since: str | None = None,
    until: str | None = None,
    match_cards: bool = True,
) -> EventFilter:
    """Build a filter from typed text. Raises FilterError.

    `person` is a full name, or else a search of `list_people`. `since` and `until` are as for `parse_time`.
    """

    def parse_field[Value](field: str, text: str | None, parse: Callable[[str], Value]) -> Value | None:
        try:
            return parse(text) if text and text.strip() else None
        except EdgefaceError as error:
            raise FilterError(field, str(error)) from None

    if reason and reason not in [*Reason]:
        raise FilterError("reason", f"There is no reason {reason}. Choose from: {', '.join(Reason)}.")
    zone = site.time_zone
    start = parse_field("since", since, lambda text: parse_time(text, zone))
    end = parse_field("until", until, lambda text: parse_time(text, zone, end_of_day=True))
    if start is not None and end is not None and end <= start:
        raise FilterError("until", f'The end, "{until}", is not after the start, "{since}".')
    subject_ids = parse_field("person", person, lambda text: _find_subject_ids(site, text, match_cards))
    return EventFilter(door_id or None, kind, method, reason or None, subject_id, start, end, subject_ids)


def _find_subject_ids(site: Site, name: str, match_cards: bool) -> tuple[str, ...]:
    with suppress(EdgefaceError):
        return (get_person_by_name(site, name).id,)
    subject_ids = tuple(search_subject_ids(site, name, match_cards=match_cards))
    if len(subject_ids) > MAX_PERSON_MATCHES:
        raise EdgefaceError(f'More than {MAX_PERSON_MATCHES} people match "{name}". Type more of the name.')
    # With no match, this raises an error that suggests a similar name.
    return subject_ids or (get_person_by_name(site, name).id,)


def parse_time(text: str, zone: ZoneInfo, *, end_of_day: bool = False) -> float:
    """Return the Unix time for `text`, read in `zone`.

    `2h` is two hours ago. A date without a time is the start of that day, or with `end_of_day` its end.
    """
    if age := re.fullmatch(r"(\d{1,6}) ?([mhdw])(?: ago)?", text.strip().lower()):
        return time.time() - int(age[1]) * _UNIT_SECONDS[age[2]]
    try:
        if ":" in text:
            moment = datetime.fromisoformat(text.strip())
        else:
            days_ago = {"today": 0, "yesterday": 1}.get(text.strip().lower())
            day = parse_date(text) if days_ago is None else datetime.now(zone).date() - timedelta(days_ago)
            moment = datetime(day.year, day.month, day.day) + timedelta(end_of_day)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise EdgefaceError(
            f'"{text[:80]}" is not a time. Write it like 2027-03-31, "2027-03-31 14:30" or 2h.'
        ) from None


def format_local_time(at: float, zone: ZoneInfo, separator: str = " ") -> str:
    """Format a Unix time as ISO 8601 with its UTC offset. Returns "" if it is out of range."""
    try:
        return datetime.fromtimestamp(at, zone).isoformat(separator, "seconds")
    except (ValueError, OverflowError, OSError):
        return ""


def get_display_name(site_event: SiteEvent) -> str:
    return site_event.name or (REMOVED if site_event.event.subject_id else "")
