"""The liveness checks on real prints, a real crowd and rendered visits, through the measuring tool."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgeface.biometrics.outcome import Check
from edgeface.devices.cameras import read_recording
from edgeface.models.registry import load_passive_nets
from edgeface.vision.image_files import load_photo
from edgeface.vision.liveness.passive import compute_live_probability
from tests.support.requirements import require_resource
from tools.liveness import rendering, scenarios
from tools.liveness.measurement import DoorConfig, build_gallery, iter_track_checks


@pytest.fixture(scope="module")
def passive_nets(prepared):
    return load_passive_nets(prepared)


def list_granted_clips(door, scenario, labels=None):
    """Return (label, is_granted) for each clip."""
    gallery = build_gallery(door.pipeline, scenario.photos_by_person)
    return [
        (clip.label, door.run_visit(gallery, clip.render_frames(), clip.person).granted_at is not None)
        for clip in scenario.clips
        if labels is None or clip.label in labels
    ]


def test_real_prints_fail_turn_check_alone(faces, pipeline_for):
    door = DoorConfig(pipeline_for("lbp"), {})
    results = [list_granted_clips(door, each) for each in scenarios.iter_print_scenarios(faces, "test")]
    assert results == [[("Real print (NUAA)", False)]] * 15


@pytest.mark.usefixtures("passive_classifier")
def test_passive_check_refuses_real_prints_and_passes_live_faces(faces, pipeline_for, passive_nets):
    def has_passed(directory):
        frames = (frame for frame in read_recording(directory) if frame.captured_at < 0.5)
        return any(
            each[Check.PASSIVE]
            for each in iter_track_checks(pipeline_for("lbp").detector, passive_nets, frames)
        )

    assert not any(map(has_passed, faces.glob("nuaa/photo/000[5-7]/moved*")))
    assert [has_passed(each) for each in faces.glob("nuaa/live/000[5-7]/*-000001")] == [True] * 3


@pytest.mark.usefixtures("passive_classifier")
def test_lamp_does_not_reverse_passive_check(faces, pipeline_for, passive_nets):
    detector = pipeline_for("lbp+sface").detector

    def classify_under_lamp(image):
        lit = rendering.apply_lamp(cv2.resize(image, rendering.FRAME_SIZE))
        face = detector.detect_largest(lit)
        return compute_live_probability(passive_nets, lit, face, correct_beam=True) if face else 0.0

    def draw_member(path):
        photo = load_photo(path)
        layer = rendering.extract_person(photo, detector.detect_largest(photo))
        return rendering.draw_person(load_photo(faces / "video/doorway.jpg"), layer, 400 + 300j, 190)

    members = [draw_member(path) for path in faces.glob("pointing04/*/person??2??+0+0.jpg")]
    prints = [load_photo(path) for path in sorted(faces.glob("nuaa/photo/000[5-7]/*/*"))[::20]]
    assert np.mean([classify_under_lamp(each) >= 0.15 for each in members]) >= 0.8
    assert np.mean([classify_under_lamp(each) >= 0.15 for each in prints]) <= 0.15


@pytest.mark.usefixtures("passive_classifier")
def test_real_crowd_passes_scene_and_passive_checks(faces, pipeline_for, passive_nets):
    frames = read_recording(faces / "video/doorway-crowd.mp4")
    tracks = list(iter_track_checks(pipeline_for("lbp+sface").detector, passive_nets, frames))
    assert len(tracks) >= 12
    assert sum(not (each[Check.SCENE] and each[Check.PASSIVE]) for each in tracks) <= 1


def test_recorded_visits_grant_only_turns(pipeline_for):
    directory = os.environ.get("EDGEFACE_VISITS")
    require_resource(directory, "EDGEFACE_VISITS does not name a directory of rendered visits")
    scenario = scenarios.load_video_scenario(Path(directory), None, "test")
    results = list_granted_clips(DoorConfig(pipeline_for("lbp+sface"), {}), scenario)
    assert len(results) == 24
    assert all(is_granted == label.endswith(": turn") for label, is_granted in results)
