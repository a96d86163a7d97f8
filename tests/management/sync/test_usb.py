import shutil

import pytest

from edgeface.errors import EdgefaceError
from edgeface.management.services.backup import create_backup, restore_backup
from edgeface.management.sync.pairing import add_door_via_usb
from edgeface.management.sync.status import list_stored_statuses
from edgeface.management.sync.usb import sync_via_usb
from edgeface.site.database import Site
from edgeface.site.erasure import remove_people
from edgeface.site.people import get_names_by_id, get_person_by_name, set_suspended
from edgeface.terminal.sync.usb import create_usb_pairing_code, exchange_via_usb
from tests.support.api_door import ApiDoor, corrupt_byte, find_files_containing, list_collected, sync_all
from tools.harness.sites import add_people


@pytest.fixture
def usb_directory(tmp_path):
    (tmp_path / "drive").mkdir()
    return tmp_path / "drive"


@pytest.fixture
def shed(tmp_path, site, usb_directory):
    """A door without a network, after its first round trip."""
    shed = ApiDoor(tmp_path / "shed")
    add_door_via_usb(
        site, "shed", usb_directory, str(create_usb_pairing_code(shed.state, usb_directory, 600))
    )
    run_exchange(site, usb_directory, shed)
    return shed


def run_exchange(site, usb_directory, door):
    sync_via_usb(site, usb_directory)
    exchange = exchange_via_usb(door.state, usb_directory)
    (result,) = sync_via_usb(site, usb_directory)
    return exchange, result


def find_drive_file(usb_directory, suffix):
    (path,) = usb_directory.rglob(f"*{suffix}")
    return path


def test_usb_removal_is_encrypted_and_listed_until_confirmed(site, usb_directory, shed):
    assert shed.get_names() == {"Ann", "Bob", "Cyd"}
    assert list_stored_statuses(site)[0].up_to_date
    remove_people(site, [get_person_by_name(site, "Bob").id])
    shed.append_notices("a private detail")
    sync_via_usb(site, usb_directory)
    assert not find_files_containing(usb_directory, b'"name"')
    assert exchange_via_usb(shed.state, usb_directory).subject_count == 2
    assert exchange_via_usb(shed.state, usb_directory).subject_count is None
    assert not find_files_containing(usb_directory, b"a private detail")
    assert find_drive_file(usb_directory, ".bundle").stat().st_size == 0
    assert list_stored_statuses(site)[0].unconfirmed_removals == 1
    sync_via_usb(site, usb_directory)
    assert list_stored_statuses(site)[0].unconfirmed_removals == 0
    assert list_collected(site) == ["paired", "a private detail"]


def test_usb_lost_or_stale_drive_loses_and_duplicates_no_event(tmp_path, site, usb_directory, shed):
    shed.append_notices("a")
    exchange_via_usb(shed.state, usb_directory)
    stale = shutil.copytree(usb_directory, tmp_path / "stale")
    find_drive_file(usb_directory, ".answer").unlink()
    shed.append_notices("b")
    run_exchange(site, usb_directory, shed)
    sync_via_usb(site, stale)
    shed.append_notices("c")
    run_exchange(site, stale, shed)
    assert list_collected(site) == ["paired", *"abc"]


def test_usb_and_network_share_one_log_position(site, usb_directory, door):
    door.append_notices("a")
    sync_via_usb(site, usb_directory)
    sync_all(site)
    door.append_notices("b")
    exchange_via_usb(door.state, usb_directory)
    sync_via_usb(site, usb_directory)
    door.append_notices("c")
    sync_all(site)
    assert list_collected(site) == [*"abc"]


@pytest.mark.parametrize(
    "corrupt", [lambda path: corrupt_byte(path, 200), lambda path: path.write_bytes(path.read_bytes()[:-9])]
)
def test_usb_corrupt_file_is_refused_and_next_exchange_recovers(site, usb_directory, shed, corrupt):
    add_people(site, ["Dee"])
    shed.append_notices("kept")
    sync_via_usb(site, usb_directory)
    corrupt(find_drive_file(usb_directory, ".bundle"))
    assert "altered, truncated" in exchange_via_usb(shed.state, usb_directory).refusal
    assert "Dee" not in shed.get_names()
    corrupt(find_drive_file(usb_directory, ".answer"))
    assert "altered, truncated" in sync_via_usb(site, usb_directory)[0].error
    assert exchange_via_usb(shed.state, usb_directory).subject_count == 4
    assert sync_via_usb(site, usb_directory)[0].error is None
    assert list_collected(site) == ["paired", "kept", "bundle_refused"]


def test_usb_old_drive_does_not_readmit_removed_person(tmp_path, site, usb_directory, shed):
    add_people(site, ["Dee"])
    sync_via_usb(site, usb_directory)
    old = shutil.copytree(usb_directory, tmp_path / "old")
    remove_people(site, [get_person_by_name(site, "Dee").id])
    run_exchange(site, usb_directory, shed)
    assert "is old" in exchange_via_usb(shed.state, old).refusal
    assert "Dee" not in shed.get_names()


def test_usb_used_code_gives_other_site_nothing(tmp_path, site, other_site, usb_directory):
    shed = ApiDoor(tmp_path / "shed")
    code = str(create_usb_pairing_code(shed.state, usb_directory, 600))
    add_door_via_usb(site, "shed", usb_directory, code)
    run_exchange(site, usb_directory, shed)
    add_door_via_usb(other_site, "shed", usb_directory, code)
    sync_via_usb(other_site, usb_directory)
    with pytest.raises(EdgefaceError, match="has been used"):
        exchange_via_usb(shed.state, usb_directory)
    assert "Zed" not in shed.get_names()
    assert find_drive_file(usb_directory, ".answer").stat().st_size == 0


def test_usb_restored_site_reads_door_bundle_before_sending(tmp_path, site, usb_directory, shed):
    create_backup(site, tmp_path / "backup", "long enough")
    remove_people(site, [get_person_by_name(site, "Bob").id])
    run_exchange(site, usb_directory, shed)
    restore_backup(tmp_path / "backup", tmp_path / "new", "long enough")
    with Site.open(tmp_path / "new") as new:
        add_people(new, ["Dee"])
        exchange, result = run_exchange(new, usb_directory, shed)
        assert exchange.subject_count is None
        assert "Bob" in result.notes[0]
        exchange_via_usb(shed.state, usb_directory)
        assert shed.get_names() == set(get_names_by_id(new).values()) == {"Ann", "Cyd", "Dee"}


def test_usb_conflict_still_delivers_restriction(tmp_path, site, usb_directory, shed):
    with Site.open(shutil.copytree(site.directory, tmp_path / "copy")) as copy:
        set_suspended(site, get_person_by_name(site, "Bob").id, True)
        run_exchange(site, usb_directory, shed)
        run_exchange(copy, usb_directory, shed)
        remove_people(copy, [get_person_by_name(copy, "Ann").id])
        _, result = run_exchange(copy, usb_directory, shed)
        assert "Bob is suspended" in result.error
        exchange_via_usb(shed.state, usb_directory)
    subjects = shed.state.load_bundle().rules.subjects
    assert {(subject.name, subject.suspended) for subject in subjects} == {("Bob", True), ("Cyd", False)}
