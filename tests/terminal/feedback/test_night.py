"""The lamp and the real recognizer in a closed loop, through a simulated camera."""

from functools import cache

import cv2
import numpy as np
import pytest

from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.outcome import Check, Verdict
from edgeface.biometrics.recognizer import Recognizer
from edgeface.samples import visits
from edgeface.terminal.feedback.lamp import LampController

MEMBER = 26
NIGHT_GAIN = 0.1


@cache
def create_noise(seed):
    return np.random.default_rng(seed).normal(0, 2, (480, 640, 3)).astype(np.int16)


@cache
def create_lamp_gains():
    """A lamp beside the camera lights the center more than the corners."""
    y, x = np.ogrid[-1:1:480j, -1:1:640j]
    return np.repeat((255 - 60 * (x**2 + y**2))[..., None], 3, axis=2).astype(np.uint8)


@pytest.mark.parametrize("daylight_seconds", [3, 0])
def test_member_at_night_switches_lamp_on_once_and_passes_scene_check(pipeline_for, daylight_seconds):
    pipeline, hallway = pipeline_for("lbp"), cv2.add(visits.render_hallway(), (50, 50, 50, 0))
    turn = visits.render_turn(MEMBER, hallway)
    gallery = Gallery(("member",), pipeline.probe(turn[0])[None], pipeline.extractor_id, 0.6)
    recognizer, controller = Recognizer(pipeline, gallery), LampController(hold_seconds=10)
    empty_frames = [(hallway, 0.25)] * 100
    timeline = [*empty_frames, *((image, 1 / 15) for image in [turn[0]] * 8 + turn), *empty_frames]
    now, is_on, switch_times, outcomes = 0.0, False, [], []
    for index, (image, interval) in enumerate(timeline):
        if now >= daylight_seconds:
            lit_image = cv2.multiply(image, create_lamp_gains(), scale=1 / 255)
            image = lit_image if is_on else cv2.convertScaleAbs(image, alpha=NIGHT_GAIN)
        observation = recognizer.process_frame(cv2.add(image, create_noise(index % 3), dtype=cv2.CV_8U), now)
        outcomes += filter(None, [observation.outcome])
        if controller.update(observation, False, now) != is_on:
            is_on = not is_on
            switch_times.append(now)
        now += interval
    # Nightfall counts as motion, which causes one more cycle before the visit at 25 s.
    assert len(switch_times) == (4 if daylight_seconds else 2) and switch_times[-2] == 25
    assert [outcome.verdict for outcome in outcomes] == [Verdict.IDENTIFIED]
    assert Check.SCENE in outcomes[0].passed_checks
