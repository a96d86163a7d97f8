"""Undelivered restrictions, and their immediate delivery from the command line."""

import resource
import signal
from datetime import date

import pytest

from edgeface.management.services import doors
from edgeface.management.services.people import withdraw_consent
from edgeface.management.sync.status import list_stored_statuses
from edgeface.site import credentials
from edgeface.site.delivery import get_confirmed_thresholds
from edgeface.site.door_rules import is_in_lockdown
from edgeface.site.doors import get_door_by_name
from edgeface.site.erasure import remove_people
from edgeface.site.groups import set_groups
from edgeface.site.people import get_person_by_name, set_dates, set_suspended
from tests.support.api_door import find_files_containing, sync_all
from tests.support.commands import run_enroll
from tools.harness.sites import add_people

RESTRICTIONS = {
    "Bob is not yet removed": lambda site, bob: remove_people(site, [bob]),
    "Bob is not yet suspended": lambda site, bob: set_suspended(site, bob, True),
    "Bob still has access": lambda site, bob: set_groups(site, bob, []),
    "Bob's face is still enrolled": withdraw_consent,
    "Bob's revoked card still works": lambda site, bob: credentials.remove_card(site, bob, "12:345"),
    "Bob's old PIN still works": lambda site, bob: credentials.set_pin(site, bob, "new hash"),
    "Bob still has the old dates": lambda site, bob: set_dates(site, bob, None, date(2020, 1, 1)),
}


def list_descriptions(site):
    return [each.description for status in list_stored_statuses(site) for each in status.restrictions]


@pytest.mark.parametrize("expected", RESTRICTIONS)
def test_restriction_is_listed_by_name_until_confirmed(site, door, expected):
    bob = get_person_by_name(site, "Bob").id
    credentials.add_card(site, bob, "12:345")
    credentials.set_pin(site, bob, "old hash")
    assert list_descriptions(site) == []
    sync_all(site)
    RESTRICTIONS[expected](site, bob)
    assert list_descriptions(site) == [expected]
    sync_all(site)
    assert list_descriptions(site) == []


def test_removal_of_person_never_sent_is_not_listed(site, door):
    remove_people(site, add_people(site, ["Dee"]))
    assert list_descriptions(site) == []


def test_removed_name_leaves_site_once_door_confirms(site, door):
    subject_ids = add_people(site, [f"Person {index:03}" for index in range(100)])
    sync_all(site)
    remove_people(site, subject_ids[::33])
    sync_all(site)
    assert not any(find_files_containing(site.directory, b"Person %03d" % index) for index in (0, 33, 66, 99))


def test_confirmed_threshold_changes_only_on_delivery(site, door):
    site.configure(fpir=1e-6)
    assert get_confirmed_thresholds(site) == {"front": door.in_force.gallery.threshold}
    sync_all(site)
    assert get_confirmed_thresholds(site) == {"front": door.in_force.gallery.threshold}


def test_restricting_command_delivers_and_names_unconfirmed_door(site, door, new_door, enroll):
    back = new_door()
    back.pair(site, "back")
    sync_all(site)
    enroll("remove", "Ann", "--yes", "--no-sync")
    assert "Ann" in door.get_names()
    with back.pause_server():
        warnings = enroll("remove", "Bob", "--yes").stderr
    assert door.get_names() == {"Cyd"}
    assert "In force on front" in warnings
    assert "back: not confirmed (Ann is not yet removed; Bob is not yet removed)" in warnings


def test_restriction_is_delivered_when_site_lacks_model(site, door):
    remove_people(site, [get_person_by_name(site, "Bob").id])
    site.configure(detector="yunet")
    result = sync_all(site)["front"]
    assert (bool(result.error), result.restrictions_delivered) == (True, True)
    assert door.get_names() == {"Ann", "Cyd"}


def test_lockdown_with_unwritable_site_still_locks_door(site, door, enroll):
    def deny_writes():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    assert "could not be stored" in run_enroll(site.directory, "lockdown", preexec_fn=deny_writes).stderr
    assert not is_in_lockdown(site, None)
    enroll("sync")
    assert door.get_health().lockdown
    enroll("lockdown", "--off")
    assert not door.get_health().lockdown


def test_lockdown_survives_pairing_again_under_other_case(site, new_door):
    door = new_door()
    doors.set_door_lockdown(site, door.pair(site, "Église").id, True)
    doors.remove_door(site, get_door_by_name(site, "Église").id)
    door.pair(site, "église")
    sync_all(site)
    assert door.in_force.rules.lockdown
