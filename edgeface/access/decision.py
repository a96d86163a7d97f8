"""Whether one subject may enter at a given time. The result is the same for a face, a card and a PIN."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from edgeface.access.credentials import parse_card_number, split_card_number
from edgeface.access.reasons import Reason
from edgeface.access.rules import Rules, Schedule, Subject

_MIN_SERIAL_NUMBER = 1 << 24  # A 26-bit frame has 24 data bits.


@dataclass(frozen=True)
class WallTime:
    at: float
    """Unix time."""
    trusted: bool


def find_denial_reason(subject: Subject, rules: Rules, local_time: datetime | None) -> Reason | None:
    """Return why `subject` is denied, or None for a grant.

    `local_time` is an aware datetime in `rules.time_zone`, or None if the clock is untrusted.
    """
    if rules.lockdown:
        return Reason.LOCKDOWN
    if subject.suspended:
        return Reason.SUSPENDED
    limits = (subject.schedules, subject.first_day, subject.last_day, subject.valid_from, subject.valid_until)
    if all(limit is None for limit in limits):
        return None
    if local_time is None:
        return Reason.CLOCK_UNTRUSTED
    return _check_validity_period(subject, local_time) or _check_schedules(subject, rules, local_time)


def is_unlocked_by_schedule(rules: Rules, local_time: datetime | None) -> bool:
    if rules.lockdown or rules.unlocked_hours is None or local_time is None:
        return False
    return is_within_schedule(rules.unlocked_hours, local_time, rules.holidays)


def _check_validity_period(subject: Subject, local_time: datetime) -> Reason | None:
    day, timestamp = local_time.date(), local_time.timestamp()
    if subject.first_day and day < subject.first_day:
        return Reason.NOT_YET_VALID
    if subject.valid_from is not None and timestamp < subject.valid_from:
        return Reason.NOT_YET_VALID
    if subject.last_day and day > subject.last_day:
        return Reason.EXPIRED
    if subject.valid_until is not None and timestamp >= subject.valid_until:
        return Reason.EXPIRED
    return None


def _check_schedules(subject: Subject, rules: Rules, local_time: datetime) -> Reason | None:
    if subject.schedules is None:
        return None
    schedules = [rules.schedules[key] for key in subject.schedules if key in rules.schedules]
    if any(is_within_schedule(schedule, local_time, rules.holidays) for schedule in schedules):
        return None
    is_within_span = any(any(_iter_span_start_days(schedule, local_time)) for schedule in schedules)
    return Reason.HOLIDAY if is_within_span else Reason.OUTSIDE_SCHEDULE


def is_within_schedule(
    schedule: Schedule, local_time: datetime, holidays: frozenset[date] = frozenset()
) -> bool:
    start_days = _iter_span_start_days(schedule, local_time)
    return any(schedule.on_holidays or day not in holidays for day in start_days)


def _iter_span_start_days(schedule: Schedule, local_time: datetime) -> Iterator[date]:
    """Yield the start date of each span that contains `local_time`."""
    today, minute = local_time.date(), local_time.hour * 60 + local_time.minute
    yesterday = today - timedelta(days=1)
    for span in schedule.spans:
        is_overnight = span.end <= span.start
        if span.weekday == today.weekday() and span.start <= minute and (is_overnight or minute < span.end):
            yield today
        elif span.weekday == yesterday.weekday() and is_overnight and minute < span.end:
            yield yesterday


class SubjectIndex:
    """Rules with constant-time lookup of subjects by id, card number and PIN hash."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._time_zone = ZoneInfo(rules.time_zone)
        subjects = rules.subjects
        self.by_id = {subject.id: subject for subject in subjects}
        self.by_card = _index_unique_keys(
            (parse_card_number(card), subject) for subject in subjects for card in subject.cards
        )
        self.by_card.pop(0, None)  # Other systems write 0 for "no card", and a stored one must not open.
        # Random serial numbers differ in their high bits, whereas the cards of a facility share them.
        self._by_card_prefix = _index_unique_keys(
            (split_card_number(number)[0], subject)
            for number, subject in self.by_card.items()
            if number >= _MIN_SERIAL_NUMBER
        )
        self.by_pin = _index_unique_keys(
            (pin_hash, subject)
            for subject in subjects
            for pin_hash in (subject.pin_hash, subject.duress_hash)
            if pin_hash
        )

    def find_serial_number_holder(self, number: int) -> Subject | None:
        """Return the only subject with a card of over 24 bits that equals `number` above its low 16 bits."""
        return self._by_card_prefix.get(split_card_number(number)[0])

    def to_local_time(self, wall_time: WallTime) -> datetime | None:
        return datetime.fromtimestamp(wall_time.at, self._time_zone) if wall_time.trusted else None


def _index_unique_keys[Key: Hashable](pairs: Iterable[tuple[Key, Subject]]) -> dict[Key, Subject]:
    """Map keys to subjects, and drop each key that two subjects share."""
    subjects_by_key: dict[Key, Subject] = {}
    shared_keys = {key for key, subject in pairs if subjects_by_key.setdefault(key, subject) is not subject}
    for key in shared_keys:
        del subjects_by_key[key]
    return subjects_by_key
