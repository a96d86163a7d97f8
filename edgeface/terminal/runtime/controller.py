"""Applies the door's decisions to its pins. One thread calls it, and no call blocks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Protocol

from edgeface.access.admission import AccessDecision, Admission, Claim
from edgeface.access.credentials import parse_card_number
from edgeface.access.decision import SubjectIndex, WallTime, is_unlocked_by_schedule
from edgeface.access.events import Event, Kind, Method
from edgeface.access.health import Health, LockdownSource
from edgeface.access.indicators import IndicatorPattern, compute_levels
from edgeface.access.keypad import Keypad
from edgeface.access.lockout import Conditions, LogThrottle
from edgeface.access.reasons import Reason
from edgeface.access.rules import METHODS_BY_MODE, TWO_FACTOR_MODES, Rules
from edgeface.access.state_machine import DoorMachineState, SetLock, Signal, apply_signal
from edgeface.biometrics.outcome import Observation, Outcome, Prompt, Verdict
from edgeface.devices.pins import Pins
from edgeface.devices.wiegand import Card, InvalidFrame, Key, Reading
from edgeface.terminal.config import DoorSettings
from edgeface.terminal.runtime.roster import Roster

MIN_BELL_INTERVAL_SECONDS = 5.0
MAX_REQUEST_AGE_SECONDS = 5.0
"""A request that has waited longer is void, because the requester may have left."""
MAX_FACE_RETRIES = 3
"""For one track, after a match was refused for a transient cause."""

_SIGNALS_BY_SWITCH = {
    "door_contact": (Signal.CLOSED, Signal.OPENED),
    "fire_alarm": (Signal.FIRE_OFF, Signal.FIRE_ON),
}
_AUDIBLE_ALARMS = frozenset({Reason.FORCED_OPEN, Reason.HELD_OPEN, Reason.TAMPER})
_TRANSIENT_REASONS = frozenset({Reason.STALE_FRAME, Reason.GALLERY_CHANGED, Reason.FACTORS_DIFFER})


class Clock(Protocol):
    def get_monotonic(self) -> float:
        """Return monotonic seconds, on which every timer runs."""

    def get_wall_time(self) -> WallTime:
        """Return the time of day, which is used only for timestamps and schedules."""


class AccessPanel(Protocol):
    """An external panel that makes the final decision and drives the lock. No call may block."""

    def send_card(self, card_numbers: Sequence[int], grant: Event) -> Reason:
        """Queue the first usable card of `grant`'s subject. Return SENT_TO_PANEL or a denial reason."""

    def get_levels(self, now: float) -> Mapping[str, bool]:
        """Return the indicator levels that the panel commands, by output name."""


class UseStore(Protocol):
    """Durable storage of single-use entries, by `Subject.use_key`. No call may block."""

    def store_use(self, use_key: str, on_result: Callable[[bool], None]) -> None:
        """Call `on_result` on the controller thread, with True once `use_key` is on disk, or with False."""

    def cancel_use(self, use_key: str) -> None: ...


@dataclass(frozen=True)
class LockChange:
    at: float
    locked: bool


