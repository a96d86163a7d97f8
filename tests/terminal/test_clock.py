import os
import time

import pytest

from edgeface.terminal import clock
from edgeface.terminal.clock import DoorClock

NOW, DAY = 1_800_000_000, 86_400


@pytest.fixture
def board(monkeypatch, tmp_path):
    """A Pi with no rtc_time clock, whose system time the test sets."""

    class Board:
        offset_path = tmp_path / "clock.json"

        def set_time(self, at):
            offset = at - time.monotonic()
            monkeypatch.setattr(clock.time, "time", lambda: time.monotonic() + offset)

        def set_synchronized_time(self, at):
            self.set_time(at)
            clock._TIMESYNCD_PATH.touch()
            os.utime(clock._TIMESYNCD_PATH, (at, at))

        def set_boot_id(self, name):
            clock._BOOT_ID_PATH.write_text(name)

    for name in ("_TIMESYNCD_PATH", "_RTC_PATH", "_BOOT_ID_PATH"):
        monkeypatch.setattr(clock, name, tmp_path / name)
    monkeypatch.setattr(clock.ctypes, "CDLL", lambda _: None)
    Board().set_boot_id("first")
    return Board()


@pytest.mark.parametrize("boot_time", [0, NOW - DAY])
def test_boot_time_is_untrusted_until_synchronized(board, boot_time):
    board.set_time(boot_time)
    door_clock = DoorClock(board.offset_path)
    assert not door_clock.get_wall_time().trusted
    board.set_synchronized_time(NOW)
    assert door_clock.check_sources()[0] == "clock_jumped"
    assert door_clock.check_sources() is None and door_clock.get_wall_time().trusted


def test_jump_ends_trust_until_next_synchronization(board):
    board.set_synchronized_time(NOW)
    door_clock = DoorClock(board.offset_path)
    assert door_clock.get_wall_time().trusted
    board.set_time(NOW - DAY)
    assert not door_clock.get_wall_time().trusted
    door_clock.check_sources(), door_clock.check_sources()
    assert not door_clock.get_wall_time().trusted
    board.set_synchronized_time(NOW + 60)
    door_clock.check_sources()
    assert door_clock.get_wall_time().trusted


@pytest.mark.parametrize(("rtc_time", "trusted"), [(NOW, True), (42, False)])
def test_rtc_is_trusted_only_if_it_agrees(board, rtc_time, trusted):
    board.set_time(NOW)
    clock._RTC_PATH.write_text(f"{rtc_time}\n")
    assert (
        DoorClock(board.offset_path).get_wall_time().trusted
        == clock.is_system_clock_synchronized()
        == trusted
    )


def test_site_time_survives_jump_and_restart_but_not_reboot(board):
    board.set_time(0)
    door_clock = DoorClock(board.offset_path)
    assert not door_clock.accept_time(float("nan")) and not door_clock.accept_time(5)
    assert door_clock.accept_time(NOW) and not door_clock.accept_time(NOW)
    board.set_time(NOW + DAY)
    for wall_time in (door_clock.get_wall_time(), DoorClock(board.offset_path).get_wall_time()):
        assert wall_time.trusted and NOW <= wall_time.at < NOW + 600
    board.set_boot_id("second")
    assert not DoorClock(board.offset_path).get_wall_time().trusted


def test_always_trusted_clock_rejects_1970(board):
    board.set_time(0)
    door_clock = DoorClock(board.offset_path, always_trusted=True)
    assert not door_clock.get_wall_time().trusted
    board.set_time(NOW)
    assert door_clock.get_wall_time().trusted


@pytest.mark.parametrize("jump_seconds", [-4 * DAY, -60, 4 * DAY])
@pytest.mark.parametrize("is_running", [True, False])
def test_jump_stays_untrusted_after_restart(board, jump_seconds, is_running):
    board.set_synchronized_time(NOW)
    board.set_time(NOW + 600)
    door_clock = DoorClock(board.offset_path)
    assert DoorClock(board.offset_path).get_wall_time().trusted
    board.set_time(NOW + 600 + jump_seconds)
    if is_running:
        door_clock.check_sources()
    for _ in range(2):
        door_clock = DoorClock(board.offset_path)
        door_clock.check_sources()
        assert not door_clock.get_wall_time().trusted
    board.set_synchronized_time(NOW + 900)
    door_clock.check_sources()
    assert door_clock.get_wall_time().trusted and DoorClock(board.offset_path).get_wall_time().trusted


def test_time_before_last_synchronization_is_untrusted_at_first_start(board):
    board.set_synchronized_time(NOW)
    board.set_time(NOW - 4 * DAY)
    assert not DoorClock(board.offset_path).get_wall_time().trusted
    assert not clock.is_system_clock_synchronized()
