"""Comparing and intersecting two versions of a door's permissions. No I/O."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from typing import Any

from edgeface.access.credentials import parse_card_number
from edgeface.access.rules import Mode, Rules, Schedule, Span, Subject, list_method_combinations
from edgeface.access.schedules import DAY_MINUTES

type _Hours = tuple[Schedule, ...] | None
"""A union of schedules. None is any time."""


class RestrictionKind(StrEnum):
    LOCKDOWN = "lockdown"
    LOCKDOWN_END = "lockdown_end"
    REMOVED = "removed"
    ACCESS = "access"
    SUSPENDED = "suspended"
    FACE = "face"
    CARD = "card"
    PIN = "pin"
    DATES = "dates"
    HOURS = "hours"
    MODE = "mode"
    UNLOCKED_HOURS = "unlocked_hours"
    HOLIDAYS = "holidays"
    TIME_ZONE = "time_zone"
    HEAD_TURN = "head_turn"
    SNAPSHOTS = "snapshots"


@dataclass(frozen=True)
class Manifest:
    """The permissions in a bundle, without its face references."""

    rules: Rules
    face_ids: tuple[str, ...]


def find_restrictions(old: Manifest, new: Manifest) -> Iterator[tuple[RestrictionKind, Subject | None]]:
    """Yield each way in which `new` denies what `old` grants, with the subject as `old` has it.

    A subject who is absent from `new` is reported as ACCESS.
    """
    before, after = old.rules, new.rules
    door_differences = {
        RestrictionKind.LOCKDOWN: after.lockdown and not before.lockdown,
        RestrictionKind.MODE: not _is_mode_within(before.mode, after.mode),
        RestrictionKind.UNLOCKED_HOURS: not _is_within_hours(
            _get_unlocked_hours(before), _get_unlocked_hours(after)
        ),
        RestrictionKind.HOLIDAYS: bool(after.holidays - before.holidays),
        RestrictionKind.TIME_ZONE: after.time_zone != before.time_zone,
        RestrictionKind.HEAD_TURN: before.skip_turn and not after.skip_turn,
        RestrictionKind.SNAPSHOTS: before.snapshots and not after.snapshots,
    }
    yield from ((kind, None) for kind, differs in door_differences.items() if differs)

    new_subjects = {subject.id: subject for subject in after.subjects}
    lost_face_ids = set(old.face_ids).difference(new.face_ids)
    same_schedules = before.schedules == after.schedules
    for subject in before.subjects:
        successor = new_subjects.get(subject.id)
        if successor is None:
            yield RestrictionKind.ACCESS, subject
        elif subject.suspended:
            continue
        elif successor.suspended:
            yield RestrictionKind.SUSPENDED, subject
        elif subject.id in lost_face_ids or not same_schedules or subject != successor:
            narrowed = _intersect_subject(subject, successor)
            differences = {
                RestrictionKind.FACE: subject.id in lost_face_ids,
                RestrictionKind.CARD: narrowed.cards != subject.cards,
                RestrictionKind.PIN: (narrowed.pin_hash, narrowed.duress_hash)
                != (subject.pin_hash, subject.duress_hash),
                RestrictionKind.DATES: _get_validity(narrowed) != _get_validity(subject),
                RestrictionKind.HOURS: not _is_within_hours(
                    _get_hours(subject, before), _get_hours(successor, after)
                ),
            }
            yield from ((kind, subject) for kind, differs in differences.items() if differs)


def intersect_rules(held: Rules, desired: Rules, known_ids: Collection[str]) -> Rules:
    """Return `held` with every restriction of `desired` applied, and nothing granted that `held` denies.

    Subjects outside `known_ids` were enrolled on another copy of the site, and are kept unchanged.
    """
    desired_subjects = {subject.id: subject for subject in desired.subjects}
    schedules = dict(held.schedules)
    keys_by_schedule = {schedule: key for key, schedule in schedules.items()}

    def add_schedule(schedule: Schedule) -> str:
        if schedule not in keys_by_schedule:
            key = next(key for n in range(len(schedules) + 1) if (key := f"narrowed-{n}") not in schedules)
            keys_by_schedule[schedule], schedules[key] = key, schedule
        return keys_by_schedule[schedule]

    subjects = []
    for subject in held.subjects:
        if successor := desired_subjects.get(subject.id):
            held_hours = _get_hours(subject, held)
            hours = _intersect_hours(held_hours, _get_hours(successor, desired))
            narrowed = _intersect_subject(subject, successor)
            if hours is not None and hours != held_hours:
                narrowed = replace(narrowed, schedules=tuple(map(add_schedule, hours)))
            subjects.append(narrowed)
        elif subject.id not in known_ids:
            subjects.append(subject)
    unlocked_hours = _intersect_hours(_get_unlocked_hours(held), _get_unlocked_hours(desired))
    return replace(
        held,
        subjects=tuple(subjects),
        schedules=schedules,
        mode=_intersect_modes(held.mode, desired.mode),
        holidays=held.holidays | desired.holidays,
        unlocked_hours=unlocked_hours[0] if unlocked_hours else None,
        lockdown=held.lockdown or desired.lockdown,
        skip_turn=held.skip_turn and desired.skip_turn,
        snapshots=held.snapshots and desired.snapshots,
    )


def _intersect_subject(held: Subject, desired: Subject) -> Subject:
    """Intersect everything except the schedules."""
    if held == desired:
        return held
    desired_cards = set(map(parse_card_number, desired.cards))
    return replace(
        held,
        cards=tuple(card for card in held.cards if parse_card_number(card) in desired_cards),
        pin_hash=held.pin_hash if held.pin_hash == desired.pin_hash else None,
        duress_hash=held.duress_hash if held.duress_hash == desired.duress_hash else None,
        first_day=max(_list_bounds(held.first_day, desired.first_day), default=None),
        last_day=min(_list_bounds(held.last_day, desired.last_day), default=None),
        valid_from=max(_list_bounds(held.valid_from, desired.valid_from), default=None),
        valid_until=min(_list_bounds(held.valid_until, desired.valid_until), default=None),
        single_use=held.single_use or desired.single_use,
        suspended=held.suspended or desired.suspended,
    )


def _list_bounds[Bound](*bounds: Bound | None) -> list[Bound]:
    return [bound for bound in bounds if bound is not None]


def _get_validity(subject: Subject) -> tuple[Any, ...]:
    return subject.first_day, subject.last_day, subject.valid_from, subject.valid_until, subject.single_use


def _is_mode_within(inner: Mode, outer: Mode) -> bool:
    """Return whether every set of credentials that opens a door in `inner` also opens it in `outer`."""
    return all(
        any(required <= methods for required in list_method_combinations(outer))
        for methods in list_method_combinations(inner)
    )


def _intersect_modes(held: Mode, desired: Mode) -> Mode:
    """Return the least strict mode within both. If none exists, as for `card` and `pin`, `held` stays."""
    candidates = (held, desired, Mode.FACE_AND_CARD, Mode.FACE_AND_PIN)
    return next((m for m in candidates if _is_mode_within(m, held) and _is_mode_within(m, desired)), held)


def _get_hours(subject: Subject, rules: Rules) -> _Hours:
    if subject.schedules is None:
        return None
    return tuple(rules.schedules[key] for key in subject.schedules if key in rules.schedules)


def _get_unlocked_hours(rules: Rules) -> _Hours:
    return (rules.unlocked_hours,) if rules.unlocked_hours else ()


def _get_end_minute(span: Span) -> int:
    """Return the span's end in minutes after the midnight before its start."""
    return span.end + DAY_MINUTES * (span.end <= span.start)


