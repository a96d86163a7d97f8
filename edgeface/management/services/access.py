"""Who may enter which door and when, computed from each door's rules by the door's decision function."""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from edgeface.access.decision import find_denial_reason, is_unlocked_by_schedule
from edgeface.access.events import Method
from edgeface.access.reasons import Reason, describe_reason
from edgeface.access.rules import Mode, Rules, Subject, list_method_combinations
from edgeface.errors import EdgefaceError
from edgeface.management.services.rules import format_schedule
from edgeface.site.collection import LOCAL_DOOR
from edgeface.site.database import Site
from edgeface.site.door_rules import RulesBuilder
from edgeface.site.doors import get_door, list_doors
from edgeface.site.people import Person
from edgeface.site.schedules import NamedSchedule, list_schedules
from edgeface.storage.database import run_transaction

_MAX_TIMESTAMP = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_IDENTITY_FIELDS = ("id", "name", "cards", "pin_hash", "duress_hash")
_get_limits = attrgetter(*(field.name for field in fields(Subject) if field.name not in _IDENTITY_FIELDS))


class Access(NamedTuple):
    """One subject's permission at one door, evaluated at one time."""

    door_id: str
    door_name: str
    subject: Subject
    methods: tuple[str, ...]
    """The combinations that open the door and that the subject holds, such as "card" or "face+pin"."""
    schedules: tuple[NamedSchedule, ...] | None
    """None means any time."""
    hours: str
    """`schedules` as text."""
    denial_reason: Reason | None
    """None if the door admits the subject at that time."""
    is_revoked: bool
    """Whether the subject is suspended or expired, so that no later time admits them either."""


@dataclass(frozen=True)
class DoorAccess:
    door_id: str
    door_name: str
    mode: Mode
    is_in_lockdown: bool
    is_unlocked: bool
    """Whether the door's unlocked hours let anyone in at that time."""
    entries: list[Access]
    """In order of `subject_ids` if given, and otherwise of name. A subject without a permit has no entry."""


type _Decision = tuple[tuple[NamedSchedule, ...] | None, str, Reason | None, bool]
"""The last four fields of `Access`."""


def iter_door_access(
    site: Site,
    *,
    door_ids: Collection[str] | None = None,
    subject_ids: Sequence[str] | None = None,
    at: float | None = None,
) -> Iterator[DoorAccess]:
    """Evaluate the doors for the subjects at Unix time `at`. None means all of them, and now.

    A site without a paired door is evaluated as the door of `edgeface run --site`.
    """
    if at is not None and not 0 <= at < _MAX_TIMESTAMP:
        raise EdgefaceError("The time must be between the years 1970 and 9000.")
    local_time = datetime.fromtimestamp(time.time() if at is None else at, site.time_zone)
    with run_transaction(site.db, write=False):
        doors = list_doors(site) if door_ids is None else [get_door(site, door_id) for door_id in door_ids]
        names_by_door_id = {door.id: door.name for door in doors}
        if door_ids is None and not doors:
            names_by_door_id = {LOCAL_DOOR: LOCAL_DOOR}
        schedules_by_id = {named.id: named for named in list_schedules(site)}
        ordered_ids = _list_subject_ids(site) if subject_ids is None else subject_ids
        rows = site.db.execute(
            "SELECT subject_id FROM face_references WHERE subject_id IN (SELECT value FROM json_each(?))",
            (json.dumps(ordered_ids),),
        )
        ids_with_face = {subject_id for (subject_id,) in rows}

        builder = RulesBuilder(site, [door.id for door in doors] or [None], subject_ids)
    ranks = {subject_id: rank for rank, subject_id in enumerate(ordered_ids)}
    # Most subjects have the same limits as many others, at this door and at the next.
    decisions: dict[object, _Decision] = {}
    for door_id, door_name in names_by_door_id.items():
        rules, entries = builder.build_rules(door_id if doors else None), []
        for subject in sorted(rules.subjects, key=lambda subject: ranks[subject.id]):
            if subject.schedules == ():
                continue
            if (key := (rules.lockdown, _get_limits(subject))) not in decisions:
                decisions[key] = _evaluate_subject(subject, rules, local_time, schedules_by_id)
            has_pin = bool(subject.pin_hash or subject.duress_hash)
            methods = _list_usable_methods(
                rules.mode, subject.id in ids_with_face, bool(subject.cards), has_pin
            )
            entries.append(Access(door_id, door_name, subject, methods, *decisions[key]))
        is_unlocked = is_unlocked_by_schedule(rules, local_time)
        yield DoorAccess(door_id, door_name, rules.mode, rules.lockdown, is_unlocked, entries)


