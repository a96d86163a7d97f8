"""Properties of the comparison and intersection of rules, checked against the door's decision function."""

import random
from dataclasses import replace
from datetime import date, datetime, timedelta

import pytest

from edgeface.access.decision import find_denial_reason, is_unlocked_by_schedule
from edgeface.access.rules import Mode, Rules, Schedule, Span, Subject
from edgeface.management.sync.permissions import Manifest, find_restrictions, intersect_rules

MONDAY = datetime.fromisoformat("2027-03-01T00:30Z")
MOMENTS = [MONDAY + timedelta(hours=4 * step) for step in range(24)]
DAYS = [None, None, *(MONDAY.date() + timedelta(days) for days in range(3))]
IDS = ("a", "b", "c")


def make_schedule(rng, overnight):
    spans = [Span(rng.randrange(3), 240 * rng.randrange(6), 240 * rng.randint(1, 6)) for _ in range(3)]
    return Schedule(tuple(span for span in spans if overnight or span.start < span.end), rng.random() < 0.5)


def make_rules(rng, overnight=True):
    subjects = [
        Subject(
            subject_id,
            subject_id,
            rng.choice([None, ("x",), ("x", "y")]),
            tuple(rng.sample(["1", "2"], rng.randint(0, 2))),
            rng.choice([None, "p", "q"]),
            first_day=rng.choice(DAYS),
            last_day=rng.choice(DAYS),
            suspended=rng.random() < 0.1,
        )
        for subject_id in rng.sample(IDS, rng.randint(2, 3))
    ]
    return Rules(
        tuple(subjects),
        schedules={key: make_schedule(rng, overnight) for key in "xy"},
        holidays=frozenset(day for day in DAYS if isinstance(day, date) and rng.random() < 0.2),
        unlocked_hours=rng.choice([None, make_schedule(rng, overnight)]),
        lockdown=rng.random() < 0.05,
    )


def list_grants(rules):
    grants = {("unlocked", moment) for moment in MOMENTS if is_unlocked_by_schedule(rules, moment)}
    return grants | {
        (subject.id, credential, moment)
        for subject in rules.subjects
        for moment in MOMENTS
        if find_denial_reason(subject, rules, moment) is None
        for credential in filter(None, ("face", subject.pin_hash, *subject.cards))
    }


def list_restrictions(old, new):
    return list(find_restrictions(Manifest(old, IDS), Manifest(new, IDS)))


@pytest.mark.parametrize("overnight", [False, True])
def test_intersect_rules_grants_only_what_both_grant(overnight):
    rng = random.Random(0)
    for _ in range(250):
        held, desired = make_rules(rng, overnight), make_rules(rng, overnight)
        desired = desired if overnight else replace(desired, holidays=held.holidays)
        intersection = intersect_rules(held, desired, IDS)
        common = list_grants(held) & list_grants(desired)
        assert list_grants(intersection) <= common
        # With overnight spans or different holidays, the intersection may be narrower than necessary.
        assert overnight or list_grants(intersection) == common
        assert not list_restrictions(intersection, desired)
        assert intersect_rules(intersection, desired, IDS) == intersection
        assert intersect_rules(held, held, IDS) == held


def test_find_restrictions_reports_every_lost_grant():
    rng = random.Random(1)
    for _ in range(600):
        old, other = make_rules(rng), make_rules(rng)
        field = rng.choice(["schedules", "holidays", "unlocked_hours", "lockdown", "subjects"])
        new = replace(old, **{field: getattr(other, field)})
        reported = {subject and subject.id for _, subject in list_restrictions(old, new)}
        lost = {grant[0] for grant in list_grants(old) - list_grants(new)}
        assert None in reported or lost <= reported
        assert not list_restrictions(old, old)


@pytest.mark.parametrize(
    ("held", "desired", "expected"),
    [
        ("any", "card", "card"),
        ("card", "any", "card"),
        ("face", "card", "face+card"),
        ("pin", "face+pin", "face+pin"),
        ("card", "pin", "card"),
    ],
)
def test_intersect_rules_mode_is_never_wider_than_held(held, desired, expected):
    assert intersect_rules(Rules(mode=Mode(held)), Rules(mode=Mode(desired)), ()).mode == expected
