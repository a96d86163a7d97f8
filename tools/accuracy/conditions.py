"""Enrollment from thumbnails, and recognition in the dark."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from edgeface.biometrics.gallery import build_reference
from edgeface.biometrics.thresholds import compute_threshold
from edgeface.vision.arrays import Image, Template
from edgeface.vision.image_files import load_photo
from edgeface.vision.pipeline import FaceError, Pipeline
from edgeface.vision.quality import QualityIssue, assess_quality
from edgeface.vision.vectors import normalize_vectors
from tools.accuracy.photos import ENROLLED
from tools.people import People

THUMBNAIL_SIDE = 96
_THUMBNAIL_SPAN = 220
"""In aligned pixels. The face is then 35 pixels wide."""
DARK_EXPOSURE, DARK_NOISE_SIGMA = 0.15, 3


def generate_thumbnail_templates(pipeline: Pipeline, people: People) -> Iterator[Template]:
    """Enroll a head-and-shoulders crop of each subject's first photo, at `THUMBNAIL_SIDE`. Skips refusals."""
    for paths in people.values():
        photo = load_photo(paths[0])
        if face := pipeline.detector.detect_largest(photo):
            with suppress(FaceError):
                yield pipeline.sample(face.get_window(THUMBNAIL_SIDE, _THUMBNAIL_SPAN).crop(photo)).template


def darken_image(image: Image, random: np.random.Generator) -> Image:
    noisy = image * DARK_EXPOSURE + random.normal(0, DARK_NOISE_SIGMA, image.shape)
    return np.asarray(noisy.round().clip(0, 255), np.uint8)


def classify_dark_frames(pipeline: Pipeline, people: People) -> Iterator[str]:
    """Enroll everyone, and yield the result of one darkened further photo of each."""
    probes = ([pipeline.probe(load_photo(path)) for path in paths[:ENROLLED]] for paths in people.values())
    references = np.array([build_reference([probe for probe in row if probe is not None]) for row in probes])
    threshold, random = compute_threshold(pipeline.pipeline_config, references), np.random.default_rng(0)
    for subject, paths in enumerate(people.values()):
        frame = darken_image(load_photo(paths[ENROLLED]), random)
        face = pipeline.detector.detect_largest(frame, thorough=False)
        if face is None:
            yield "no face"
            continue
        aligned = face.get_window().crop(frame)
        if issue := assess_quality(aligned, face).issue:
            yield "too dark" if issue is QualityIssue.DARK else "refused"
            continue
        scores = normalize_vectors(references) @ normalize_vectors(pipeline.extract_template(aligned))
        yield (
            "refused"
            if scores.max() < threshold
            else "matched"
            if scores.argmax() == subject
            else "mismatched"
        )
