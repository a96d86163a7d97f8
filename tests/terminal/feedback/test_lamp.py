from itertools import pairwise

import pytest

from edgeface.biometrics.outcome import FaceBox, Observation
from edgeface.terminal.feedback.lamp import LampController


def list_switch_times(
    has_motion, seconds, is_dark=lambda _: True, ramp_seconds=0.0, has_presence=lambda _: False
):
    """Simulate a camera that sees each switch as motion for `ramp_seconds`. Return when the lamp switched."""
    controller, switch_times, is_on = LampController(hold_seconds=30), [], False
    for index in range(seconds * 10):
        now = index / 10
        motion = has_motion(now) or bool(switch_times and now - switch_times[-1] < ramp_seconds)
        dark = is_dark(now) and not is_on
        observation = Observation(dark=dark, motion=motion, motion_in_dark=motion and dark)
        if controller.update(observation, has_presence(now), now) != is_on:
            is_on = not is_on
            switch_times.append(now)
    return switch_times


@pytest.mark.parametrize("ramp_seconds", [0, 1.5, 7])
def test_lamp_switches_once_per_visit_despite_its_own_light_change(ramp_seconds):
    times = list_switch_times(lambda now: 10 <= now < 20 or 200 <= now < 210, 400, ramp_seconds=ramp_seconds)
    assert times == pytest.approx([10, 50, 200, 240], abs=0.2)


def test_lamp_stays_off_in_daylight():
    assert list_switch_times(lambda _: True, 60, is_dark=lambda _: False, has_presence=lambda _: True) == []


def test_lamp_constant_motion_ends_after_dawn():
    times = list_switch_times(lambda _: True, 3000, is_dark=lambda now: now < 1000)
    assert len(times) == 4
    assert all(later - earlier > 8 for earlier, later in pairwise(times))


def test_lamp_follows_sensor_in_total_darkness():
    assert list_switch_times(lambda _: False, 60, has_presence=lambda now: 5 <= now < 6) == pytest.approx(
        [5, 36], abs=0.2
    )


def test_lamp_returns_at_once_for_face_that_arrives_as_it_switches_off():
    controller, motion = LampController(30), Observation(motion=True, motion_in_dark=True)
    face = Observation(face_box=FaceBox(0, 0, 1, 1), motion=True, motion_in_dark=True)
    steps = [(motion, 0), (Observation(), 31), (motion, 31.1), (face, 31.2)]
    assert [controller.update(observation, False, now) for observation, now in steps] == [
        True,
        False,
        False,
        True,
    ]
