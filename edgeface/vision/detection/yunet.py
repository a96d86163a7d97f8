"""Face detection with the YuNet network."""

import cmath
from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.detection.landmarks import LandmarkModel
from edgeface.vision.face import Face, Window, deduplicate_faces, merge_faces, resize_image, to_grey
from edgeface.vision.network import Net

_STRIDES = (8, 16, 32)
_SEARCH_SIDES = (128, 256, 512)
"""The lengths to which the image's shorter side is resized, in turn."""
_PORTRAIT_SIDE = 96
_MAX_ASPECT_RATIO = 3
_MIN_RELIABLE_WIDTH = 18
"""A face this many pixels wide is not missed."""
_MIN_CANDIDATE_SCORE = 0.5
_MIN_FACE_SCORE = 0.75
_CLOSE_UP_SIDE, _CLOSE_UP_SPAN = 128, 176
_CONFIRMATION_STAGE_COUNT = 3
_MAX_DISAGREEMENT, _MAX_CONFIRMED_ROLL = 0.12, 0.3
_MAX_CLOSE_UP_COUNT = 5
_MAX_RESIDUAL_ROLL = 0.08
_ROLL_CORRECTION_GAIN = 0.9
"""YuNet reports about half of a face's roll in its input, so the result is rotated further by this factor."""


def _compute_zoom(image: Image, side: int) -> float:
    shorter, longer = sorted(image.shape[:2])
    return float(side / max(shorter, longer / _MAX_ASPECT_RATIO))


@lru_cache(maxsize=16)
def _build_cell_grid(height: int, width: int) -> tuple[Floats, Floats]:
    """Return each output cell's position, as column + i row, and its stride. Both are (cells, 1)."""
    grids = [np.arange(width // stride) + 1j * np.arange(height // stride)[:, None] for stride in _STRIDES]
    strides = np.repeat(_STRIDES, [grid.size for grid in grids])
    return np.concatenate(grids, axis=None)[:, None], strides[:, None]


class YuNetDetector:
    """Searches a reduced image, then locates each face's landmarks in an upright close-up."""

    def __init__(self, net: Net, landmarks: LandmarkModel) -> None:
        self._net, self._landmarks = net, landmarks

    def detect_largest(self, image: Image, *, thorough: bool = True) -> Face | None:
        sides = (_PORTRAIT_SIDE, *_SEARCH_SIDES) if thorough else _SEARCH_SIDES[:1]
        return next(
            (face for side in sides for face in self._iter_faces(image, side, is_photo=thorough)), None
        )

    def detect_all(self, image: Image, min_width: float = 0) -> list[Face]:
        faces: list[Face] = []
        for side in _SEARCH_SIDES:
            faces += self._iter_faces(image, side, is_photo=False)
            zoom = _compute_zoom(image, side)
            if zoom >= 1 or min_width * zoom >= _MIN_RELIABLE_WIDTH:
                break
        return deduplicate_faces(faces)

    def track(self, image: Image, face: Face) -> Face | None:
        for _ in range(_MAX_CLOSE_UP_COUNT):
            result = self.detect_in_window(image, face.get_window(_CLOSE_UP_SIDE, _CLOSE_UP_SPAN), face)
            if result is None:
                return None
            roll = cmath.phase(result.scale / face.scale)
            rotation = cmath.rect(1, roll * _ROLL_CORRECTION_GAIN)
            face = Face(result.centre + (result.points - result.centre) * rotation)
            if abs(roll) < _MAX_RESIDUAL_ROLL:
                break
        return face

    def detect_in_window(self, image: Image, window: Window, estimate: Face) -> Face | None:
        """Return the face in `window` that overlaps `estimate`."""
        # A replicated border would bias the landmarks toward it.
        close_up = window.crop(image, cv2.BORDER_CONSTANT)
        faces = (Face(window.to_image(face.points)) for face in self._run_net(close_up, _MIN_FACE_SCORE))
        return next((face for face in faces if face.has_overlap(estimate)), None)

    def _iter_faces(self, image: Image, side: int, *, is_photo: bool) -> Iterator[Face]:
        """A face in a video gets the landmarks of `track`, so that they do not jump at the next frame."""
        zoom = _compute_zoom(image, side)
        reduced = resize_image(image, zoom)
        bottom, right = (-length % _STRIDES[-1] for length in reduced.shape[:2])
        padded = cv2.copyMakeBorder(reduced, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
        for candidate in self._run_net(padded, _MIN_CANDIDATE_SCORE):
            estimate = Face(candidate.points / zoom)
            if face := (is_photo and self._confirm_landmarks(image, estimate)) or self.track(image, estimate):
                yield face

    def _confirm_landmarks(self, image: Image, estimate: Face) -> Face | None:
        """Return the landmark model's face if it agrees with `estimate`, which saves a close-up."""
        face = self._landmarks.refine(to_grey(image), estimate, _CONFIRMATION_STAGE_COUNT)
        if face is None or abs(face.roll) > _MAX_CONFIRMED_ROLL:
            return None
        return face if face.compute_distance(estimate) < _MAX_DISAGREEMENT else None

    def _run_net(self, image: Image, min_score: float) -> list[Face]:
        """Return the faces in `image`, largest first."""
        [cells] = self._net.run(image)
        inverse_scores = 1 + np.exp(-cells[:, :2])  # The score is the geometric mean of two sigmoids.
        inverse_squares = inverse_scores[:, 0] * inverse_scores[:, 1]
        rows = np.flatnonzero(inverse_squares <= min_score**-2)
        rows = rows[inverse_squares[rows].argsort()]
        positions, strides = _build_cell_grid(*image.shape[:2])
        points = (cells[rows, 2:].view(np.complex64) + positions[rows]) * strides[rows]
        candidates = [face for face in map(Face, points) if face.width > 1]
        # Each face activates several cells, whose mean has less jitter than the best of them.
        return [face for face, _ in merge_faces(candidates)]
