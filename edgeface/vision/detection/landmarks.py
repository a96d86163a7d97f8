"""Five facial landmarks by cascaded linear regression on HOG patches (Xiong and De la Torre, 2013)."""

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import CANONICAL_POINTS, Face, Window, build_mean_face
from edgeface.vision.weights import Weights

STAGES = ((64, 176), (72, 150), (88, 140), (112, 140))
"""The `side` and `span` of the window of each stage, coarse to fine."""

_PATCH_SIDE = 32
_PATCH_CENTRE = _PATCH_SIDE / 2 * (1 + 1j)
_HOG = cv2.HOGDescriptor((_PATCH_SIDE, _PATCH_SIDE), (16, 16), (8, 8), (8, 8), 9)
_MIN_FACE_WIDTH = 12
_MAX_CONVERGED_DISTANCE = 0.02
_CANONICAL_FACE = Face(CANONICAL_POINTS)
_ALIGNED_GAIN = 0.7
"""From the canonical landmarks, two stages cover about this fraction of the distance to the true ones."""


def extract_hog_features(grey: Image, face: Face, stage: int) -> tuple[Floats, Window, Floats]:
    """The HOG features around the landmarks, their window, and the patch centres in that window."""
    window = face.get_window(*STAGES[stage])
    origin, step, limit = window.origin, window.step, window.side - _PATCH_SIDE
    crop, patches, centres = window.crop(grey), [], []
    for point in face.points.tolist():  # On five points, NumPy's overhead exceeds the work.
        corner = (point - origin) / step - _PATCH_CENTRE
        x, y = min(max(round(corner.real), 0), limit), min(max(round(corner.imag), 0), limit)
        patches.append(crop[y : y + _PATCH_SIDE, x : x + _PATCH_SIDE])
        centres.append(complex(x, y) + _PATCH_CENTRE)
    # One call on a strip of patches is faster than one call per patch.
    features = np.asarray(_HOG.compute(np.concatenate(patches), (_PATCH_SIDE, _PATCH_SIDE))).ravel()
    return features, window, np.array(centres)


def apply_offsets(window: Window, centres: Floats, offsets: Floats) -> Face:
    return Face(window.to_image(centres + offsets.view(np.complex64)), is_precise=True)


def predict_aligned_landmarks(face: Face) -> Face:
    """Predict `refine_aligned` for the crop of a precise `face`, without running the model again."""
    deviations = face.get_window().from_image(face.points) - CANONICAL_POINTS
    return Face(CANONICAL_POINTS + _ALIGNED_GAIN * deviations, is_precise=True)


class LandmarkModel:
    def __init__(self, weights: Weights) -> None:
        self._steps, self._biases = weights["steps"], weights["biases"]
        self._classifier, self._classifier_bias = weights["judge"], weights["judge_bias"]

    def fit(self, grey: Image, initial: Face) -> Face | None:
        """The landmarks of the face near `initial`, or None if the face classifier rejects the region."""
        # Training starts from the mean shape.
        mean_face = build_mean_face(initial.centre, initial.width, initial.roll)
        return self.refine(grey, mean_face, len(STAGES))

    def refine(self, grey: Image, face: Face, stage_count: int = 2) -> Face | None:
        """Like `fit` for landmarks that are already close: runs only the last `stage_count` stages."""
        last_stage = len(STAGES) - 1
        for stage in (*range(len(STAGES) - stage_count, len(STAGES)), last_stage):
            if not _MIN_FACE_WIDTH < face.width < 2 * max(grey.shape):
                return None
            previous = face
            face, features = self._run_stage(grey, face, stage)
            if stage == last_stage:  # It is repeated once if it has not converged.
                if self._classifier.dot(features) + self._classifier_bias <= 0:
                    return None
                if face.compute_distance(previous) < _MAX_CONVERGED_DISTANCE:
                    break
        return face

    def refine_aligned(self, aligned_grey: Image) -> Face:
        """The landmarks in an aligned crop, or the canonical ones if the face classifier rejects it."""
        return self.refine(aligned_grey, _CANONICAL_FACE) or _CANONICAL_FACE

    def _run_stage(self, grey: Image, face: Face, stage: int) -> tuple[Face, Floats]:
        """The updated landmarks, and the HOG features that gave them."""
        features, window, centres = extract_hog_features(grey, face, stage)
        return apply_offsets(
            window, centres, self._steps[stage].dot(features) + self._biases[stage]
        ), features