def _build_minute_mask(schedules: tuple[Schedule, ...], on_holiday: bool) -> int:
    """Return one bit for each minute covered. Each weekday has two days' bits, for overnight spans."""
    mask = 0
    for schedule in schedules:
        for span in schedule.spans if schedule.on_holidays or not on_holiday else ():
            mask |= ((1 << _get_end_minute(span)) - (1 << span.start)) << (2 * DAY_MINUTES * span.weekday)
    return mask


@lru_cache(maxsize=1024)
def _is_within_hours(inner: _Hours, outer: _Hours) -> bool:
    if outer is None or inner is None:
        return outer is None
    return not any(
        _build_minute_mask(inner, on_holiday) & ~_build_minute_mask(outer, on_holiday)
        for on_holiday in (False, True)
    )


@lru_cache(maxsize=1024)
def _intersect_hours(held: _Hours, desired: _Hours) -> _Hours:
    """Intersect spans that start on the same weekday, since a holiday applies to the day of the start."""
    if desired is None or _is_within_hours(held, desired):
        return held
    if held is None:
        return desired
    intersections = []
    for first in held:
        for second in desired:
            spans = [
                Span(one.weekday, start, end if end <= DAY_MINUTES else end - DAY_MINUTES)
                for one in first.spans
                for other in second.spans
                if one.weekday == other.weekday
                and (start := max(one.start, other.start))
                < (end := min(_get_end_minute(one), _get_end_minute(other)))
            ]
            if spans:
                intersections.append(Schedule(tuple(spans), first.on_holidays and second.on_holidays))
    return tuple(intersections)
