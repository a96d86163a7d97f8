from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface.access.rules import Mode
from edgeface.errors import EdgefaceError
from edgeface.management.services.people import update_person
from edgeface.management.services.settings import change_settings
from edgeface.protocol.bundle import pack_bundle
from edgeface.site import credentials, door_rules, groups, people, schedules
from edgeface.site.bundles import BundleBuilder, build_bundle
from edgeface.site.doors import delete_door, list_doors
from edgeface.site.erasure import remove_people
from edgeface.site.revisions import get_revision
from tests.support.sites import add_offline_door, add_weekly_schedule, create_lbp_site
from tools.harness.sites import add_people


@pytest.fixture
def site(tmp_path):
    with create_lbp_site(tmp_path / "site") as site:
        yield site


def get_schedules_by_name(site, door_id):
    return {subject.name: subject.schedules for subject in build_bundle(site, door_id).rules.subjects}


def test_build_bundle_includes_only_permitted_subjects_and_schedules(site):
    front, lab = add_offline_door(site, "front"), add_offline_door(site, "lab")
    new, cleaner, nowhere = add_people(site, ["new", "cleaner", "nowhere"])
    nights, cleaners = (
        add_weekly_schedule(site, "nights", "22:00-06:00"),
        groups.ensure_group(site, "cleaners"),
    )
    groups.add_permit(site, cleaners, front, nights)
    groups.set_groups(site, cleaner, [cleaners])
    groups.set_groups(site, nowhere, [])

    assert get_schedules_by_name(site, front) == {"new": None, "cleaner": (nights,)}
    assert set(build_bundle(site, front).rules.schedules) == {nights}
    assert build_bundle(site, lab).gallery.subject_ids == (new,)
    assert get_schedules_by_name(site, lab) == {"new": None}
    assert get_schedules_by_name(site, None) == {"new": None, "cleaner": (), "nowhere": ()}


def test_build_bundle_unites_schedules_of_all_groups(site):
    door, (person,) = add_offline_door(site, "front"), add_people(site, ["a"])
    group_ids = [groups.ensure_group(site, name) for name in "xyz"]
    days, nights = add_weekly_schedule(site, "days"), add_weekly_schedule(site, "nights")
    for group, door_id, hours in zip(group_ids, (door, None, door), (days, nights, None), strict=True):
        groups.add_permit(site, group, door_id, hours)
    groups.set_groups(site, person, group_ids[:2])
    assert set(get_schedules_by_name(site, door)["a"]) == {days, nights}
    groups.set_member(site, person, group_ids[2], True)
    assert get_schedules_by_name(site, door)["a"] is None


@pytest.mark.parametrize(("old_name", "new_name"), [("front", "Front"), ("Église", "église")])
def test_door_paired_again_keeps_restrictions_but_no_opt_in(site, old_name, new_name):
    door = add_offline_door(site, old_name)
    door_rules.set_lockdown(site, door, True)
    door_rules.set_skip_turn(site, door, True)
    door_rules.set_snapshots(site, door, True)
    door_rules.set_mode(site, door, Mode.FACE_AND_PIN)
    door_rules.set_unlocked_hours(site, door, add_weekly_schedule(site, "days"))
    assert build_bundle(site, door).rules.unlocked_hours
    delete_door(site, door)
    rules = build_bundle(site, add_offline_door(site, new_name)).rules
    assert (rules.mode, rules.unlocked_hours) == (Mode.FACE_AND_PIN, None)
    assert (rules.lockdown, rules.skip_turn, rules.snapshots) == (True, False, False)


def test_set_lockdown_off_for_one_door_keeps_others(site):
    doors = [add_offline_door(site, name) for name in "ab"]
    door_rules.set_lockdown(site, None, True)
    door_rules.set_lockdown(site, doors[0], False)
    assert [build_bundle(site, door).rules.lockdown for door in doors] == [False, True]
    door_rules.set_lockdown(site, None, False)
    assert not build_bundle(site, doors[1]).rules.lockdown


