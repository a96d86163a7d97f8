"""Values that pass between the recognizer and the controller. Free of NumPy."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    IDENTIFIED = "identified"
    UNKNOWN = "unknown"
    NOT_ACQUIRED = "not_acquired"
    NO_TURN = "no_turn"
    """The face matched, and only the head turn is missing."""
    UNPROVEN = "unproven"
    """The face matched, and the scene or passive check was inconclusive."""
    ATTACK_SUSPECTED = "attack_suspected"
    """The face matched, and a check found positive evidence of a presentation attack."""


class Check(StrEnum):
    """The presentation attack checks."""

    SCENE = "scene"
    PASSIVE = "passive"
    TURN = "turn"


class TurnPolicy(StrEnum):
    ALWAYS = "always"
    FALLBACK = "fallback"
    """Require the head turn only if the scene check or the passive check did not run and pass."""


class Prompt(StrEnum):
    """The instruction for the person at the door. It never depends on whether the face matched."""

    IDLE = "idle"
    LOOK = "look"
    TURN = "turn"
    COME_CLOSER = "come_closer"
    STEP_BACK = "step_back"
    TOO_DARK = "too_dark"
    WAIT = "wait"
    """This face is throttled after repeated denials."""


@dataclass(frozen=True)
class Candidate:
    subject_id: str
    score: float


@dataclass(frozen=True)
class Outcome:
    """The result of one attempt. `best` is an identity claim only if `verdict` is IDENTIFIED."""

    verdict: Verdict
    captured_at: float
    """The capture time of the deciding frame, on the clock passed to the recognizer."""
    track: int
    """Shared by the attempts of one face that stayed in view."""
    extractor_id: str
    threshold: float
    gallery_size: int
    tries: int = 0
    best: Candidate | None = None
    runner_up: Candidate | None = None
    quality: float | None = None
    detail: str | None = None
    """Text for the event: a quality issue, the failed check and its cause, or the skipped checks."""
    failed_check: Check | None = None
    passed_checks: tuple[Check, ...] = ()
    """Empty if liveness is off."""
    visitor_id: int = 0
    """Shared by the denials of one face, also after it has left and returned. 0 if no template was made."""


@dataclass(frozen=True)
class FaceBox:
    """A face's bounds as fractions of the unmirrored frame's width and height. It may overhang the frame."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Observation:
    """The result of one frame."""

    prompt: Prompt = Prompt.IDLE
    outcome: Outcome | None = None
    dark: bool = False
    """The whole scene is too dark for face detection."""
    face_box: FaceBox | None = None
    motion: bool = False
    """A face is in view, or the scene changed within the last second."""
    motion_in_dark: bool = False
    """There is `motion`, and the scene or the face is too dim for reliable recognition."""
