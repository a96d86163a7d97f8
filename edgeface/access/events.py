"""Audit log events. Subjects appear as opaque ids, so that erasing a name never rewrites a log."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    GRANTED = "granted"
    DENIED = "denied"
    ALARM = "alarm"
    FAULT = "fault"
    NOTICE = "notice"


class Method(StrEnum):
    FACE = "face"
    CARD = "card"
    PIN = "pin"
    EXIT_BUTTON = "exit_button"
    REMOTE = "remote"


@dataclass(frozen=True)
class FaceEvidence:
    """The scores and parameters of one face attempt."""

    extractor_id: str
    threshold: float
    gallery_size: int
    track: int
    tries: int
    nearest_id: str | None = None
    score: float | None = None
    runner_up_id: str | None = None
    runner_up_score: float | None = None
    quality: float | None = None


@dataclass(frozen=True)
class Event:
    kind: Kind
    at: float
    """Unix time, by the door's clock."""
    clock_trusted: bool = True
    method: Method | None = None
    reason: str | None = None
    """A value of `access.reasons.Reason`. A string, so that a newer door's log still parses."""
    subject_id: str | None = None
    face: FaceEvidence | None = None
    detail: str | None = None
    snapshot_id: str | None = None
    """The key of the camera image that the door stores for this event, if snapshots are on."""
