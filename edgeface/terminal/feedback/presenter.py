"""Decides what the screen shows and the voice says. Reads no clock and does no I/O."""

from dataclasses import dataclass
from math import inf

from edgeface.access.events import Event, Kind, Method
from edgeface.access.health import Health
from edgeface.access.reasons import Reason
from edgeface.access.rules import Mode
from edgeface.biometrics.outcome import Observation, Prompt
from edgeface.terminal.feedback.prompts import Message

RESULT_SECONDS = 2.5
_ENROLLMENT_TIMEOUT_SECONDS = 5.0

_MESSAGE_BY_PROMPT = {
    Prompt.TURN: Message.TURN,
    Prompt.COME_CLOSER: Message.COME_CLOSER,
    Prompt.STEP_BACK: Message.STEP_BACK,
    Prompt.TOO_DARK: Message.TOO_DARK,
    Prompt.WAIT: Message.TRY_AGAIN,
}
_CREDENTIAL_MESSAGE_BY_MODE = {
    Mode.CARD: Message.SHOW_CARD,
    Mode.PIN: Message.ENTER_PIN,
    Mode.FACE_AND_CARD: Message.SHOW_CARD,
    Mode.FACE_AND_PIN: Message.ENTER_PIN,
}
_TWO_FACTOR_MODES = (Mode.FACE_AND_CARD, Mode.FACE_AND_PIN)


@dataclass(frozen=True)
class Display:
    message: Message | None
    """None shows the camera view with no caption."""
    name: str | None = None
    """Set only after a grant."""
    progress: float | None = None
    """Enrollment progress from 0 to 1."""
    has_face: bool = False
    result_at: float | None = None
    """When the decision or bell press that this display answers occurred. None for a prompt."""


class Presenter:
    """Nothing that precedes a grant depends on whether a face matched, or on why access was denied."""

    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._observation = Observation()
        self._active_at = -inf
        self._result: Display | None = None
        self._result_until = -inf
        self._is_face_served = False

    def record_activity(self, now: float) -> None:
        self._active_at = now

    def handle_observation(self, observation: Observation, now: float) -> None:
        self._observation = observation
        self._is_face_served &= observation.face_box is not None and observation.prompt is Prompt.IDLE
        if observation.motion or observation.face_box or observation.prompt is not Prompt.IDLE:
            self.record_activity(now)

    def handle_event(self, event: Event, name: str | None, mode: Mode, now: float) -> None:
        """Show the result of `event`. `name` is that of its subject, and appears only for a grant."""
        if event.method in (Method.CARD, Method.PIN):
            self.record_activity(now)
        if event.kind is Kind.GRANTED and event.method is not Method.EXIT_BUTTON:
            self._show_result(Display(Message.GRANTED, name, result_at=now), now)
            self._is_face_served = self._observation.face_box is not None
        elif event.kind is Kind.DENIED and event.reason != Reason.NOT_ACQUIRED:
            # At a two-factor door, denying only non-matching faces would reveal the matching ones.
            # There, a lockout is not final either: a valid second factor still opens.
            is_provisional = event.method is Method.FACE or event.reason == Reason.LOCKED_OUT
            if not (is_provisional and mode in _TWO_FACTOR_MODES):
                self._show_result(Display(Message.DENIED, result_at=now), now)
        elif event.reason == Reason.BELL:
            self._show_result(Display(Message.BELL, result_at=now), now)

    def show_enrollment(self, progress: float, now: float) -> None:
        """Show enrollment `progress`, from 0 to 1. It covers the denials of the face being enrolled."""
        if progress >= 1:
            self._result = None
            self._show_result(Display(Message.ENROLLED, progress=1, result_at=now), now)
        else:
            self._result = Display(Message.ENROLLING, progress=progress, has_face=True)
            self._result_until = now + _ENROLLMENT_TIMEOUT_SECONDS
            self.record_activity(now)

    def get_display(self, health: Health, mode: Mode, now: float) -> Display | None:
        """Return what to show at `now`, or None to blank the screen."""
        if self._result and now < self._result_until:
            return self._result
        if now - self._active_at > self._idle_seconds:
            return None
        return Display(self._select_prompt(health, mode), has_face=self._observation.face_box is not None)

    def _show_result(self, result: Display, now: float) -> None:
        self.record_activity(now)
        is_enrolling = self._result and self._result.progress is not None and now < self._result_until
        if not (is_enrolling and result.message is Message.DENIED):
            self._result, self._result_until = result, now + RESULT_SECONDS

    def _select_prompt(self, health: Health, mode: Mode) -> Message | None:
        observation = self._observation
        if not health.locked:
            return Message.UNLOCKED
        if health.lockdown:
            return Message.LOCKDOWN
        if self._is_face_served:  # The recognizer ignores this face until it has left.
            return None
        # Only a denied face is throttled, so a two-factor door must not show that.
        is_throttled = observation.prompt is Prompt.WAIT and mode in _TWO_FACTOR_MODES
        if mode in (Mode.CARD, Mode.PIN) or is_throttled:
            return _CREDENTIAL_MESSAGE_BY_MODE[mode]
        if health.camera not in ("ok", "dark"):
            return Message.CARD_OR_PIN if mode is Mode.ANY else Message.UNAVAILABLE
        if observation.dark:
            return Message.TOO_DARK
        default = (
            _CREDENTIAL_MESSAGE_BY_MODE.get(mode, Message.LOOK) if observation.face_box else Message.LOOK
        )
        return _MESSAGE_BY_PROMPT.get(observation.prompt, default)
