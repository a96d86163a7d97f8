"""Doors that speak the first protocol version, and sites with references from an earlier extractor."""

import pytest

from edgeface.management.services import doors
from edgeface.management.sync.status import DeliveryState, fetch_statuses
from edgeface.management.sync.usb import sync_via_usb
from edgeface.protocol import messages
from edgeface.site.erasure import remove_people
from edgeface.site.people import get_person_by_name
from edgeface.terminal.sync import api, usb
from tests.support.api_door import list_collected, sync_all
from tests.support.waiting import wait_until
from tools.harness.sites import add_people


@pytest.fixture
def old_door(site, door, monkeypatch):
    """Reports itself as 0.1.0, and the site has no record of its bundle, as after a migration."""
    for module in (messages, usb):
        monkeypatch.setattr(module, "PROTOCOL_VERSION", 1)
    for module in (api, usb):
        monkeypatch.setattr(module, "VERSION", "0.1.0")
    site.db.execute("DELETE FROM deliveries")
    site.db.execute("UPDATE pairings SET version = NULL")
    return door


def test_sync_old_door_gets_restrictions_and_is_named(site, old_door):
    remove_people(site, [get_person_by_name(site, "Bob").id])
    add_people(site, ["Dee"])
    assert fetch_statuses(site)[0].unconfirmed_removals == 1
    assert "0.1.0 and needs an upgrade" in sync_all(site)["front"].error
    assert old_door.get_names() == {"Ann", "Cyd"}
    (status,) = fetch_statuses(site)
    assert (status.state, status.version, status.restrictions) == (DeliveryState.UPGRADE_NEEDED, "0.1.0", ())
    for enabled in (True, False):
        assert doors.set_door_lockdown(site, None, enabled)[0].error is None
        assert old_door.in_force.rules.lockdown == enabled


def test_loop_old_door_gets_restrictions_and_is_polled(site, old_door, loop):
    remove_people(site, [get_person_by_name(site, "Bob").id])
    wait_until(lambda: len(old_door.in_force.rules.subjects) == 2)
    old_door.append_notices("polled")
    wait_until(lambda: list_collected(site))


def test_usb_old_door_gets_restrictions_and_is_named(tmp_path, site, old_door):
    sync_via_usb(site, tmp_path)
    usb.exchange_via_usb(old_door.state, tmp_path)
    remove_people(site, [get_person_by_name(site, "Bob").id])
    add_people(site, ["Dee"])
    assert "needs an upgrade" in sync_via_usb(site, tmp_path)[0].error
    usb.exchange_via_usb(old_door.state, tmp_path)
    assert old_door.get_names() == {"Ann", "Cyd"}


def test_sync_failed_reextraction_still_delivers_restrictions(site, door):
    site.configure(extractor_id="lbp/haar/earlier")  # The synthetic chips cannot be extracted again.
    remove_people(site, [get_person_by_name(site, "Bob").id])
    threshold = door.in_force.gallery.threshold
    (result,) = doors.sync_now(site)
    assert "re-extracted" in result.error
    assert (door.get_names(), door.in_force.gallery.threshold) == ({"Ann", "Cyd"}, threshold)
