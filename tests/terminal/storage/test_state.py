import os
import resource
import signal
from contextlib import contextmanager
from dataclasses import replace

import pytest

from edgeface.access.rules import Rules, Subject
from edgeface.protocol.bundle import EMPTY_BUNDLE, BundleError, pack_bundle
from edgeface.terminal.storage.state import DoorState
from tests.support.api_door import corrupt_byte, find_files_containing, get_subject_names


def pack_subject(name):
    return pack_bundle(replace(EMPTY_BUNDLE, rules=Rules((Subject("id", name),))))


@pytest.fixture
def state(tmp_path):
    state = DoorState(tmp_path / "state")
    assert state.load_bundle() is None
    state.store_bundle(pack_subject("Older"))
    return state


def test_store_bundle_overwrites_old_copies_and_keeps_files_private(state):
    old_revision = state.get_revision()
    with state.bundle_path.open("rb") as old, state.spare_path.open("rb") as spare:
        state.store_bundle(pack_subject("Newer"))
        assert not any(old.read() + spare.read())
    assert state.get_revision() != old_revision
    assert not find_files_containing(state.directory, b"Older")
    assert all(path.stat().st_mode & 0o077 == 0 for path in (state.directory, *state.directory.iterdir()))


def test_load_bundle_with_flipped_byte_uses_spare(state):
    for offset in range(0, state.bundle_path.stat().st_size, 5):
        corrupt_byte(state.bundle_path, offset)
        assert get_subject_names(state.load_bundle()) == {"Older"}
        assert not state.has_matching_copies()
        corrupt_byte(state.bundle_path, offset)
    assert state.has_matching_copies()


def test_load_bundle_with_two_damaged_copies_raises(state):
    corrupt_byte(state.bundle_path, -1)
    corrupt_byte(state.spare_path, -1)
    with pytest.raises(BundleError, match="damaged"):
        state.load_bundle()


@pytest.mark.parametrize("first_copy_damaged", [False, True])
def test_store_bundle_interrupted_at_any_step_leaves_old_or_new(state, monkeypatch, first_copy_damaged):
    """What is on the disk before each record_step is what a kill at that record_step would leave."""
    if first_copy_damaged:
        corrupt_byte(state.bundle_path, -1)
    snapshots = []

    def wrap_call(call):
        def record_step(*arguments, **options):
            snapshots.append(get_subject_names(state.load_bundle()))
            if snapshots[-1] == {"Newer"}:
                assert not state.spare_path.exists() or b"Older" not in state.spare_path.read_bytes()
            return call(*arguments, **options)

        return record_step

    for name in ("open", "fsync", "replace", "unlink"):
        monkeypatch.setattr(os, name, wrap_call(getattr(os, name)))
    state.store_bundle(pack_subject("Newer"))
    switch_index = snapshots.index({"Newer"})
    assert switch_index > 3
    assert snapshots == [{"Older"}] * switch_index + [{"Newer"}] * (len(snapshots) - switch_index)


@contextmanager
def limit_file_size(size):
    old_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, old_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old_limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_store_bundle_on_full_disk_keeps_old(state):
    with pytest.raises(OSError, match="too large"), limit_file_size(1000):
        state.store_bundle(pack_subject("Newer" * 1000))
    assert get_subject_names(state.load_bundle()) == {"Older"}
    assert not find_files_containing(state.directory, b"Newer")
