import subprocess
from dataclasses import replace

import pytest

from edgeface.errors import EdgefaceError
from edgeface.management.services.doors import DoorNotErasedError, move_door, remove_door
from edgeface.management.sync.client import load_site_identity, parse_address
from edgeface.management.sync.pairing import NameTakenError, add_door
from edgeface.protocol.pairing_code import PairingCode
from edgeface.site.doors import get_door_by_name, list_doors
from edgeface.terminal.storage import pairing
from tests.support.api_door import (
    corrupt_byte,
    find_files_containing,
    get_subject_names,
    list_collected,
    sync_all,
)
from tests.support.requirements import require_program


def test_pairing_code_second_use_is_refused(site, other_site, new_door):
    door = new_door()
    code = door.create_code()
    add_door(site, "front", door.address, code)
    with pytest.raises(EdgefaceError, match="expired or been used"):
        add_door(other_site, "front", door.address, code)
    assert not list_doors(other_site)
    assert sync_all(site)["front"].people == 3


def test_pairing_code_expired_or_from_earlier_boot_is_refused(site, new_door, monkeypatch):
    door = new_door()
    with pytest.raises(EdgefaceError, match="expired"):
        add_door(site, "front", door.address, door.create_code(seconds=0))
    code = door.create_code()
    monkeypatch.setattr(pairing, "_get_boot_id", lambda: "the next boot")
    with pytest.raises(EdgefaceError, match="expired"):
        add_door(site, "front", door.address, code)


def test_pairing_code_is_invalidated_by_wrong_attempts(site, new_door):
    door = new_door()
    code = door.create_code()
    wrong_code = str(replace(PairingCode.parse(code), secret="00" * 5))
    for _ in range(pairing.MAX_CODE_ATTEMPTS):
        with pytest.raises(EdgefaceError, match="code is wrong"):
            add_door(site, "front", door.address, wrong_code)
    with pytest.raises(EdgefaceError, match="expired"):
        add_door(site, "front", door.address, code)
    assert door.recorded == ["pairing_refused"] * pairing.MAX_CODE_ATTEMPTS


def test_add_door_wrong_device_receives_no_secret(site, new_door):
    intended, other = new_door(), new_door()
    other.create_code()
    with pytest.raises(EdgefaceError, match="not the door that printed it"):
        add_door(site, "front", other.address, intended.create_code())
    assert not other.recorded


def test_sync_other_device_at_address_is_refused(site, door, new_door):
    other = new_door()
    move_door(site, get_door_by_name(site, "front").id, other.address)
    assert "not the door that was paired" in sync_all(site)["front"].error
    move_door(site, get_door_by_name(site, "front").id, door.address)
    assert sync_all(site)["front"].error is None


def test_add_door_same_device_keeps_events_and_people(site, door):
    door.append_notices("before")
    code = door.create_code()
    assert sync_all(site)["front"].error is None
    door.append_notices("between")
    add_door(site, "FRONT", door.address, code)
    assert sync_all(site)["front"].error is None
    assert [site_door.name for site_door in list_doors(site)] == ["front"]
    assert list_collected(site) == ["before", "between"]
    assert door.get_names() == {"Ann", "Bob", "Cyd"}


def test_add_door_from_other_site_erases_first_site(site, other_site, door):
    door.append_notices("private")
    door.pair(other_site)
    assert not get_subject_names(door.in_force)
    assert not find_files_containing(door.state.directory, b"Ann")
    assert "another site" in sync_all(site)["front"].error
    assert sync_all(other_site)["front"].error is None
    assert (door.get_names(), list_collected(other_site)) == ({"Zed"}, [])


def test_add_door_duplicate_name_or_device_is_refused(site, door, new_door):
    with pytest.raises(EdgefaceError, match="already paired as front"):
        door.pair(site, "back")
    other = new_door()
    with pytest.raises(NameTakenError):
        other.pair(site, "front")
    other.pair(site, "front", replace=True)
    result = sync_all(site)["front"]
    assert (result.people, result.collected.faults) == (3, {})


def test_remove_door_erases_device_and_keeps_events(site, door):
    door.append_notices("last")
    assert remove_door(site, get_door_by_name(site, "front").id)
    assert not get_subject_names(door.in_force)
    assert not find_files_containing(door.state.directory, b"Ann")
    door.pair(site)
    door.append_notices("again")
    assert sync_all(site)["front"].people == 3
    assert list_collected(site) == ["last", "again"]


def test_remove_door_offline_requires_force(site, door):
    with door.pause_server():
        with pytest.raises(DoorNotErasedError, match="keeps admitting"):
            remove_door(site, get_door_by_name(site, "front").id)
        assert not remove_door(site, get_door_by_name(site, "front").id, force=True)
    assert not list_doors(site)


@pytest.mark.parametrize("damaged", ["identity_path", "pairing_path"])
def test_damaged_key_or_pairing_is_reported_and_repaired_by_pairing(site, door, damaged):
    with door.pause_server():
        corrupt_byte(getattr(door.state, damaged), 0)
    assert "pairing_damaged" in door.recorded
    assert sync_all(site)["front"].error
    assert door.get_names() == {"Ann", "Bob", "Cyd"}
    door.pair(site, replace=True)
    assert sync_all(site)["front"].error is None


@pytest.mark.parametrize("clock", [0, 7_000_000_000])
def test_certificate_is_valid_at_any_clock_time(site, clock):
    path = load_site_identity(site, create=True).path
    subprocess.run(
        [require_program("openssl"), "verify", "-attime", str(clock), "-CAfile", path, path], check=True
    )


def test_parse_address_accepts_typed_forms_and_rejects_others():
    assert parse_address(" Door.local ") == ("door.local", 8443)
    assert parse_address("https://10.0.0.5:9000/") == ("10.0.0.5", 9000)
    assert parse_address("[::1]:9000") == ("::1", 9000)
    for invalid in ("", "door:http", "door:99999", "/media/stick", "a..b:1", "a b:1"):
        with pytest.raises(EdgefaceError, match="address"):
            parse_address(invalid)
