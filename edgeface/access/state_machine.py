"""The door as a pure state machine. Every signal is valid in every state, and time is monotonic."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from math import inf

from edgeface.access.reasons import Reason

FORCED_OPEN_GRACE_SECONDS = 1.0
"""Opening within this time of locking, as when the door bounces, raises no alarm."""


class Signal(Enum):
    TICK = auto()
    GRANT = auto()
    EXIT = auto()
    OPENED = auto()
    FOUND_OPEN = auto()
    CLOSED = auto()
    TAMPER_ON = auto()
    TAMPER_OFF = auto()
    FIRE_ON = auto()
    FIRE_OFF = auto()
    LOCKDOWN_ON = auto()
    LOCKDOWN_OFF = auto()
    UNLOCKED_HOURS_ON = auto()
    UNLOCKED_HOURS_OFF = auto()


@dataclass(frozen=True)
class SetLock:
    locked: bool


@dataclass(frozen=True)
class SetAlarm:
    reason: Reason
    raised: bool


@dataclass(frozen=True)
class DoorMachineState:
    unlock_seconds: float
    held_open_seconds: float
    locked: bool = True
    open: bool = False
    lockdown: bool = False
    unlocked_hours: bool = False
    alarms: frozenset[Reason] = frozenset()
    granted_until: float = -inf
    exit_until: float = -inf
    passed_through: bool = False
    """The door has opened since the last grant or exit, so closing it relocks it."""
    forced_after: float = -inf
    held_after: float = inf


def apply_signal(
    door: DoorMachineState, signal: Signal, now: float
) -> tuple[DoorMachineState, list[SetLock | SetAlarm]]:
    """Return the next state and the commands to execute, with the lock's command first."""
    next_state = _apply_deadlines(door, now)
    if signal is not Signal.TICK:
        next_state = _apply_deadlines(_apply_transition(next_state, signal, now), now)
    commands: list[SetLock | SetAlarm] = (
        [SetLock(next_state.locked)] if next_state.locked != door.locked else []
    )
    return next_state, commands + [
        SetAlarm(reason, reason in next_state.alarms) for reason in sorted(next_state.alarms ^ door.alarms)
    ]


def _apply_transition(door: DoorMachineState, signal: Signal, now: float) -> DoorMachineState:
    match signal:
        case Signal.GRANT if not door.lockdown:
            return replace(door, granted_until=now + door.unlock_seconds, passed_through=False)
        case Signal.EXIT:
            return replace(door, exit_until=now + door.unlock_seconds, passed_through=False)
        case Signal.OPENED | Signal.FOUND_OPEN if not door.open:
            is_forced = signal is Signal.OPENED and door.locked and now >= door.forced_after
            return _set_alarm(replace(door, open=True, passed_through=True), Reason.FORCED_OPEN, is_forced)
        case Signal.CLOSED if door.open:
            door = replace(door, granted_until=-inf, exit_until=-inf) if door.passed_through else door
            return _set_alarm(replace(door, open=False), Reason.FORCED_OPEN, False)
        case Signal.TAMPER_ON | Signal.TAMPER_OFF:
            return _set_alarm(door, Reason.TAMPER, signal is Signal.TAMPER_ON)
        case Signal.FIRE_ON | Signal.FIRE_OFF:
            return _set_alarm(door, Reason.FIRE, signal is Signal.FIRE_ON)
        case Signal.LOCKDOWN_ON:
            return replace(door, lockdown=True, granted_until=-inf)
        case Signal.LOCKDOWN_OFF:
            return replace(door, lockdown=False)
        case Signal.UNLOCKED_HOURS_ON | Signal.UNLOCKED_HOURS_OFF:
            return replace(door, unlocked_hours=signal is Signal.UNLOCKED_HOURS_ON)
    return door


def _apply_deadlines(door: DoorMachineState, now: float) -> DoorMachineState:
    """Update the lock and the held-open alarm from the deadlines at `now`."""
    is_held_unlocked = Reason.FIRE in door.alarms or (door.unlocked_hours and not door.lockdown)
    locked = not is_held_unlocked and now >= max(door.granted_until, door.exit_until)
    if locked != door.locked:
        door = replace(door, locked=locked, forced_after=now + FORCED_OPEN_GRACE_SECONDS)
    held_after = (
        min(door.held_after, now + door.held_open_seconds) if door.open and not is_held_unlocked else inf
    )
    if held_after != door.held_after:
        door = replace(door, held_after=held_after)
    return _set_alarm(door, Reason.HELD_OPEN, now >= held_after)


def _set_alarm(door: DoorMachineState, reason: Reason, raised: bool) -> DoorMachineState:
    return door if (reason in door.alarms) == raised else replace(door, alarms=door.alarms ^ {reason})