def list_access(
    site: Site,
    *,
    door_ids: Collection[str] | None = None,
    subject_ids: Sequence[str] | None = None,
    at: float | None = None,
) -> list[Access]:
    """Return the entries of `iter_door_access` as one list."""
    doors = iter_door_access(site, door_ids=door_ids, subject_ids=subject_ids, at=at)
    return [entry for door in doors for entry in door.entries]


def _list_subject_ids(site: Site) -> list[str]:
    return [row[0] for row in site.db.execute("SELECT id FROM subjects ORDER BY search_key, name_key")]


@cache
def _list_usable_methods(mode: Mode, has_face: bool, has_card: bool, has_pin: bool) -> tuple[str, ...]:
    is_held = {Method.FACE: has_face, Method.CARD: has_card, Method.PIN: has_pin}
    return tuple(
        "+".join(method for method in is_held if method in methods)
        for methods in list_method_combinations(mode)
        if all(is_held[method] for method in methods)
    )


def _evaluate_subject(
    subject: Subject, rules: Rules, local_time: datetime, schedules_by_id: dict[str, NamedSchedule]
) -> _Decision:
    reason = personal_reason = find_denial_reason(subject, rules, local_time)
    if reason is Reason.LOCKDOWN:
        personal_reason = find_denial_reason(subject, replace(rules, lockdown=False), local_time)
    is_revoked = personal_reason in (Reason.SUSPENDED, Reason.EXPIRED)
    if subject.schedules is None:
        return None, "any time", reason, is_revoked
    schedules = tuple(named for key, named in schedules_by_id.items() if key in subject.schedules)
    hours = " or ".join(f"{named.name} ({format_schedule(named.schedule)})" for named in schedules)
    return schedules, hours, reason, is_revoked


def format_validity(subject: Subject | Person, time_zone: ZoneInfo) -> str:
    """Describe the period in which the subject may enter. Return "" if there is no limit."""
    if not (subject.valid_from or subject.valid_until or subject.first_day or subject.last_day):
        return ""
    start, end = (
        "" if timestamp is None else f"{datetime.fromtimestamp(timestamp, time_zone):%Y-%m-%d %H:%M}"
        for timestamp in (subject.valid_from, subject.valid_until)
    )
    # A guest has both days and times. Show the tighter limit: ISO 8601 strings sort chronologically.
    start = max(start, str(subject.first_day or ""))
    if subject.last_day and (not end or str(subject.last_day) < end[:10]):
        end = str(subject.last_day)
    text = " ".join(f"{word} {limit}" for word, limit in (("from", start), ("until", end)) if limit)
    return f"{text}, once" if subject.single_use else text


def to_record(access: Access) -> dict[str, object]:
    """Return `access` as a JSON object. It holds no card number or PIN hash."""
    subject = access.subject
    return {
        "door": access.door_name,
        "door_id": access.door_id,
        "name": subject.name,
        "subject_id": subject.id,
        "allowed": access.denial_reason is None,
        "reason": access.denial_reason,
        "explanation": describe_reason(access.denial_reason),
        "methods": access.methods,
        "schedules": access.schedules and [named.name for named in access.schedules],
        "hours": access.hours,
        "first_day": subject.first_day and subject.first_day.isoformat(),
        "last_day": subject.last_day and subject.last_day.isoformat(),
        "valid_from": subject.valid_from,
        "valid_until": subject.valid_until,
        "single_use": subject.single_use,
    }
