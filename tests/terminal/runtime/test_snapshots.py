import os
import threading
import time

import pytest

from edgeface.access.decision import SubjectIndex
from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.access.rules import Rules, Subject
from edgeface.terminal.runtime import snapshots
from edgeface.terminal.runtime.snapshots import SnapshotRecorder
from tests.support.waiting import wait_until

JPEG = b"\xff\xd8 image"
BELL = Event(Kind.NOTICE, 0, reason="bell")
DURESS = Event(Kind.ALARM, 0, reason="duress", subject_id="a")
NEAR_MISS = Event(Kind.DENIED, 0, method=Method.FACE, face=FaceEvidence("x", 0.5, 2, 1, 1, "a", 0.4))
DAY = 86_400


def build_index(subject_ids="ab", snapshots=True, **rules):
    return SubjectIndex(Rules(tuple(Subject(key, key) for key in subject_ids), snapshots=snapshots, **rules))


@pytest.fixture
def recorder(tmp_path):
    recorder = SnapshotRecorder(tmp_path / "snapshots", lambda: JPEG)
    recorder.set_subject_index(build_index())
    return recorder


def store_snapshot(recorder, event):
    snapshot_id = recorder.request_snapshot(event).snapshot_id
    assert wait_until(lambda: recorder.read_snapshot(snapshot_id)) == JPEG
    return snapshot_id


def test_snapshots_off_by_default_capture_and_store_nothing(tmp_path):
    recorder = SnapshotRecorder(tmp_path / "snapshots", pytest.fail)
    recorder.set_subject_index(SubjectIndex(Rules()))
    assert [recorder.request_snapshot(event) for event in (BELL, DURESS)] == [BELL, DURESS]
    assert not list(tmp_path.iterdir())


def test_bells_alarms_and_denials_are_stored_privately_and_published(recorder, tmp_path):
    published = []
    recorder.listeners.append(published.append)
    for event in (BELL, DURESS, NEAR_MISS):
        store_snapshot(recorder, event)
    for event in (Event(Kind.GRANTED, 0), Event(Kind.FAULT, 0), Event(Kind.DENIED, 0, method=Method.REMOTE)):
        assert recorder.request_snapshot(event).snapshot_id is None
    wait_until(lambda: published == [JPEG] * 3)
    assert [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")] == [0] * 4
    assert [recorder.read_snapshot(text) for text in ("*", "", "../snapshots")] == [None] * 3


def test_subject_removal_erases_linked_snapshots_and_turning_off_erases_all(recorder, tmp_path):
    snapshot_ids = [store_snapshot(recorder, event) for event in (DURESS, NEAR_MISS, BELL)]
    recorder.set_subject_index(build_index("b"))
    assert list(map(recorder.read_snapshot, snapshot_ids)) == [None, None, JPEG]
    recorder.set_subject_index(build_index(snapshots=False))
    assert not list((tmp_path / "snapshots").iterdir())


def test_withdrawn_face_erases_linked_snapshots(recorder):
    snapshot_ids = [store_snapshot(recorder, event) for event in (NEAR_MISS, BELL)]
    recorder.set_subject_index(build_index(), erased_face_ids={"a"})
    assert list(map(recorder.read_snapshot, snapshot_ids)) == [None, JPEG]


def test_subject_removed_during_capture_is_not_stored(tmp_path):
    unblocked = threading.Event()
    recorder = SnapshotRecorder(tmp_path / "snapshots", lambda: unblocked.wait() and JPEG)
    recorder.set_subject_index(build_index())
    snapshot_id = recorder.request_snapshot(DURESS).snapshot_id
    recorder.set_subject_index(build_index("b"))
    unblocked.set()
    assert recorder.read_snapshot(snapshot_id) is None and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("age_days", "retention_days", "is_kept"),
    [(6.9, 7, True), (7.1, 7, False), (2, 1, False), (-8, 7, False)],
)
def test_prune_erases_snapshots_outside_retention(recorder, tmp_path, age_days, retention_days, is_kept):
    snapshot_id = store_snapshot(recorder, BELL)
    (path,) = (tmp_path / "snapshots").iterdir()
    os.utime(path, (0, time.time() - age_days * DAY))
    recorder.set_subject_index(build_index(snapshot_retention_days=retention_days))
    assert (recorder.read_snapshot(snapshot_id) is not None) == is_kept


def test_snapshot_count_is_limited(recorder, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_SNAPSHOT_COUNT", 2)
    for _ in range(4):
        recorder.read_snapshot(recorder.request_snapshot(BELL).snapshot_id)
    assert len(list((tmp_path / "snapshots").iterdir())) == 2
