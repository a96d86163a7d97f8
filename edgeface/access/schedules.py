"""Weekly hours as text: `mon-fri 08:00-18:00; sat 22:00-06:00`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from edgeface.access.rules import Span
from edgeface.errors import EdgefaceError

DAY_MINUTES = 24 * 60
MAX_TEXT_LENGTH = 4000

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEK = range(7)
_WEEKDAYS_BY_NAME = {
    **{name[:length]: [day] for day, name in enumerate(_DAY_NAMES) for length in range(2, len(name) + 1)},
    **{f"{name}s": [day] for day, name in enumerate(_DAY_NAMES)},
    "weds": [2],
    "weekend": [5, 6],
    "weekends": [5, 6],
    "daily": [*_WEEK],
    "everyday": [*_WEEK],
    "weekday": [0, 1, 2, 3, 4],
    "weekdays": [0, 1, 2, 3, 4],
}
_NORMALIZATIONS = (
    (r"[\u2010-\u2015\u2212]|\b(?:to|through|thru|until|till)\b", "-"),
    (r"\b(?:and|from)\b|&", ","),
    (r"[\r\n|]", ";"),
    (r"\s+", " "),
    (r" ?- ?", "-"),
    (r"(?<![a-z])([ap])\. ?m\b\.?", r"\1m"),
    (r"(?<=[a-z])\.", ""),
    (r"\b(?:12 ?)?noon\b", "12:00pm"),
    (r"\b(?:12 ?)?midnight\b", "12:00am"),
    (r"\bevery day\b", "daily"),
    (r"\b24/7\b|\balways\b", "daily all day"),
    (r"\ball day\b|\b24 ?(?:hours|h)\b(?![-\d])", "00:00-24:00"),
)
_TIME = r"\d{1,4}(?:[:.h]\d\d(?::00)?)?(?: ?[ap]m\b|h\b)?"
_TOKEN = re.compile(
    rf"(?P<hours>{_TIME}-{_TIME})(?!\d)|(?P<days>[a-z]+(?:-[a-z]+)?)|(?P<end>;)|[ ,:/]|(?P<invalid>[^ ,;]+)"
)
_TIME_OF_DAY = re.compile(r"(\d{1,2}?)(?:[:.h]?(\d\d)(?::00)?)? ?(am|pm)?h?")
_EXAMPLE = "Write hours like `mon-fri 08:00-18:00; sat 22:00-06:00`."


class ScheduleError(EdgefaceError):
    pass


def parse_spans(text: str) -> tuple[Span, ...]:
    """Parse groups of days, each followed by its hours. Hours alone apply daily. Raise ScheduleError."""
    spans: set[Span] = set()
    days: list[int] = []
    are_hours_pending = False  # Days have been named, and have no hours yet.
    for kind, token in _iter_tokens(text):
        if kind == "days":
            if spans and not days:
                raise ScheduleError(f"The days go before their hours. {_EXAMPLE}")
            days, are_hours_pending = [*(days if are_hours_pending else []), *_parse_weekdays(token)], True
        elif kind == "hours":
            start, end = _parse_time_range(token)
            spans.update(Span(day, start, end) for day in days or _WEEK)
            are_hours_pending = False
        elif kind == "invalid":
            raise ScheduleError(f"Cannot read {token[:40]!r} as days or hours. {_EXAMPLE}")
        elif are_hours_pending:
            break
    if are_hours_pending or not spans:
        raise ScheduleError(f"Hours are missing: each group of days needs some, or `all day`. {_EXAMPLE}")
    return tuple(sorted(spans, key=lambda span: (span.weekday, span.start, span.end)))


def format_spans(spans: Iterable[Span]) -> str:
    """Return text that `parse_spans` parses to the same spans."""
    ranges_by_weekday = defaultdict(list)
    for span in sorted(set(spans), key=lambda span: (span.weekday, span.start, span.end)):
        ranges_by_weekday[span.weekday].append(_format_time_range(span.start, span.end or DAY_MINUTES))
    weekdays_by_ranges = defaultdict(list)
    for day, hours in ranges_by_weekday.items():
        weekdays_by_ranges[", ".join(hours)].append(day)
    return "; ".join(f"{_format_weekdays(days)} {hours}" for hours, days in weekdays_by_ranges.items())


def _iter_tokens(text: str) -> Iterator[tuple[str, str]]:
    if len(text) > MAX_TEXT_LENGTH:
        raise ScheduleError(f"A schedule is at most {MAX_TEXT_LENGTH} characters.")
    text = unicodedata.normalize("NFKC", text).lower()
    for pattern, replacement in _NORMALIZATIONS:
        text = re.sub(pattern, replacement, text)
    return ((token.lastgroup, token[0]) for token in _TOKEN.finditer(text) if token.lastgroup)


def _parse_weekdays(token: str) -> list[int]:
    ends = [_WEEKDAYS_BY_NAME.get(name, []) for name in token.split("-")]
    if len(ends) == 1 and ends[0]:
        return ends[0]
    if any(len(days) != 1 for days in ends):
        raise ScheduleError(f"{token[:40]!r} is not a day or a range of days. {_EXAMPLE}")
    (first,), (last,) = ends
    return [(first + offset) % 7 for offset in range((last - first) % 7 + 1)]


def _parse_time_range(token: str) -> tuple[int, int]:
    first, last = token.split("-")
    start, end = _parse_minutes(first), _parse_minutes(last)
    # 9-5 means office hours to a person and twenty hours to a 24-hour clock, and 7-9pm may be either.
    is_ambiguous = [_is_ambiguous_hour(first), _is_ambiguous_hour(last)]
    if (is_ambiguous[0] and "m" in last) or (
        is_ambiguous[1] and ("m" in first or (end <= start and start < 13 * 60))
    ):
        raise ScheduleError(f"{token!r} is ambiguous. Write both times like 09:00-17:00, or like 9am-5pm.")
    if start == DAY_MINUTES or (start == end and start != 0):
        raise ScheduleError(f"{token!r} is an empty time range. For a whole day write `all day`.")
    return start, end or DAY_MINUTES


def _is_ambiguous_hour(time: str) -> bool:
    return "m" not in time and not time.startswith("0") and _parse_minutes(time) < 13 * 60


def _parse_minutes(time: str) -> int:
    if parts := _TIME_OF_DAY.fullmatch(time):
        hour, minute, meridiem = int(parts[1]), int(parts[2] or 0), parts[3]
        if meridiem and 1 <= hour <= 12 and minute < 60:
            return (hour % 12 + 12 * (meridiem == "pm")) * 60 + minute
        if not meridiem and minute < 60 and hour * 60 + minute <= DAY_MINUTES:
            return hour * 60 + minute
    raise ScheduleError(f"{time!r} is not a time of day. {_EXAMPLE}")


def _format_time_range(start: int, end: int) -> str:
    times = ["{:02}:{:02}".format(*divmod(minutes, 60)) for minutes in (start, end)]
    if end <= start and all(map(_is_ambiguous_hour, times)):
        times = [time + ("pm" if time.startswith("12") else "am") for time in times]
    return "-".join(times)


def _format_weekdays(days: list[int]) -> str:
    runs = groupby(enumerate(days), key=lambda pair: pair[1] - pair[0])
    names = ([_DAY_NAMES[day][:3] for _, day in run] for _, run in runs)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(run) for run in names)