def test_bundle_change_raises_revision(site):
    door, (person, other) = add_offline_door(site, "front"), add_people(site, "ab")
    group, days = groups.ensure_group(site, "g"), add_weekly_schedule(site, "days")
    groups.add_permit(site, group, door, days)
    changes = [
        lambda: people.add_person(site, "c", all_doors=True),
        lambda: people.set_identity(site, person, "A", None),
        lambda: people.set_suspended(site, person, True),
        lambda: people.set_dates(site, person, None, date(2030, 1, 1)),
        lambda: credentials.add_card(site, person, "7"),
        lambda: credentials.remove_card(site, person, "0007"),
        lambda: credentials.set_pin(site, person, "hash"),
        lambda: credentials.set_pin(site, person, None),
        lambda: groups.set_member(site, person, group, True),
        lambda: add_weekly_schedule(site, "days", "sat all day"),
        lambda: groups.delete_permits(site, group, groups.get_group(site, group).permits),
        lambda: groups.add_permit(site, group, None, None),
        lambda: groups.remove_group(site, group),
        lambda: groups.allow_all_doors(site, person),
        lambda: schedules.add_holiday(site, date(2030, 1, 1)),
        lambda: schedules.remove_holiday(site, date(2030, 1, 1)),
        lambda: door_rules.set_mode(site, door, Mode.CARD),
        lambda: door_rules.set_unlocked_hours(site, door, days),
        lambda: door_rules.set_skip_turn(site, door, True),
        lambda: door_rules.set_snapshots(site, door, True),
        lambda: door_rules.set_snapshot_retention(site, door, 30),
        lambda: door_rules.set_lockdown(site, None, True),
        lambda: change_settings(site, time_zone="asia/tokyo"),
        lambda: change_settings(site, fpir=1e-5),
        lambda: change_settings(site, retention_days=7),
        lambda: remove_people(site, [other]),
    ]

    def get_contents():
        bundle = build_bundle(site, door)
        return bundle.rules, bundle.gallery.threshold, bundle.retention_days

    for index, change in enumerate(changes):
        before, previous = get_revision(site), get_contents()
        change()
        assert get_contents() != previous, index
        assert get_revision(site) > before, index
    before = get_revision(site)
    update_person(site, person, {"consent_day": date(2027, 1, 1), "group_ids": None})
    assert get_revision(site) == before


INDEX = st.integers(0, 2)
INDEX_OR_ANY = st.none() | INDEX


@given(
    permits=st.lists(st.tuples(INDEX, INDEX_OR_ANY, INDEX_OR_ANY), max_size=6),
    members=st.lists(st.tuples(INDEX, INDEX), max_size=6),
    deletions=st.lists(
        st.tuples(st.sampled_from(["group", "schedule", "door", "member"]), INDEX), max_size=4
    ),
)
def test_deletion_never_widens_access(tmp_path_factory, permits, members, deletions):
    with create_lbp_site(tmp_path_factory.mktemp("site")) as site, site.write():
        doors, hours = (
            [add_offline_door(site, n) for n in "abc"],
            [add_weekly_schedule(site, n) for n in "abc"],
        )
        group_ids, ids = [groups.ensure_group(site, n) for n in "abc"], add_people(site, "abc")
        for group, door, schedule in permits:
            door_id = None if door is None else doors[door]
            groups.add_permit(site, group_ids[group], door_id, None if schedule is None else hours[schedule])
        for person, group in members:
            groups.set_member(site, ids[person], group_ids[group], True)
        delete = {
            "group": lambda n: groups.remove_group(site, group_ids[n]),
            "schedule": lambda n: schedules.remove_schedule(site, hours[n]),
            "door": lambda n: delete_door(site, doors[n]),
            "member": lambda n: groups.set_member(site, ids[n], group_ids[0], False),
        }
        for kind, index in deletions:
            before = {door.id: get_schedules_by_name(site, door.id) for door in list_doors(site)}
            try:
                delete[kind](index)
            except EdgefaceError as error:
                assert "still used" in str(error)
            for door in list_doors(site):
                for name, now in get_schedules_by_name(site, door.id).items():
                    previous = before[door.id][name]
                    assert previous is None or (now is not None and set(now) <= set(previous))


def test_bundle_builder_equals_build_bundle_and_shares_equal_galleries(site):
    door_ids = [add_offline_door(site, name) for name in "abc"]
    _, cleaner = add_people(site, ["everywhere", "cleaner"])
    group = groups.ensure_group(site, "cleaners")
    groups.add_permit(site, group, door_ids[0], None)
    groups.set_groups(site, cleaner, [group])
    door_rules.set_mode(site, door_ids[1], Mode.CARD)
    builder = BundleBuilder(site, door_ids)
    bundles = {door_id: builder.build_bundle(door_id) for door_id in door_ids}
    for door_id in door_ids:
        assert pack_bundle(bundles[door_id]) == pack_bundle(build_bundle(site, door_id))
        assert builder.list_face_ids(bundles[door_id].rules) == bundles[door_id].gallery.subject_ids
    first, second, third = (bundles[door_id].gallery for door_id in door_ids)
    assert (len(first), len(second)) == (2, 1) and second is third


def test_build_rules_selects_subjects_and_carries_guest_limits(site):
    door = add_offline_door(site, "front")
    guest, _ = add_people(site, ["guest", "member"])
    site.db.execute(
        "UPDATE subjects SET valid_from = 1, valid_until = 2, single_use = 1 WHERE id = ?", (guest,)
    )
    (subject,) = door_rules.build_rules(site, door, [guest]).subjects
    assert (subject.id, subject.valid_from, subject.valid_until, subject.single_use) == (guest, 1, 2, True)
    assert door_rules.build_rules(site, door, []).subjects == ()


@pytest.mark.parametrize("days", [0, 366])
def test_set_snapshot_retention_out_of_range_raises(site, days):
    with pytest.raises(EdgefaceError, match="1 to 365 days"):
        door_rules.set_snapshot_retention(site, add_offline_door(site, "front"), days)
