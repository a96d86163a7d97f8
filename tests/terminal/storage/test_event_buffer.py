import sqlite3
from contextlib import contextmanager

import pytest

from edgeface.access.events import Event, Kind
from edgeface.protocol.audit_log import AuditLog
from edgeface.protocol.hash_chain import iter_verified_events
from edgeface.terminal.storage.event_buffer import BufferedAuditLog
from edgeface.terminal.storage.pairing import unpair_door
from edgeface.terminal.storage.state import DoorState

DURESS = Event(Kind.ALARM, 1.8e9, reason="duress")


@pytest.fixture
def state(tmp_path):
    state = DoorState(tmp_path)
    assert BufferedAuditLog(state).append_events(build_notices("first")) is None
    return state


@contextmanager
def fail_appends():
    """Fail as SQLite does on a full disk. The process tests use a real limit on file size."""

    def raise_full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AuditLog, "append", raise_full)
        yield


def build_notices(*details):
    return [Event(Kind.NOTICE, 1.8e9, detail=str(detail)) for detail in details]


def collect_events(log, position=None):
    labels = []
    while True:
        page = log.read_page(position)
        labels += [event.reason or event.detail for _, event in iter_verified_events(page, 0)]
        position = page.end
        if not page.more:
            return labels, position


@pytest.mark.parametrize("restart_count", [0, 1, 2])
def test_pending_events_are_collected_once_across_restarts(state, restart_count):
    log = BufferedAuditLog(state)
    with fail_appends():
        revision = log.get_revision()
        assert "full" in log.append_events([DURESS, *build_notices("second")])
        assert log.get_revision() != revision
        labels, position = collect_events(log)
        assert labels == ["first", "duress", "second"]
        for _ in range(restart_count):
            log = BufferedAuditLog(state)
            log.append_events()
        log.append_events(build_notices("third"))
    assert log.append_events() is None
    assert collect_events(log, position)[0] == ["third"]
    BufferedAuditLog(state).append_events()
    assert collect_events(log)[0] == ["first", "duress", "second", "third"]
    assert not any(state.spill_path.read_bytes())


def test_pending_events_are_served_while_log_is_unreadable(state):
    log = BufferedAuditLog(state)
    log.append_events(build_notices("second"))
    _, position = collect_events(log)
    state.audit_path.unlink()
    state.audit_path.mkdir()
    assert log.append_events([DURESS])
    assert collect_events(log, position)[0] == ["duress"]


def test_spill_file_is_reallocated_after_unpairing(state):
    log = BufferedAuditLog(state)
    log.append_events()
    unpair_door(state)
    log.append_events()
    with fail_appends():
        log.append_events([DURESS])
    BufferedAuditLog(state).append_events()
    assert list(log.log.iter_events()) == [DURESS]


def test_buffer_overflow_keeps_alarms_and_counts_losses(state):
    log = BufferedAuditLog(state, max_pending_events=2)
    with fail_appends():
        log.append_events([*build_notices(*"abcde"), DURESS], lost_count=4)
    log.append_events()
    events = list(log.log.iter_events())[1:]
    assert [(event.reason, event.detail) for event in events] == [
        (None, "a"),
        (None, "b"),
        ("duress", None),
        ("events_lost", "7"),
    ]


def test_spill_file_overflow_keeps_alarms_and_counts_losses(state):
    with fail_appends():
        BufferedAuditLog(state).append_events([*build_notices(*["x" * 1000] * 400), DURESS])
    log = BufferedAuditLog(state)
    log.append_events()
    _, alarm, *kept, loss = log.log.iter_events()
    assert alarm == DURESS and loss.reason == "events_lost"
    assert len(kept) > 200 and len(kept) + int(loss.detail) == 400
