from hypothesis import given, settings
from hypothesis import strategies as st

from edgeface.access.reasons import Reason
from edgeface.access.state_machine import DoorMachineState, SetAlarm, SetLock, Signal, apply_signal

UNLOCK_SECONDS = 5.0


def run_signals(*script):
    """Apply each (time, signal), and return each (time, command)."""
    door, timed_commands = DoorMachineState(UNLOCK_SECONDS, 30.0), []
    for now, signal in script:
        door, commands = apply_signal(door, signal, now)
        timed_commands += [(now, command) for command in commands]
    return timed_commands


def test_grant_relocks_after_unlock_time():
    assert run_signals((0, Signal.GRANT), (4.99, Signal.TICK), (5, Signal.TICK)) == [
        (0, SetLock(False)),
        (5, SetLock(True)),
    ]


def test_closing_relocks_only_after_passage():
    assert run_signals((0, Signal.GRANT), (1, Signal.OPENED), (2, Signal.CLOSED))[-1] == (2, SetLock(True))
    assert run_signals(
        (0, Signal.GRANT), (1, Signal.OPENED), (2, Signal.GRANT), (3, Signal.CLOSED), (7, Signal.TICK)
    )[-1] == (
        7,
        SetLock(True),
    )


def test_forced_open_alarm_ends_on_close():
    forced = Reason.FORCED_OPEN
    assert run_signals((0, Signal.OPENED), (1, Signal.TICK), (2, Signal.CLOSED)) == [
        (0, SetAlarm(forced, True)),
        (2, SetAlarm(forced, False)),
    ]


def test_opening_within_grace_or_at_start_is_not_forced():
    assert len(run_signals((0, Signal.GRANT), (5, Signal.TICK), (5.5, Signal.OPENED))) == 2
    assert run_signals((0, Signal.FOUND_OPEN), (29, Signal.TICK), (30, Signal.TICK)) == [
        (30, SetAlarm(Reason.HELD_OPEN, True))
    ]


def test_held_open_timer_starts_when_unlocked_hours_end():
    timed_commands = run_signals(
        (0, Signal.UNLOCKED_HOURS_ON),
        (1, Signal.OPENED),
        (900, Signal.UNLOCKED_HOURS_OFF),
        (929, Signal.TICK),
        (930, Signal.TICK),
    )
    assert timed_commands == [
        (0, SetLock(False)),
        (900, SetLock(True)),
        (930, SetAlarm(Reason.HELD_OPEN, True)),
    ]


@settings(max_examples=400)
@given(st.lists(st.tuples(st.sampled_from([0, 0.01, 1, 4.99, 5, 40]), st.sampled_from(Signal)), max_size=50))
def test_unlock_requires_cause_and_ends_on_time(script):
    door, now, locked = DoorMachineState(UNLOCK_SECONDS, 30.0), 0.0, True
    granted_at = exit_at = -100.0
    is_on = {"FIRE": False, "LOCKDOWN": False, "UNLOCKED_HOURS": False}
    for delay, signal in script:
        now += delay
        door, commands = apply_signal(door, signal, now)
        locked = next((command.locked for command in commands if isinstance(command, SetLock)), locked)
        switch, _, position = signal.name.rpartition("_")
        is_on[switch] = position == "ON"
        granted_at = -100.0 if is_on["LOCKDOWN"] else now if signal is Signal.GRANT else granted_at
        exit_at = now if signal is Signal.EXIT else exit_at
        is_held_unlocked = is_on["FIRE"] or (is_on["UNLOCKED_HOURS"] and not is_on["LOCKDOWN"])
        assert locked == door.locked
        assert locked or is_held_unlocked or now < max(granted_at, exit_at) + UNLOCK_SECONDS
        if is_held_unlocked or signal is Signal.EXIT or (signal is Signal.GRANT and not is_on["LOCKDOWN"]):
            assert not locked
