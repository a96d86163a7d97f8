"""Template filters."""

import re
import time
from zoneinfo import ZoneInfo

from flask import g
from markupsafe import Markup, escape

from edgeface.access.rules import Subject
from edgeface.management.services import access
from edgeface.management.services.events import format_local_time
from edgeface.management.web.forms import get_site
from edgeface.site.people import Person

_CODE_SPAN = re.compile(r"`([^`]+)`")
_AGE_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_METHOD_LABELS = {"pin": "PIN"}


def get_request_time_zone() -> ZoneInfo:
    if "time_zone" not in g:
        g.time_zone = get_site().time_zone
    time_zone: ZoneInfo = g.time_zone
    return time_zone


def format_message(text: str) -> Markup:
    """Escape `text`, and render its spans in backticks as code."""
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", escape(text)))


def format_time(timestamp: float) -> str:
    """Format a Unix time as `YYYY-MM-DD HH:MM:SS` in the site's time zone."""
    return format_local_time(timestamp, get_request_time_zone())[:19]


def format_age(timestamp: float) -> str:
    age_seconds = time.time() - timestamp
    for unit, unit_seconds in _AGE_UNITS:
        if age_seconds >= unit_seconds:
            return f"{format_quantity(int(age_seconds // unit_seconds), unit)} ago"
    return "under a minute ago"


def format_quantity(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_identifier(value: str) -> str:
    """Turn an enum value such as `held_open` or `face+pin` into a label."""
    text = " and ".join(_METHOD_LABELS.get(part, part) for part in value.replace("_", " ").split("+"))
    return to_sentence_case(text)


def to_sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_validity(subject: Subject | Person) -> str:
    return access.format_validity(subject, get_request_time_zone())
