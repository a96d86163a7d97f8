"""The real controller on mock pins, on a simulated clock."""

from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache

import numpy as np

from edgeface.access.credentials import hash_pin
from edgeface.access.decision import WallTime
from edgeface.access.events import Event, Kind
from edgeface.access.rules import Rules, Subject
from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.outcome import Candidate, Observation, Outcome, Verdict
from edgeface.devices.pin_settings import PinSettings
from edgeface.devices.pins import open_pins
from edgeface.protocol.bundle import Bundle
from edgeface.terminal.config import DoorSettings
from edgeface.terminal.runtime.controller import Controller
from edgeface.terminal.runtime.roster import Roster
from edgeface.vision.pipeline_config import PipelineConfig
from tests.support.wiring import USUAL_INPUT_PINS

SALT = "salt"
MONDAY_NOON = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()


@cache
def hash_test_pin(pin):
    return hash_pin(pin, SALT)


def make_ada(**changes):
    credentials = {
        "cards": ("001:00100",),
        "pin_hash": hash_test_pin("048213"),
        "duress_hash": hash_test_pin("991177"),
    }
    return Subject("a", "Ada", **{**credentials, **changes})


def make_ben(cards=("0000000200",)):
    return Subject("b", "Ben", cards=cards, pin_hash=hash_test_pin("2222"))


def make_bundle(*subjects, threshold=0.5, **rules):
    """Build a bundle whose references match no face, for tests without a camera."""
    subjects = subjects or (make_ada(), make_ben())
    gallery = Gallery(
        tuple(item.id for item in subjects), np.eye(len(subjects), 8, dtype=np.int8), "x", threshold
    )
    return Bundle(PipelineConfig.from_names("lbp"), gallery, Rules(subjects, pin_salt=SALT, **rules))


class ControllerHarness:
    def __init__(self, pins, settings):
        self.elapsed, self.origin, self.trusted = 0.0, MONDAY_NOON, True
        self.pins, self.settings, self.emitted = pins, settings, []
        self.retry_count = 0
        self.controller = Controller(pins, DoorSettings(), self, self.emitted.append, self.count_retry)

    def count_retry(self):
        self.retry_count += 1

    def get_monotonic(self):
        return self.elapsed

    def get_wall_time(self):
        return WallTime(self.origin + self.elapsed, self.trusted)

    def set_bundle(self, bundle):
        self.controller.set_roster(Roster.from_bundle(bundle))

    def advance_time(self, seconds, step=0.05):
        for _ in range(round(seconds / step)):
            self.elapsed += step
            for pin in self.controller.poll():
                self.controller.handle_pin(hash_test_pin(pin), len(pin))

    def send_input(self, line):
        self.pins.factory.execute_command(line)
        self.advance_time(0.2)

    def show_face(
        self, subject_id, verdict=Verdict.IDENTIFIED, age=0.0, extractor_id="x", track=1, score=0.55, **fields
    ):
        best = Candidate(subject_id, 0.3 if verdict is Verdict.UNKNOWN else score)
        outcome = Outcome(verdict, self.elapsed - age, track, extractor_id, 0.5, 2, 1, best, **fields)
        self.controller.handle_observation(Observation(outcome=outcome))
        self.advance_time(0.05)

    def get_levels(self, output="lock"):
        return [int(state) for _, state in self.pins.factory.pin(getattr(self.settings, output)).states]

    @property
    def is_released(self):
        return self.get_levels()[-1] == self.settings.get_active_level("lock")

    def list_events(self, *kinds):
        return [
            item for item in self.emitted if isinstance(item, Event) and (not kinds or item.kind in kinds)
        ]

    def list_decisions(self):
        return [item.reason or "granted" for item in self.list_events(Kind.GRANTED, Kind.DENIED)]


@contextmanager
def open_controller(bundle=None, initial_commands=(), **pins):
    """`initial_commands` set the switches before the controller starts."""
    settings = PinSettings(driver="mock", **{**USUAL_INPUT_PINS, **pins})
    with open_pins(settings) as opened_pins:
        for line in initial_commands:
            opened_pins.factory.execute_command(line)
        door = ControllerHarness(opened_pins, settings)
        door.set_bundle(bundle or make_bundle())
        door.advance_time(0.1)
        yield door
