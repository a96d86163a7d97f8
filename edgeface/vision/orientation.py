"""Detecting inverted and sideways faces.

Both detectors fit upright landmarks to some rotated faces. The templates of such crops are similar to each
other whoever they show, so they must never be enrolled or searched.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import Detector, Face, to_grey
from edgeface.vision.weights import Weights, load_weights

ROTATE_CODES = {180: cv2.ROTATE_180, 90: cv2.ROTATE_90_CLOCKWISE, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
"""By clockwise degrees, in search order."""

_CONCLUSIVE_SCORE = 4.0
"""About 99% of upright faces score higher. Below it, the other rotations are tried too."""
_HOG_SIDE = 56
_HOG = cv2.HOGDescriptor((_HOG_SIDE, _HOG_SIDE), (16, 16), (8, 8), (8, 8), 12, _signedGradient=True)


@dataclass(frozen=True, eq=False)
class UprightFace:
    rotation: int
    """Clockwise degrees applied to the input image: 0, 90, 180 or 270."""
    image: Image
    """The rotated image, to which `face` refers."""
    face: Face
    aligned: Image


def extract_orientation_features(aligned: Image) -> Floats:
    return np.asarray(_HOG.compute(cv2.resize(to_grey(aligned), (_HOG_SIDE, _HOG_SIDE)))).ravel()


@cache
def _load_classifier() -> Weights:
    return load_weights("orientation")


def _compute_upright_score(aligned: Image) -> float:
    classifier = _load_classifier()
    return float(classifier["coefficients"] @ extract_orientation_features(aligned) + classifier["bias"])


def is_upright(aligned: Image) -> bool:
    """Whether the aligned crop shows an upright face, by a linear classifier on HOG features."""
    return _compute_upright_score(aligned) > 0


def find_upright_face(detector: Detector, image: Image, *, thorough: bool = True) -> UprightFace | None:
    """The largest face of `image`, in the rotation in which it is upright, or None.

    `thorough` applies to the unrotated image, and to the others only if no quick search of them succeeds
    although a face was detected that is not upright.
    """
    searches = [(0, thorough), *((rotation, False) for rotation in ROTATE_CODES)]
    best, has_detection = _search_rotations(detector, image, searches)
    if best is None and has_detection and thorough:
        best, _ = _search_rotations(detector, image, [(rotation, True) for rotation in ROTATE_CODES])
    return best


def _search_rotations(
    detector: Detector, image: Image, searches: list[tuple[int, bool]]
) -> tuple[UprightFace | None, bool]:
    """Try each (rotation, thorough). Return the most upright face, and whether any face was detected."""
    best, best_score, has_detection = None, 0.0, False
    for rotation, thorough in searches:
        rotated = cv2.rotate(image, ROTATE_CODES[rotation]) if rotation else image
        face = detector.detect_largest(rotated, thorough=thorough)
        has_detection |= face is not None
        if face is None or abs(face.roll) > np.pi / 4:
            continue
        aligned = face.get_window().crop(rotated)
        if (score := _compute_upright_score(aligned)) > best_score:
            best, best_score = UprightFace(rotation, rotated, face, aligned), score
        if best_score > _CONCLUSIVE_SCORE:
            break
    return best, has_detection
