"""Training the classifier that separates upright faces from detections on rotated images."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import cv2
import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import Detector, Face, build_mean_face, to_grey
from edgeface.vision.orientation import ROTATE_CODES, extract_orientation_features
from tools.train.augmentation import augment_face

_VIEWS_PER_DETECTION = 6
_L2_PENALTY = 3.0
_FALSE_REJECTION_RATE = 0.004
"""Of the augmented training views, which are harder than real faces."""


def generate_negative_crops(
    images: Sequence[Image], detectors: Sequence[Detector], random: Generator
) -> Iterator[Image]:
    """Grey aligned crops of what `detectors` find in rotated copies of `images`, and of random regions."""
    for image, rotation in zip(images, cycle((180, 90, 180, 270))):
        rotated = cv2.rotate(image, ROTATE_CODES[rotation])
        grey = to_grey(rotated)
        for detector in detectors:
            face = detector.detect_largest(rotated, thorough=False)
            # A detector can converge on the true roll of a sideways face.
            if face and abs(face.roll) < np.pi / 4:
                yield face.get_window().crop(grey)
                yield from (augment_face(grey, face, random) for _ in range(_VIEWS_PER_DETECTION))
        yield _generate_random_face(grey, random).get_window().crop(grey)


def _generate_random_face(grey: Image, random: Generator) -> Face:
    centre = complex(*(random.uniform(0.3, 0.7, 2) * grey.shape[::-1]))
    return build_mean_face(centre, len(grey) * random.uniform(0.15, 0.6), random.normal(0, 0.25))


def train_orientation(upright_crops: Image, negative_crops: Image) -> dict[str, Floats]:
    """Fit a linear classifier. Both arguments are grey aligned crops of shape (crops, side, side)."""
    crops = (*upright_crops, *negative_crops, *upright_crops[::4, ::-1])
    features = np.array([extract_orientation_features(crop) for crop in crops])
    labels = np.arange(len(features)) < len(upright_crops)
    coefficients = LogisticRegression(alpha=_L2_PENALTY, max_iter=200).fit(features, labels).coef_[0]
    scores = features @ coefficients
    boundary = np.quantile(scores[labels], _FALSE_REJECTION_RATE)
    print(f"orientation: accepts {np.mean(scores[~labels] > boundary):.2%} of negative crops")
    return {"coefficients": coefficients.astype(np.float16), "bias": np.array(-boundary, np.float32)}
