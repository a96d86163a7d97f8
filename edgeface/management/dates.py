"""Parsing typed dates and times. An ambiguous date is an error."""

import re
import unicodedata
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo

from edgeface.errors import EdgefaceError
from edgeface.site.database import Site

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in range(3, len(name) + 1)
}
_IGNORED_WORDS = re.compile(
    r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b|[年月日]"
)
# The times that spreadsheets and databases append to a date. Dropping any other would discard a limit.
_WHOLE_DAY_TIME = re.compile(
    r"[t ](?:0?0:00|23:59|12:00(?=[:0]* ?am))(?::\d\d(?:\.\d+)?)? ?(?:am|z|\+00:?00)?$"
)
_YEARS = range(1940, 10000)
_TIME_OF_DAY = re.compile(r"(?:^|[ t])(\d\d?)(?::(\d\d)(?::(\d\d))?|(?= ?[ap]m)) ?([ap]m)?$")
_DURATION = re.compile(r"\+?(\d{1,5}) ?(m|min|minute|h|hour|d|day|w|week)s?")
_SECONDS_BY_UNIT = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


class AmbiguousDateError(EdgefaceError):
    pass


def get_today(site: Site) -> date:
    return datetime.now(site.time_zone).date()


def parse_date(text: str, order: DateOrder | None = None) -> date:
    """Parse `text`. Raise AmbiguousDateError for a date like 01/02/2027 unless `order` is given."""
    normalized = _WHOLE_DAY_TIME.sub("", " ".join(unicodedata.normalize("NFKC", text[:80]).lower().split()))
    if ":" in normalized:
        raise EdgefaceError(f'"{text[:80]}" has a time of day. Give a whole day, like 2027-03-31.')
    if re.fullmatch(r"\d{5}(?:[.,]0+)?", normalized):
        raise EdgefaceError(
            f'"{normalized}" is a spreadsheet\'s serial day number. Format the column as dates.'
        )
    if re.fullmatch(r"\d{8}", normalized):
        normalized = f"{normalized[:4]}-{normalized[4:6]}-{normalized[6:]}"
    parts = re.findall(r"\d+|[^\W\d_]+", _IGNORED_WORDS.sub(" ", normalized))
    days = sorted({day for reading in _list_readings(parts, order) if (day := _build_date(*reading))})
    if not days:
        raise EdgefaceError(f'"{text[:80]}" is not a date. Write it like 2027-03-31.')
    if len(days) > 1:
        readings = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
        raise AmbiguousDateError(f'"{text}" could be {readings}. Write it like {days[-1]}.')
    return days[0]


def _list_readings(parts: list[str], order: DateOrder | None) -> list[tuple[str, str, str]]:
    """Return each (year, month, day) that `parts` could mean."""
    if len(parts) != 3:
        return []
    first, second, third = parts
    day_first, month_first, year_first = (
        (third, second, first),
        (third, first, second),
        (first, second, third),
    )
    if first.isdecimal() and len(first) == 4:
        return [year_first]
    if first in _MONTHS or second in _MONTHS:
        return [month_first if first in _MONTHS else day_first]
    if order:
        return [day_first if order is DateOrder.DAY_FIRST else month_first]
    return [day_first, month_first, year_first]


def _build_date(year: str, month: str, day: str) -> date | None:
    try:
        result = date(
            int("20" + year if len(year) == 2 else year), _MONTHS.get(month) or int(month), int(day)
        )
    except (ValueError, OverflowError):
        return None
    return result if result.year in _YEARS else None


def parse_period(start_text: str, end_text: str, zone: ZoneInfo) -> tuple[float, float]:
    """Return the start and end of a period, in seconds since the epoch.

    Each text is `now`, a day, a time of day, both, or a duration such as `4h`. A day alone includes that
    whole day. A duration or a time of day in `end_text` is relative to the start.
    """
    start = _parse_time(start_text, datetime.now(zone), is_end=False)
    return start.timestamp(), _parse_time(end_text, start, is_end=True).timestamp()


def _parse_time(text: str, reference: datetime, *, is_end: bool) -> datetime:
    normalized = " ".join(text[:80].lower().split())
    now = datetime.now(reference.tzinfo)
    try:
        if normalized == "now":
            return now
        if match := _DURATION.fullmatch(normalized):
            seconds = int(match[1]) * _SECONDS_BY_UNIT[match[2][0]]
            return datetime.fromtimestamp(reference.timestamp() + seconds, reference.tzinfo)
        if match := _TIME_OF_DAY.search(normalized):
            day_text = normalized[: match.start()].removesuffix(" at")
            day = _parse_relative_date(day_text, now.date()) if day_text else reference.date()
            return datetime.combine(day, _build_time(*match.groups()), reference.tzinfo)
        if ":" in normalized:
            result = datetime.fromisoformat(normalized.upper())
            return result.astimezone(reference.tzinfo) if result.tzinfo else result.replace(tzinfo=now.tzinfo)
        day = _parse_relative_date(normalized, now.date()) + timedelta(days=is_end)
        return datetime.combine(day, time(), reference.tzinfo)
    except AmbiguousDateError:
        raise
    except (EdgefaceError, ValueError, OverflowError):
        raise EdgefaceError(
            f'"{text[:80]}" is not a time. Write it like "2027-03-31 14:30", 14:30, tomorrow, now or 4h.'
        ) from None


def _parse_relative_date(text: str, today: date) -> date:
    return {"today": today, "tomorrow": today + timedelta(days=1)}.get(text) or parse_date(text)


def _build_time(hour_text: str, minute: str | None, second: str | None, meridiem: str | None) -> time:
    hour = int(hour_text)
    if meridiem:
        if not 1 <= hour <= 12:
            raise ValueError(f"hour {hour} is invalid with {meridiem}")
        hour = hour % 12 + 12 * (meridiem == "pm")
    return time(hour, int(minute or 0), int(second or 0))
