"""Runs a recording through the real recognizer and controller, on mock pins and on the recording's clock."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path

from edgeface.access.decision import WallTime
from edgeface.access.events import Event
from edgeface.biometrics.outcome import Observation
from edgeface.biometrics.recognizer import Recognizer
from edgeface.devices.cameras import Frame
from edgeface.devices.pin_settings import PinSettings
from edgeface.devices.pins import open_pins
from edgeface.protocol.audit_log import AuditLog
from edgeface.protocol.bundle import Bundle
from edgeface.site.collection import LOCAL_DOOR
from edgeface.terminal.config import DoorSettings
from edgeface.terminal.runtime.controller import Controller, LockChange
from edgeface.terminal.runtime.roster import Roster
from edgeface.terminal.storage.state import DoorState
from edgeface.vision.network import Net
from edgeface.vision.pipeline import Pipeline
from edgeface.vision.pipeline_config import Network

REPLAY_DETAIL = "replayed from a recording"
_POLL_INTERVAL_SECONDS = 0.05


class RecordingClock:
    def __init__(self, started_at: float) -> None:
        self.started_at = started_at
        self.elapsed = 0.0

    def get_monotonic(self) -> float:
        return self.elapsed

    def get_wall_time(self) -> WallTime:
        return WallTime(self.started_at + self.elapsed, trusted=True)


def replay_frames(
    bundle: Bundle,
    pipeline: Pipeline,
    frames: Iterable[Frame],
    liveness: bool = True,
    started_at: float | None = None,
    *,
    passive_nets: Mapping[Network, Net] | None = None,
) -> Iterator[Event | LockChange]:
    """Yield a door's events and lock changes, timestamped `started_at` (default: now) plus the frame time."""
    clock = RecordingClock(time.time() if started_at is None else started_at)
    recognizer = Recognizer(
        pipeline, bundle.gallery, liveness, passive_nets=passive_nets, turn_policy=bundle.turn_policy
    )
    emitted: list[Event | LockChange] = []
    with open_pins(PinSettings(driver="mock")) as pins:
        controller = Controller(pins, DoorSettings(), clock, emitted.append, recognizer.retry_face)
        controller.set_roster(Roster.from_bundle(bundle))

        def poll_until(deadline: float) -> None:
            while not controller.is_idle and clock.elapsed + _POLL_INTERVAL_SECONDS < deadline:
                clock.elapsed += _POLL_INTERVAL_SECONDS
                controller.poll()

        for frame in frames:
            poll_until(frame.captured_at)
            clock.elapsed = frame.captured_at
            controller.handle_observation(recognizer.process_frame(frame.pixels, frame.captured_at))
            controller.poll()
            yield from emitted
            emitted.clear()
        controller.handle_observation(Observation(outcome=recognizer.finish()))
        poll_until(inf)
        yield from emitted


def record_attempts(site_directory: Path, attempts: Sequence[Event]) -> None:
    """Append `attempts` to the audit log of the site's local door, with REPLAY_DETAIL in each detail.

    Replay outruns the wall clock, so the timestamps are shifted to end now and not in the future.
    """
    state = DoorState(site_directory / LOCAL_DOOR)
    state.create_directory()
    offset = time.time() - attempts[-1].at
    AuditLog(state.audit_path).append(
        replace(event, at=event.at + offset, detail="; ".join(filter(None, (event.detail, REPLAY_DETAIL))))
        for event in attempts
    )
