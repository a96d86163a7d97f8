import cv2
import numpy as np
import pytest

from edgeface import samples
from edgeface.vision.image_files import list_photos_by_person, load_photo
from edgeface.vision.orientation import find_upright_face
from edgeface.vision.quality import QualityIssue, assess_quality
from edgeface.vision.vectors import compute_cosine

pytestmark = pytest.mark.parametrize("name", ["lbp", "lbp/yunet"])


def rotate_counterclockwise(image, degrees):
    return np.ascontiguousarray(np.rot90(image, degrees // 90))


@pytest.fixture(scope="module")
def photos(faces):
    return [load_photo(paths[0]) for paths in list_photos_by_person(faces / "georgia-tech").values()]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_rotated_photo_is_reported_and_sampled_upright(pipeline_for, name, rotation):
    pipeline, photo = pipeline_for(name), samples.render_frame(12, 0)
    rotated = rotate_counterclockwise(photo, rotation)
    assert find_upright_face(pipeline.detector, rotated, thorough=False).rotation == rotation
    for template in (pipeline.sample(rotated).template, pipeline.probe(rotated)):
        assert compute_cosine(template, pipeline.probe(photo)) > 0.9


def test_inverted_photos_are_turned_upright_or_refused(pipeline_for, name, photos):
    detector = pipeline_for(name).detector
    results = [find_upright_face(detector, rotate_counterclockwise(photo, 180)) for photo in photos]
    assert {result.rotation for result in results if result} == {180}
    assert results.count(None) <= 1


def test_detection_in_inverted_frame_fails_quality_check(pipeline_for, name, photos):
    frames = [rotate_counterclockwise(photo, 180) for photo in photos]
    issues = [
        assess_quality(face.get_window().crop(frame), face).issue
        for frame in frames
        if (face := pipeline_for(name).detector.detect_largest(frame, thorough=False))
    ]
    assert QualityIssue.INVERTED in issues
    assert None not in issues


def test_resample_inverted_chip_matches_upright_sample(pipeline_for, name):
    pipeline = pipeline_for(name)
    sample = pipeline.sample(samples.render_frame(12, 0))
    chip = cv2.imdecode(np.frombuffer(sample.chip, np.uint8), cv2.IMREAD_COLOR)
    inverted_chip = cv2.imencode(".jpg", rotate_counterclockwise(chip, 180))[1].tobytes()
    assert compute_cosine(pipeline.resample(inverted_chip).template, sample.template) > 0.85