class Controller:
    def __init__(
        self,
        pins: Pins,
        settings: DoorSettings,
        clock: Clock,
        emit: Callable[[Event | LockChange], None],
        retry_face: Callable[[], None] = lambda: None,
    ) -> None:
        """`retry_face` asks the recognizer for a new attempt on an identified face that is still in view."""
        self.roster = Roster(SubjectIndex(Rules()))
        self.admission = Admission()
        self.conditions = Conditions()
        self.camera = "none"
        self.panel: AccessPanel | None = None
        self.use_store: UseStore | None = None
        self._pins = pins
        self._clock = clock
        self._emit = emit
        self._retry_face = retry_face
        self._door = DoorMachineState(settings.unlock_seconds, settings.held_open_seconds)
        self._keypad = Keypad()
        self._throttle = LogThrottle()
        self._typed_pins: list[str] = []
        self._initialized_switches: set[str] = set()
        self._tamper_sources: set[str] = set()
        self._lockdown_overrides: frozenset[LockdownSource] = frozenset()
        self._paused_methods: tuple[Method, ...] = ()
        self._was_match_refused = False
        self._retried_track, self._retry_count = 0, 0
        self._next_bell_at = -inf
        self._prompt = Prompt.IDLE
        self._cue: tuple[IndicatorPattern | None, float] = (None, 0.0)

    def set_roster(self, roster: Roster) -> None:
        self.roster = roster
        self.admission.set_subject_index(roster.subject_index, roster.is_match_valid)
        self._update_lockdown()

    def set_lockdown_overrides(self, sources: Collection[LockdownSource]) -> None:
        """Set the sources, other than the bundle, that demand a lockdown."""
        self._lockdown_overrides = frozenset(sources)
        self._update_lockdown()

    def handle_observation(self, observation: Observation) -> None:
        now, mode = self._clock.get_monotonic(), self.roster.subject_index.rules.mode
        prompt = observation.prompt if Method.FACE in METHODS_BY_MODE[mode] else Prompt.IDLE
        if prompt is Prompt.TURN and self._prompt is not Prompt.TURN:
            self._play_cue(IndicatorPattern.ASK_TURN)
        self._prompt = prompt
        if observation.outcome:
            self._handle_outcome(observation.outcome, now)
        self.conditions.set_detail(Reason.TOO_DARK, "" if observation.dark else None)

    def handle_reading(self, reading: Reading) -> None:
        """Process a card or a key. The next `poll` returns a completed PIN."""
        now = self._clock.get_monotonic()
        match reading:
            case Card(number):
                self._handle_claim(self.admission.build_card_claim(number))
            case Key(key):
                self._play_cue(IndicatorPattern.KEY)
                if pin := self._keypad.press_key(key, now):
                    self._typed_pins.append(pin)
            case InvalidFrame(cause) if self._throttle.should_log(Reason.READER_FAULT, now):
                self.emit_event(Kind.FAULT, Reason.READER_FAULT, cause)

    def handle_pin(self, pin_hash: str, pin_length: int) -> None:
        self._handle_claim(self.admission.build_pin_claim(pin_hash, pin_length))

    def handle_panel_result(self, event: Event) -> None:
        """Log what became of a card that was sent to the panel. The lock is the panel's."""
        self._emit(replace(event, at=self._clock.get_wall_time().at))
        if event.reason is Reason.PANEL_OFFLINE:
            self._play_cue(IndicatorPattern.DENIED)

    def set_tamper(self, source: str, is_active: bool) -> None:
        """The alarm lasts while any `source` is active."""
        self._tamper_sources = (
            self._tamper_sources | {source} if is_active else self._tamper_sources - {source}
        )
        self._apply_signal(Signal.TAMPER_ON if self._tamper_sources else Signal.TAMPER_OFF)

    def unlock(self, requested_by: str) -> bool:
        """Release the lock for the unlock time. Return False during a lockdown."""
        self._apply_signal(Signal.GRANT)
        is_refused = self._door.lockdown
        kind, reason = (Kind.DENIED, Reason.LOCKDOWN) if is_refused else (Kind.GRANTED, None)
        self.emit_event(kind, reason, requested_by, Method.REMOTE)
        return not is_refused

    def emit_event(
        self, kind: Kind, reason: str | None, detail: str | None = None, method: Method | None = None
    ) -> None:
        wall_time = self._clock.get_wall_time()
        self._emit(Event(kind, wall_time.at, wall_time.trusted, method, reason, detail=detail or None))

    def poll(self) -> list[str]:
        """Run the timers, read the inputs and set the indicators. Return typed PINs, for hashing."""
        self._apply_signal(Signal.TICK)
        now, wall_time = self._clock.get_monotonic(), self._clock.get_wall_time()
        for name, is_active in self._pins.poll_changes(now).items():
            self._handle_switch(name, is_active, now)
        for reading in self._pins.reader.drain_readings(now) if self._pins.reader else ():
            self.handle_reading(reading)
        self._update_unlocked_hours(wall_time)
        self._update_pauses(now)
        if decision := self.admission.expire_first_factor(now, wall_time):
            self._apply_decision(decision)
        for reason, detail in self.conditions.drain_transitions(now):
            if detail is None:
                self.emit_event(Kind.NOTICE, Reason.CLEARED, reason)
            else:
                self.emit_event(Kind.NOTICE if reason is Reason.TOO_DARK else Kind.FAULT, reason, detail)
        self._update_indicators(now)
        typed_pins, self._typed_pins = self._typed_pins, []
        return typed_pins

    @property
    def is_idle(self) -> bool:
        """Whether no unlock timer and no second-factor timer is running."""
        unlocked_until = max(self._door.granted_until, self._door.exit_until)
        return self._clock.get_monotonic() >= unlocked_until and not self.admission.get_first_factor()

    def get_health(self) -> Health:
        wall_time = self._clock.get_wall_time()
        return Health(
            locked=self._door.locked,
            door_open=self._door.open if "door_contact" in self._initialized_switches else None,
            lockdown=self._door.lockdown,
            alarms=tuple(sorted(self._door.alarms)),
            faults=self._list_faults(),
            camera=self.camera,
            clock_trusted=wall_time.trusted,
            time=wall_time.at,
            paused_methods=self._paused_methods,
            lockdown_sources=self._list_lockdown_sources(),
        )

    def stop(self) -> None:
        """Lock in any state, because no timer will run afterwards."""
        self._pins.set("lock", False)
        if not self._door.locked:
            self._door = replace(self._door, locked=True)
            self._emit(LockChange(self._clock.get_wall_time().at, True))

    def _list_faults(self) -> tuple[str, ...]:
        return tuple(sorted(self.conditions.active.keys() - {Reason.TOO_DARK}))

    def _list_lockdown_sources(self) -> tuple[LockdownSource, ...]:
        bundle_sources = [LockdownSource.BUNDLE] if self.roster.subject_index.rules.lockdown else []
        return (*bundle_sources, *sorted(self._lockdown_overrides))

    def _update_lockdown(self) -> None:
        is_active = self.admission.lockdown = bool(self._list_lockdown_sources())
        if is_active != self._door.lockdown:
            self._apply_signal(Signal.LOCKDOWN_ON if is_active else Signal.LOCKDOWN_OFF)
            reason = Reason.LOCKDOWN_BEGAN if is_active else Reason.LOCKDOWN_ENDED
            self.emit_event(Kind.NOTICE, reason, ", ".join(sorted(self._lockdown_overrides)))
        self._retry_refused_match()

    def _update_pauses(self, now: float) -> None:
        previous, self._paused_methods = (
            self._paused_methods,
            self.admission.lockouts.list_paused_methods(now),
        )
        if Method.FACE in previous and Method.FACE not in self._paused_methods:
            self._retry_refused_match()

    def _update_unlocked_hours(self, wall_time: WallTime) -> None:
        index = self.roster.subject_index
        is_due = not self._door.lockdown and is_unlocked_by_schedule(
            index.rules, index.to_local_time(wall_time)
        )
        if is_due != self._door.unlocked_hours:
            self._apply_signal(Signal.UNLOCKED_HOURS_ON if is_due else Signal.UNLOCKED_HOURS_OFF)
            self.emit_event(
                Kind.NOTICE, Reason.UNLOCKED_HOURS_BEGAN if is_due else Reason.UNLOCKED_HOURS_ENDED
            )

    def _apply_signal(self, signal: Signal) -> None:
        self._door, commands = apply_signal(self._door, signal, self._clock.get_monotonic())
        for command in commands:
            if isinstance(command, SetLock):
                self._pins.set("lock", not command.locked)
                self._emit(LockChange(self._clock.get_wall_time().at, command.locked))
            elif command.raised:
                self.emit_event(Kind.ALARM, command.reason)
            else:
                self.emit_event(Kind.NOTICE, Reason.CLEARED, command.reason)

    def _handle_switch(self, name: str, is_active: bool, now: float) -> None:
        is_initial = name not in self._initialized_switches
        self._initialized_switches.add(name)
        if name == "door_contact" and is_active and is_initial:
            self._apply_signal(Signal.FOUND_OPEN)
        elif name == "tamper":
            self.set_tamper(name, is_active)
        elif name in _SIGNALS_BY_SWITCH:
            self._apply_signal(_SIGNALS_BY_SWITCH[name][is_active])
        elif not is_active or is_initial:
            return  # A button that is pressed at startup is stuck or miswired.
        elif name == "exit_button":
            self._apply_signal(Signal.EXIT)
            self.emit_event(Kind.GRANTED, None, method=Method.EXIT_BUTTON)
        elif name == "bell" and now >= self._next_bell_at:
            self._next_bell_at = now + MIN_BELL_INTERVAL_SECONDS
            self.emit_event(Kind.NOTICE, Reason.BELL)
            self._play_cue(IndicatorPattern.KEY)

    def _handle_outcome(self, outcome: Outcome, now: float) -> None:
        event = self._handle_claim(self.roster.build_face_claim(outcome, now))
        self._was_match_refused = outcome.verdict is Verdict.IDENTIFIED and event.kind is Kind.DENIED
        if event.reason in _TRANSIENT_REASONS:
            self._retry_count = self._retry_count + 1 if outcome.track == self._retried_track else 1
            self._retried_track = outcome.track
            if self._retry_count <= MAX_FACE_RETRIES:
                self._retry_refused_match()

    def _retry_refused_match(self) -> None:
        if self._was_match_refused:
            self._was_match_refused = False
            self._retry_face()

    def _handle_claim(self, claim: Claim) -> Event:
        decision = self.admission.evaluate_claim(
            claim, self._clock.get_monotonic(), self._clock.get_wall_time()
        )
        if decision.use_key and self.use_store:
            self._defer_grant(self.use_store, decision.use_key, decision)
        else:
            self._apply_decision(decision)
        needs_face = decision.event.reason in (Reason.FIRST_FACTOR, Reason.LOCKED_OUT)
        if needs_face and claim.method is not Method.FACE:
            self._retry_face()  # The holder's face may have been identified more than a timeout ago.
        return decision.event

    def _defer_grant(self, use_store: UseStore, use_key: str, decision: AccessDecision) -> None:
        """Apply the grant once its use is on disk, so that no crash allows a second entry."""
        for event in decision.events_to_log:
            if event is not decision.event:
                self._emit(event)  # An alarm does not wait for the disk.
        grant = replace(decision, events_to_log=[decision.event])
        deadline = self._clock.get_monotonic() + MAX_REQUEST_AGE_SECONDS
        use_store.store_use(use_key, partial(self._complete_grant, grant, self.roster, deadline))

    def _complete_grant(
        self, grant: AccessDecision, roster: Roster, deadline: float, is_stored: bool
    ) -> None:
        reason = None
        if not is_stored or self._clock.get_monotonic() > deadline:
            reason = Reason.STORAGE_FAULT
        elif self._door.lockdown:
            reason = Reason.LOCKDOWN
        elif roster is not self.roster:
            reason = Reason.GALLERY_CHANGED
        event = replace(grant.event, kind=Kind.DENIED, reason=reason) if reason else grant.event
        self._apply_decision(replace(grant, event=event, events_to_log=[event]))

    def _apply_decision(self, decision: AccessDecision) -> None:
        event = decision.event
        if event.kind is Kind.GRANTED and self.panel:
            event = self._send_to_panel(self.panel, decision)
        for logged_event in decision.events_to_log:
            self._emit(event if logged_event is decision.event else logged_event)
        if event.kind is Kind.DENIED and decision.use_key:
            self.admission.used_keys.discard(decision.use_key)
            if self.use_store:
                self.use_store.cancel_use(decision.use_key)

        if event.kind is Kind.GRANTED:
            self._apply_signal(Signal.GRANT)
            self._play_cue(IndicatorPattern.ACCEPTED)
        elif event.reason is Reason.FIRST_FACTOR:
            self._play_cue(IndicatorPattern.ACCEPTED)
        elif event.reason is Reason.LOCKED_OUT and self.roster.subject_index.rules.mode in TWO_FACTOR_MODES:
            self._play_cue(IndicatorPattern.KEY)  # The second factor may still open the door.
        elif event.kind is Kind.DENIED and event.reason is not Reason.NOT_ACQUIRED:  # That may be nobody.
            self._play_cue(IndicatorPattern.DENIED)

    def _send_to_panel(self, panel: AccessPanel, decision: AccessDecision) -> Event:
        """A presented card is sent as it is, because the panel may have revoked that one alone."""
        grant = decision.event
        subject = self.roster.subject_index.by_id[grant.subject_id or ""]
        presented = decision.card_number
        reason = panel.send_card(
            [*map(parse_card_number, subject.cards)] if presented is None else [presented], grant
        )
        return replace(
            grant, kind=Kind.NOTICE if reason is Reason.SENT_TO_PANEL else Kind.DENIED, reason=reason
        )

    def _play_cue(self, cue: IndicatorPattern) -> None:
        self._cue = (cue, self._clock.get_monotonic())

    def _update_indicators(self, now: float) -> None:
        door, prompt = self._door, self._prompt
        is_alarm_on = bool(door.alarms & _AUDIBLE_ALARMS)
        is_active_by_state = {
            IndicatorPattern.IDLE: True,
            IndicatorPattern.FAULT: bool(self._list_faults()),
            IndicatorPattern.PAUSED: bool(self._paused_methods) or prompt is Prompt.WAIT,
            IndicatorPattern.LOOK: prompt not in (Prompt.IDLE, Prompt.WAIT),
            IndicatorPattern.SECOND_FACTOR: self.admission.get_first_factor() is not None,
            IndicatorPattern.TURN: prompt is Prompt.TURN,
            IndicatorPattern.LOCKDOWN: door.lockdown,
            IndicatorPattern.UNLOCKED: not door.locked,
            IndicatorPattern.ALARM: is_alarm_on,
        }
        states = [state for state, is_active in is_active_by_state.items() if is_active]
        panel_levels = self.panel.get_levels(now) if self.panel else {}
        self._pins.set("alarm", is_alarm_on)
        for name, level in compute_levels(states, now, *self._cue).items():
            self._pins.set(name, level or panel_levels.get(name, False))
