from itertools import product

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeface import samples
from edgeface.vision.detection.motion import MotionGate
from edgeface.vision.face import CANONICAL_POINTS, Face, build_mean_face
from edgeface.vision.pipeline import FaceError
from edgeface.vision.vectors import compute_cosine
from edgeface.vision.weights import TRAINED_DIRECTORY

PIPELINE_NAMES = ["lbp", "glcm", "ldp", "lbp+sface", "lbp/yunet", "lbp+sface/haar"]
BOTH_DETECTORS = pytest.mark.parametrize("name", ["lbp", "lbp/yunet"])


def scale_image(image, zoom):
    return cv2.resize(
        image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    )


def rotate_image(image, degrees):
    matrix = cv2.getRotationMatrix2D((320, 240), degrees, 1)
    return cv2.warpAffine(image, matrix, (640, 480), borderMode=cv2.BORDER_REPLICATE)


@pytest.mark.parametrize("name", PIPELINE_NAMES)
def test_template_has_256_bytes_and_identifies_sample_subjects(pipeline_for, name):
    pipeline = pipeline_for(name)
    references = [pipeline.sample(samples.render_frame(person, 0)).template for person in samples.PEOPLE]
    probes = [pipeline.probe(samples.load_portrait(person, 5)) for person in samples.PEOPLE]
    assert {(template.dtype, template.nbytes) for template in references} == {(np.dtype(np.int8), 256)}
    top_indices = [
        np.argmax([compute_cosine(probe, template) for template in references]) for probe in probes
    ]
    assert np.count_nonzero(top_indices == np.arange(len(references))) >= 12


def test_trained_files_total_under_five_megabytes():
    assert sum(path.stat().st_size for path in TRAINED_DIRECTORY.rglob("*.*")) < 5_000_000


@BOTH_DETECTORS
@pytest.mark.parametrize(
    "transform",
    [
        lambda image: scale_image(image, 6),
        lambda image: scale_image(image, 0.38),
        lambda image: rotate_image(image, 28),
        lambda image: image // 3,
        lambda image: image[150:360, 240:400],
        lambda image: np.pad(scale_image(image, 0.6), ((100, 700), (900, 300), (0, 0)), mode="edge"),
    ],
    ids=["huge", "64 pixels", "tilted", "dim", "tight crop", "far off centre"],
)
def test_sample_after_scale_roll_or_exposure_change_matches_original(pipeline_for, name, transform):
    pipeline, photo = pipeline_for(name), samples.render_frame(12, 0)
    assert compute_cosine(pipeline.sample(transform(photo)).template, pipeline.sample(photo).template) > 0.7


@BOTH_DETECTORS
@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda image: np.full_like(image, 128), "no face"),
        (lambda image: image[:1, :1], "no face"),
        (lambda image: image[:3], "no face"),
        (lambda image: np.hstack([image, samples.render_frame(5, 0), samples.render_frame(6, 0)]), "3 faces"),
        (lambda image: scale_image(image, 0.245), "too small"),
        (lambda image: image // 8, "too dark"),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 9), "blurred"),
    ],
)
def test_sample_low_quality_photo_raises_with_cause(pipeline_for, name, transform, cause):
    with pytest.raises(FaceError, match=cause):
        pipeline_for(name).sample(transform(samples.render_frame(12, 0)))


@BOTH_DETECTORS
def test_sample_and_probe_two_faces_select_largest(pipeline_for, name):
    pipeline, portrait = pipeline_for(name), samples.render_frame(12, 0)
    group_photo = portrait.copy()
    group_photo[:192, :180] = scale_image(samples.render_frame(5, 0), 0.4)[:, 38:218]
    assert len(pipeline.detector.detect_all(group_photo)) == 2
    for template in (pipeline.sample(group_photo).template, pipeline.probe(group_photo)):
        assert compute_cosine(template, pipeline.probe(portrait)) > 0.9


@pytest.mark.parametrize("name", PIPELINE_NAMES)
def test_resample_chip_of_other_pipeline_matches_direct_sample(pipeline_for, name):
    photo = samples.render_frame(22, 0)
    resampled = pipeline_for(name).resample(pipeline_for("lbp").sample(photo).chip)
    assert compute_cosine(resampled.template, pipeline_for(name).sample(photo).template) > 0.85


def test_landmark_model_agrees_with_yunet(pipeline_for):
    errors = []
    for person, number in product(samples.PEOPLE, range(samples.PHOTOS_PER_PERSON)):
        photo = samples.render_frame(person, number)
        actual, expected = (
            pipeline_for(name).detector.detect_largest(photo) for name in ("lbp", "lbp/yunet")
        )
        errors.append(np.abs(actual.points - expected.points).mean() / expected.width)
    assert np.quantile(errors, 0.95) < 0.04
    assert max(errors) < 0.08


@given(st.complex_numbers(max_magnitude=500), st.floats(30, 900), st.floats(-1, 1))
def test_window_maps_landmarks_to_canonical_points(centre, width, tilt):
    face = build_mean_face(centre, width, tilt)
    assert face.get_window().from_image(face.points) == pytest.approx(CANONICAL_POINTS)


@given(st.floats(0.5, 2), st.floats(-0.5, 0.5), st.floats(-15, 15))
def test_yaw_is_invariant_to_stretch_and_shear(stretch, shear, nose):
    points = CANONICAL_POINTS + np.array([0, 0, nose, 0, 0])
    transformed = stretch * points.real + shear * points.imag + 1j * points.imag
    assert Face(transformed).yaw == pytest.approx(Face(points).yaw, abs=1e-9)


def test_motion_gate_ignores_noise_and_opens_for_face():
    gate, random = MotionGate(), np.random.default_rng(0)
    frames = (random.normal(100, 3, (480, 640, 3)).astype(np.uint8) for _ in range(30))
    is_open = [gate.update(frame, index / 15) for index, frame in enumerate(frames)]
    assert is_open[0] and not any(is_open[20:])
    assert gate.update(samples.render_frame(5, 0), 2.0)
