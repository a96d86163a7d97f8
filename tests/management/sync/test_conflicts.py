"""Syncing from a restored or copied site while the door holds newer changes."""

import shutil
from dataclasses import replace
from datetime import date

import pytest

from edgeface.access.rules import Mode
from edgeface.management.services import doors
from edgeface.management.services.people import withdraw_consent
from edgeface.management.sync.status import DeliveryState, fetch_statuses, list_stored_statuses
from edgeface.protocol.bundle import pack_bundle
from edgeface.site import credentials
from edgeface.site.database import Site
from edgeface.site.door_rules import set_lockdown, set_mode
from edgeface.site.doors import list_doors, mark_doors_unverified
from edgeface.site.erasure import remove_people
from edgeface.site.groups import set_groups
from edgeface.site.people import get_names_by_id, get_person_by_name, set_dates, set_suspended
from tests.support.api_door import find_files_containing, sync_all
from tools.harness.sites import add_people


@pytest.fixture
def ids(site):
    return {name: subject_id for subject_id, name in get_names_by_id(site).items()}


@pytest.fixture
def copy(tmp_path, site, door, ids):
    """A copy of the site, made when the door was up to date."""
    credentials.add_card(site, ids["Ann"], "12:345")
    credentials.set_pin(site, ids["Ann"], "pin hash")
    add_people(site, ["Eve", "Fay"])
    sync_all(site)
    with Site.open(shutil.copytree(site.directory, tmp_path / "copy")) as copy:
        yield copy


CHANGES = {
    "Bob is suspended": lambda site, bob: set_suspended(site, bob, True),
    "Bob has other dates": lambda site, bob: set_dates(site, bob, None, date(2020, 1, 1)),
    "Bob has no access": lambda site, bob: set_groups(site, bob, []),
    "Bob has no face": withdraw_consent,
    "in lockdown": lambda site, _: set_lockdown(site, None, True),
    "mode is card": lambda site, _: set_mode(site, list_doors(site)[0].id, Mode.CARD),
    "threshold is higher": lambda site, _: site.configure(fpir=1e-6),
    "time zone is Asia/Tokyo": lambda site, _: site.configure(time_zone="Asia/Tokyo"),
}


@pytest.mark.parametrize("expected", CHANGES)
def test_sync_from_old_copy_undoes_no_restriction(site, door, copy, ids, expected):
    CHANGES[expected](site, ids["Bob"])
    sync_all(site)
    bundle = door.in_force
    for _ in range(2):
        assert expected in sync_all(copy)["front"].error
        assert door.in_force is bundle
    CHANGES[expected](copy, ids["Bob"])
    assert sync_all(copy)["front"].error is None


def test_sync_in_conflict_delivers_every_restriction(site, door, copy, ids):
    set_suspended(site, ids["Bob"], True)
    add_people(site, ["Dee"])
    sync_all(site)
    credentials.remove_card(copy, ids["Ann"], "12:345")
    credentials.set_pin(copy, ids["Ann"], None)
    withdraw_consent(copy, ids["Ann"])
    set_groups(copy, ids["Cyd"], [])
    set_dates(copy, get_person_by_name(copy, "Eve").id, None, date(2020, 1, 1))
    remove_people(copy, [get_person_by_name(copy, "Fay").id])

    result = sync_all(copy)["front"]
    assert result.is_conflict
    subjects = {subject.name: subject for subject in door.in_force.rules.subjects}
    assert subjects.keys() == {"Ann", "Bob", "Dee", "Eve"}
    assert (subjects["Ann"].cards, subjects["Ann"].pin_hash) == ((), None)
    assert (subjects["Bob"].suspended, subjects["Eve"].last_day) == (True, date(2020, 1, 1))
    assert set(door.in_force.gallery.subject_ids) == {subjects[name].id for name in ("Bob", "Dee", "Eve")}
    assert not list_stored_statuses(copy)[0].restrictions
    assert sync_all(copy)["front"].error == result.error

    assert "Dee" in sync_all(copy, overwrite=True)["front"].notes[-1]
    assert door.get_names() == {"Ann", "Bob", "Eve"}
    assert list_stored_statuses(copy)[0].up_to_date


def test_lockdown_in_conflict_starts_and_ends(site, door, copy, ids):
    set_suspended(site, ids["Bob"], True)
    sync_all(site)
    for enabled in (True, False):
        (result,) = doors.set_door_lockdown(copy, None, enabled)
        assert (result.error, door.get_health().lockdown) == (None, enabled)
        assert "Bob is suspended" in result.notes[-1]
        assert any(subject.suspended for subject in door.in_force.rules.subjects)


def test_sync_from_old_copy_keeps_new_people_and_learns_removals(site, door, copy, ids, enroll):
    remove_people(site, [ids["Bob"]])
    add_people(site, ["Dee"])
    sync_all(site)
    result = enroll("sync", ok=False, directory=copy.directory)
    assert "now here too: Bob" in result.stderr
    assert "Dee is enrolled only on the door" in result.stderr
    assert door.get_names() == {"Dee", *get_names_by_id(copy).values()} == {"Ann", "Cyd", "Dee", "Eve", "Fay"}
    assert not find_files_containing(copy.directory, b"Bob")


def test_status_from_old_copy_reflects_door_bundle(site, door, copy, ids):
    remove_people(site, [ids["Bob"]])
    add_people(site, ["Dee"])
    sync_all(site)
    remove_people(copy, [ids["Bob"], ids["Cyd"]])
    (status,) = fetch_statuses(copy)
    assert status.state is DeliveryState.CONFLICT
    assert [restriction.name for restriction in status.restrictions] == ["Cyd"]


def test_sync_from_copy_with_equal_serial_detects_conflict(site, door, copy, ids):
    copy.db.execute("UPDATE pairings SET sent_serial = sent_serial + 5")
    set_suspended(site, ids["Bob"], True)
    sync_all(site)
    assert sync_all(copy)["front"].is_conflict


def test_sync_unsigned_erasure_list_is_ignored(site, door, ids):
    door.state.store_bundle(pack_bundle(replace(door.state.load_bundle(), serial=99, erased=(ids["Bob"],))))
    assert sync_all(site)["front"].error is None
    assert door.get_names() == set(get_names_by_id(site).values()) == {"Ann", "Bob", "Cyd"}


def test_pairing_with_new_key_locks_out_old_copy(site, door, copy):
    mark_doors_unverified(copy)
    (copy.directory / "identity.pem").unlink()
    door.pair(copy)
    assert sync_all(copy)["front"].error is None
    assert "another site" in sync_all(site)["front"].error


def test_sync_removal_known_to_one_door_reaches_all(tmp_path, site, door, new_door, ids):
    back = new_door()
    back.pair(site, "back")
    sync_all(site)
    with Site.open(shutil.copytree(site.directory, tmp_path / "copy")) as copy:
        remove_people(site, [ids["Bob"]])
        with back.pause_server():
            sync_all(site)
        sync_all(copy)
    assert door.get_names() == back.get_names() == {"Ann", "Cyd"}
