import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface import samples
from edgeface.samples import visits
from edgeface.vision.face import build_mean_face
from edgeface.vision.liveness.background import TRUST_SECONDS, BackgroundModel
from edgeface.vision.liveness.scene import SceneFinding, inspect_scene
from tools.liveness.rendering import Device, apply_lamp, draw_device, generate_room, scale_brightness

HALLWAY, OTHER_ROOM = visits.render_hallway(), generate_room(3)
FACE = build_mean_face(320 + 270j, 170)
PORTRAIT = samples.render_frame(26, 0)


def train_model(*steps, model=None):
    """Show each (image, seconds) in turn, with no face in view."""
    model, now = model or BackgroundModel(), 0.0
    for image, seconds in steps:
        for _ in range(round(seconds)):
            now += 1
            model.update(image, now, has_face=False)
    return model


def inspect_member(model, background):
    return inspect_scene(visits.draw_head(PORTRAIT, background), FACE, model)


def shift_image(image, shift):
    return cv2.warpAffine(
        image, np.float32([[1, 0, shift], [0, 1, 10]]), (640, 480), borderMode=cv2.BORDER_REFLECT
    )


@pytest.mark.parametrize("room", [HALLWAY, *map(generate_room, range(4))])
@pytest.mark.parametrize("gain", [0.6, 1.0, 1.3])
def test_scene_is_visible_after_exposure_change(room, gain):
    frame = scale_brightness(visits.draw_head(PORTRAIT, room), gain)
    assert inspect_scene(frame, FACE, train_model((room, 2))) is SceneFinding.VISIBLE


def test_scene_is_visible_when_lamp_lights_dark_room():
    model = train_model((scale_brightness(OTHER_ROOM, 0.1), 2))
    assert inspect_member(model, apply_lamp(OTHER_ROOM)) is SceneFinding.VISIBLE


def test_lit_scene_survives_dusk_and_night():
    dusk = [(scale_brightness(HALLWAY, gain), 3) for gain in np.geomspace(1, 0.01, 20)]
    assert (
        inspect_member(train_model(*dusk, (HALLWAY * 0, 2 * TRUST_SECONDS)), HALLWAY) is SceneFinding.VISIBLE
    )


def test_scene_is_visible_beside_open_door():
    opened = HALLWAY.copy()
    opened[:, :190] = (30, 50, 80)
    assert inspect_member(train_model((HALLWAY, 2)), opened) is SceneFinding.VISIBLE


def test_reaimed_camera_is_trusted_at_once():
    panned = shift_image(OTHER_ROOM, 90)
    assert inspect_member(train_model((OTHER_ROOM, 2)), panned) is not SceneFinding.VISIBLE
    assert inspect_member(train_model((OTHER_ROOM, 2), (panned, 2)), panned) is SceneFinding.VISIBLE


def test_unrelated_scene_is_trusted_only_after_trust_seconds():
    early, late = (train_model((HALLWAY, 2), (OTHER_ROOM, TRUST_SECONDS + extra)) for extra in (-5, 5))
    assert inspect_member(early, OTHER_ROOM) is SceneFinding.REPLACED
    assert inspect_member(late, OTHER_ROOM) is inspect_member(late, HALLWAY) is SceneFinding.VISIBLE


def test_scene_with_face_in_view_is_never_learned():
    model = train_model((HALLWAY, 2))
    for seconds in range(3, 1000):
        model.update(OTHER_ROOM, seconds, has_face=True)
    assert inspect_member(model, OTHER_ROOM) is SceneFinding.REPLACED


def test_slowly_inserted_screen_is_not_learned():
    steps = [(np.hstack([OTHER_ROOM[:, :width], HALLWAY[:, width:]]), 1) for width in range(0, 641, 5)]
    assert inspect_member(train_model((HALLWAY, 2), *steps), OTHER_ROOM) is SceneFinding.REPLACED


@pytest.mark.parametrize("level", [0, 60, 200])
def test_covered_camera_does_not_reset_background(level):
    model = train_model((HALLWAY, 2), (np.full_like(HALLWAY, level), 2 * TRUST_SECONDS))
    assert inspect_member(model, HALLWAY) is SceneFinding.VISIBLE
    for backdrop in (OTHER_ROOM, np.full_like(HALLWAY, 60), np.full_like(HALLWAY, 200)):
        assert inspect_member(model, backdrop) is SceneFinding.REPLACED


@pytest.mark.parametrize("size", [(250, 440), (420, 330), (520, 400), (800, 600)])
@pytest.mark.parametrize("bezel_level", [18, 220])
@pytest.mark.parametrize("room", [HALLWAY, generate_room(0), generate_room(2)])
def test_screen_fails_scene_check(size, bezel_level, room):
    frame = draw_device(
        room, visits.draw_head(PORTRAIT, generate_room(7)), Device(*size, 8, bezel_level), 320 + 240j, 4
    )
    zoom = max(size[0] / 640, size[1] / 480)
    face = build_mean_face(320 + 240j + 30j * zoom, 170 * zoom)
    assert inspect_scene(frame, face, train_model((room, 2))) not in (
        SceneFinding.VISIBLE,
        SceneFinding.CROWDED,
    )


def draw_copy(room, size, zoom, center=320 + 240j, bezel_width=6):
    """Draw a screen that plays a video from the camera's own position."""
    return draw_device(
        room, visits.draw_head(PORTRAIT, room), Device(*size, bezel_width, 18, 1, zoom), center, 0
    )


