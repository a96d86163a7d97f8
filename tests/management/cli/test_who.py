"""The `who` command, and its agreement with the door's decision."""

import json
import random
from contextlib import suppress
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from edgeface.access.admission import Admission
from edgeface.access.decision import SubjectIndex, WallTime
from edgeface.access.events import Kind
from edgeface.errors import EdgefaceError
from edgeface.management.cli import app
from edgeface.management.services import groups, rules
from edgeface.management.services.access import list_access
from edgeface.management.services.people import create_person, update_person
from edgeface.site.bundles import build_bundle
from edgeface.site.groups import list_groups
from tests.support.sites import add_offline_door, add_weekly_schedule
from tools.harness.sites import create_synthetic_site


@pytest.fixture
def site(tmp_path):
    with create_synthetic_site(tmp_path / "site") as site:
        site.configure(time_zone="Europe/Paris")
        yield site


def run_who(site, *arguments):
    return CliRunner().invoke(app, ["--site", str(site.directory), "who", *arguments], catch_exceptions=False)


def list_pairs(site, *arguments):
    records = map(json.loads, run_who(site, "--json", *arguments).stdout.splitlines())
    return [(record["door"], record["name"]) for record in records]


def test_who_filters_by_door_person_and_time(site):
    front_id, _ = add_offline_door(site, "front"), add_offline_door(site, "lab")
    create_person(site, "Zed", {"cards": ["1"]})
    create_person(site, "Suspended", {"suspended": True})
    group_id = groups.create_group(site, "Cleaners")
    groups.allow_door(site, group_id, front_id, add_weekly_schedule(site, "Days"))
    create_person(site, "Élan", {"group_ids": [group_id]})
    create_person(site, "No door")
    rules.add_holiday(site, date(2027, 3, 2))

    assert list_pairs(site) == [("front", "Élan"), ("front", "Zed"), ("lab", "Zed")]
    assert list_pairs(site, "--door", "LAB", "--all") == [("lab", "Suspended"), ("lab", "Zed")]
    assert list_pairs(site, "--person", "élan", "--at", "2027-03-01 17:59") == [("front", "Élan")]
    assert list_pairs(site, "--door", "front", "--at", "2027-03-01 18:00") == [("front", "Zed")]
    assert "holiday" in run_who(site, "--person", "Élan", "--at", "2027-03-02 09:00").stdout
    assert run_who(site, "--person", "No door").stdout == "No access.\n"
    result = run_who(site, "--door", "front")
    assert "Days (mon-fri 08:00-18:00)" in result.stdout and "nothing yet" in result.stdout
    assert "front has not confirmed" in result.stderr


@pytest.mark.parametrize("at", ["0001-01-01 00:00", "999999w", "teatime"])
def test_who_invalid_time_raises_user_error(site, at):
    with pytest.raises(EdgefaceError):
        run_who(site, "--at", at)


def test_who_without_paired_door_lists_local_door(site):
    create_person(site, "A")
    groups.create_group(site, "Staff")
    create_person(site, "B")
    assert list_pairs(site) == [("local", "A")]


@pytest.mark.parametrize("seed", range(3))
def test_list_access_random_site_matches_door_and_removals_never_widen(site, seed):
    rng = random.Random(seed)
    start = datetime(
        2027, 3, 26, tzinfo=ZoneInfo("Europe/Paris")
    )  # The week includes a change of UTC offset.
    timestamps = [(start + timedelta(minutes=rng.randrange(7 * 24 * 60))).timestamp() for _ in range(6)]
    with site.write():
        door_ids = [add_offline_door(site, f"door {index}") for index in range(3)]
        schedule_ids = [
            add_weekly_schedule(site, hours, hours)
            for hours in ("mon-fri 08:00-18:00", "22:00-06:00", "weekend all day")
        ]
        group_ids = [groups.create_group(site, f"group {index}") for index in range(4)]
        for _ in range(10):
            groups.allow_door(
                site,
                rng.choice(group_ids),
                rng.choice([None, *door_ids]),
                rng.choice([None, *schedule_ids * 2]),
            )
        rules.add_holiday(site, date(2027, 3, 29))
        cards_by_subject = {}
        for card in range(1, 13):
            subject_id = create_person(
                site, f"member {card}", {"cards": [str(card)], "group_ids": rng.sample(group_ids, card % 3)}
            )
            update_person(
                site, subject_id, {"suspended": card == 1, "last_day": rng.choice([None, date(2027, 3, 28)])}
            )
            cards_by_subject[subject_id] = card

    def list_grants():
        return {
            (entry.door_id, entry.subject.id, at)
            for at in timestamps
            for entry in list_access(site, at=at)
            if entry.denial_reason is None
        }

    door_grants = set()
    for door_id in door_ids:
        subject_index = SubjectIndex(build_bundle(site, door_id).rules)
        for subject_id, card in cards_by_subject.items():
            for at in timestamps:
                admission = Admission()
                admission.subject_index = subject_index
                if (
                    admission.evaluate_claim(
                        admission.build_card_claim(card), 0, WallTime(at, True)
                    ).event.kind
                    is Kind.GRANTED
                ):
                    door_grants.add((door_id, subject_id, at))
    grants = list_grants()
    assert grants == door_grants != set()

    while remaining_groups := list_groups(site):
        group = rng.choice(remaining_groups)
        if group.permits and rng.random() < 0.7:
            permit = rng.choice(group.permits)
            groups.disallow_schedule(site, group.id, permit.door_id, permit.schedule_id)
        else:
            groups.remove_group(site, group.id)
        with suppress(EdgefaceError):
            rules.remove_schedule(site, rng.choice(schedule_ids))
        previous_grants, grants = grants, list_grants()
        assert grants <= previous_grants
    assert not grants
