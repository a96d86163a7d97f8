"""Alarms, faults and snapshots, from the door to the operator."""

import time

import pytest

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.management.services.alarms import acknowledge_all_alarms, count_open_alarms
from edgeface.management.services.backup import create_backup, restore_backup
from edgeface.management.sync.network import push_changes
from edgeface.site import snapshots
from edgeface.site.collection import refresh_events
from edgeface.site.door_rules import set_snapshot_retention
from edgeface.site.doors import get_door_by_name, list_doors
from edgeface.site.erasure import remove_people
from edgeface.site.events import DAY_SECONDS, iter_events
from edgeface.site.labels import Mark, set_label
from edgeface.site.names import NotFoundError
from edgeface.site.people import get_person_by_name
from tests.support.api_door import find_files_containing, list_collected, sync_all
from tests.support.commands import parse_json_lines


def make_alarm(reason, subject_id=None, age_days=0):
    return Event(Kind.ALARM, time.time() - age_days * DAY_SECONDS, reason=reason, subject_id=subject_id)


def log_snapshot(door, snapshot_id, nearest_id=None, age_days=0):
    door.snapshots[snapshot_id] = b"\xff\xd8" + f"picture {snapshot_id} ".encode() * 300
    face, at = FaceEvidence("lbp", 0.6, 3, 1, 1, nearest_id, 0.5), time.time() - age_days * DAY_SECONDS
    door.log.append([Event(Kind.DENIED, at, True, Method.FACE, face=face, snapshot_id=snapshot_id)])


def list_snapshot_flags(site):
    return [site_event.has_snapshot for site_event in sorted(iter_events(site), key=lambda each: each.id)]


def test_alarm_is_shown_by_status_sync_and_alarms_until_acknowledged(site, door, enroll):
    door.log.append([make_alarm("duress", get_person_by_name(site, "Ann").id), make_alarm("forced_open")])
    for command in ("status", "sync", "sync", "alarms"):
        output = enroll(command).stdout
        assert all(text in output for text in ("duress PIN", "Ann", "opened while it was locked"))
    enroll("alarms", "acknowledge", 1)
    assert [alarm["reason"] for alarm in parse_json_lines(enroll("alarms", "--json"))] == ["forced_open"]
    assert parse_json_lines(enroll("status", "--json"))[0]["unacknowledged_alarms"] == ["forced_open"]
    assert "no unacknowledged alarm" in enroll("alarms", "acknowledge", 10**30, ok=False).stderr
    enroll("alarms", "acknowledge", "--all")
    assert ": ALARM" not in enroll("status").stdout


def test_alarm_expires_only_after_acknowledgement(site, door):
    door.log.append([make_alarm("tamper", age_days=100), make_alarm("fire")])
    sync_all(site)
    assert acknowledge_all_alarms(site, up_to_id=1) == 1
    refresh_events(site)
    assert (list_collected(site), count_open_alarms(site)) == (["fire"], 1)


def test_missing_reader_fails_sync_and_status_shows_pause(site, door, enroll):
    door.health_overrides = {"faults": ("reader_missing",), "paused_methods": ("pin",)}
    assert "front: fault:" in enroll("sync", ok=False).stderr
    output = enroll("status").stdout
    assert "front: fault:" in output
    assert "Paused after repeated failures: pin" in output


def test_pushed_change_reports_fault_that_it_causes(site, door):
    door.install = lambda store_bundle: (
        store_bundle(),
        door.health_overrides.update(faults=("reader_missing",)),
    )
    remove_people(site, [get_person_by_name(site, "Ann").id])
    assert [result.faults for result in push_changes(site, list_doors(site))] == [("reader_missing",)]


def test_snapshot_is_collected_exported_and_expired(tmp_path, site, door, enroll):
    log_snapshot(door, "a" * 16, age_days=3)
    log_snapshot(door, "b" * 16)
    log_snapshot(door, "c" * 16)
    del door.snapshots["c" * 16]
    sync_all(site)
    assert list_snapshot_flags(site) == [True, True, False]
    enroll("events", "--snapshot", 2, tmp_path / "visitor.jpg")
    assert (tmp_path / "visitor.jpg").read_bytes() == door.snapshots["b" * 16]
    set_snapshot_retention(site, get_door_by_name(site, "front").id, 2)
    refresh_events(site)
    with pytest.raises(NotFoundError):
        snapshots.get_snapshot(site, 1)
    assert not find_files_containing(site.directory, b"picture aaaa")
    restore_backup(create_backup(site, tmp_path, "long enough"), tmp_path / "new", "long enough")
    assert not find_files_containing(tmp_path / "new", b"picture bbbb")


def test_snapshots_over_count_limit_expire_oldest_first(site, door, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_SNAPSHOTS_PER_DOOR", 2)
    for age_days in (3, 2, 1):
        log_snapshot(door, str(age_days) * 16, age_days=age_days)
    sync_all(site)
    assert list_snapshot_flags(site) == [False, True, True]


def test_snapshot_is_erased_with_person_even_if_collected_later(site, door):
    ann, bob = (get_person_by_name(site, name).id for name in ("Ann", "Bob"))
    for snapshot_id, nearest_id in (("a", ann), ("b", bob), ("c", ann)):
        log_snapshot(door, snapshot_id * 16, nearest_id)
    sync_all(site)
    set_label(site, 3, Mark.REFUSED, bob)
    assert snapshots.list_subject_snapshots(site, bob).keys() == {3}
    log_snapshot(door, "d" * 16, bob)
    remove_people(site, [bob])
    sync_all(site)
    assert list_snapshot_flags(site) == [True, False, False, False]
    assert not find_files_containing(site.directory, b"picture bbbb")
    snapshots.erase_snapshots(site, [ann])
    assert not any(list_snapshot_flags(site))