@pytest.mark.parametrize("room", [HALLWAY, OTHER_ROOM, generate_room(7)])
@pytest.mark.parametrize(("zoom", "offset"), [(1.02, 0), (0.98, 0), (1, 3 + 3j), (1.01, -6 + 2j)])
def test_nearly_aligned_full_screen_is_displaced(room, zoom, offset):
    frame = draw_copy(room, (800, 600), zoom, 320 + 240j + offset)
    assert inspect_scene(frame, FACE, train_model((room, 2))) is SceneFinding.DISPLACED


@pytest.mark.parametrize("room", [HALLWAY, OTHER_ROOM, generate_room(0)])
@pytest.mark.parametrize("size", [(260, 440), (260, 600), (560, 420), (420, 600), (800, 420)])
def test_exactly_aligned_screen_with_edge_in_view_fails_scene_check(room, size):
    finding = inspect_scene(draw_copy(room, size, 1), FACE, train_model((room, 2)))
    assert finding not in (SceneFinding.VISIBLE, SceneFinding.CROWDED)


def test_single_bezel_across_background_is_outline():
    frame = visits.draw_head(PORTRAIT, generate_room(0))
    frame[:, 570:580] = 18
    assert inspect_scene(frame, FACE, train_model((generate_room(0), 2))) is SceneFinding.OUTLINED


@pytest.mark.parametrize("shift", [0.5, 1, 1.5, 2, 3, 5])
@pytest.mark.parametrize("contrast", [1, 0.25])
def test_camera_that_has_crept_still_passes_member(shift, contrast):
    room = cv2.convertScaleAbs(OTHER_ROOM, None, contrast, 120 * (1 - contrast))
    crept = cv2.warpAffine(
        room, np.float32([[1, 0, shift], [0, 1, shift]]), (640, 480), borderMode=cv2.BORDER_REFLECT
    )
    assert inspect_member(train_model((room, 2), (crept, 5)), crept) is SceneFinding.VISIBLE


def test_enlarged_copy_of_empty_scene_is_not_trusted_at_once():
    copy = draw_device(OTHER_ROOM, OTHER_ROOM, Device(800, 600, 6, 18, 1, 1.025), 320 + 240j, 0)
    assert inspect_member(train_model((OTHER_ROOM, 2), (copy, 5)), copy) is SceneFinding.DISPLACED


def test_full_screen_on_stand_never_becomes_background():
    half_covered = np.vstack([HALLWAY[:240], OTHER_ROOM[240:]])
    model = train_model((HALLWAY, 2), (half_covered, 1), (OTHER_ROOM, 2 * TRUST_SECONDS))
    assert inspect_member(model, OTHER_ROOM) is SceneFinding.REPLACED


def test_tablet_on_stand_cuts_off_body_after_it_is_learned():
    def draw_tablet(content):
        return draw_device(OTHER_ROOM, content, Device(400, 300, 10, 18), 320 + 200j, 0)

    model = train_model((OTHER_ROOM, 2), (draw_tablet(HALLWAY), TRUST_SECONDS + 5))
    face = build_mean_face(320 + 219j, 106)
    assert (
        inspect_scene(draw_tablet(visits.draw_head(PORTRAIT, HALLWAY)), face, model) is SceneFinding.OUTLINED
    )
    member = visits.draw_head(PORTRAIT, draw_tablet(HALLWAY))
    assert inspect_member(model, member) is SceneFinding.VISIBLE


def test_black_night_counts_only_until_day_is_seen():
    black = np.full_like(HALLWAY, 8)
    night = [(HALLWAY, 2), (black, TRUST_SECONDS + 5)]
    assert inspect_member(train_model(*night), black) is SceneFinding.VISIBLE
    model = train_model(*night, (HALLWAY, 2))
    model.update(HALLWAY, 0, has_face=True)
    assert (
        inspect_member(train_model((black, 2 * TRUST_SECONDS), model=model), black) is SceneFinding.REPLACED
    )


def test_scene_that_is_never_still_is_learned():
    steps = [(np.vstack([HALLWAY[:360], generate_room(seed)[360:]]), 1) for seed in (3, 7)] * 6
    assert not train_model(*steps[:8]).is_known
    assert inspect_member(train_model(*steps), HALLWAY) is SceneFinding.VISIBLE


@pytest.mark.parametrize(("count", "width"), [(13, 64), (1, 40_000)])
def test_oversized_saved_background_is_ignored(count, width):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, *[np.zeros((48, width, 3), np.uint8)] * count)
    assert not BackgroundModel(buffer.getvalue()).is_known


def test_background_is_saved_once_as_coarse_pixels():
    model = train_model((HALLWAY, 4))
    saved = model.poll_serialized()
    assert len(saved) < 10_000
    assert model.poll_serialized() is None
    assert inspect_member(BackgroundModel(saved), HALLWAY) is SceneFinding.VISIBLE


def test_changed_aspect_ratio_keeps_background_known():
    model = train_model((HALLWAY, 2), (OTHER_ROOM[:360], 3))
    assert inspect_scene(visits.draw_head(PORTRAIT, OTHER_ROOM)[:360], FACE, model) is SceneFinding.REPLACED


@given(st.integers(0, 9_500), st.binary(max_size=4))
def test_truncated_saved_background_is_ignored(length, suffix):
    saved = train_model((HALLWAY, 4)).poll_serialized()
    assert not BackgroundModel(saved[: min(length, len(saved) - 30)] + suffix).is_known
