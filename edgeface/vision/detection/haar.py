"""Face detection with OpenCV's Haar cascade and the landmark model."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from cv2.data import haarcascades

from edgeface.vision.arrays import Image
from edgeface.vision.detection.landmarks import LandmarkModel
from edgeface.vision.face import (
    MIN_NEAR_WIDTH_RATIO,
    Face,
    Pyramid,
    build_mean_face,
    deduplicate_faces,
    merge_faces,
    to_grey,
)

_WINDOW_SIDE = 20
"""The cascade's window, in pixels."""
_FACE_WIDTH_IN_BOX = 0.80
_FACE_WIDTH_IN_HIT, _FACE_CENTRE_IN_HIT = 0.67, 0.5 + 0.56j
"""Large sizes are scanned first, so the first box that hits a face is usually too large."""
_MIN_FAR_WIDTH_RATIO = 0.045
_MIN_BOX_SIDE = 40
_MAX_CANDIDATE_COUNT = 24


@dataclass(frozen=True)
class _Search:
    min_width_ratio: float = MIN_NEAR_WIDTH_RATIO
    """Of the image's shorter side."""
    max_width_ratio: float = _FACE_WIDTH_IN_BOX * 1.2
    roll: float = 0.0
    scale_step: float = 1.15
    scales_per_scan: int = 1
    min_votes: int = 1

    def list_box_sides(self, image_side: int) -> list[float]:
        """Return the smallest box of each scan, in descending order."""
        min_side = max(_MIN_BOX_SIDE, self.min_width_ratio * image_side / _FACE_WIDTH_IN_BOX)
        max_side, step = (
            self.max_width_ratio * image_side / _FACE_WIDTH_IN_BOX,
            self.scale_step**self.scales_per_scan,
        )
        return [
            min_side * step**index
            for index in reversed(range(math.ceil(math.log(max_side / min_side, step))))
        ]


_FRAME_SEARCHES = (_Search(),)
_ROLLS = (0.4, -0.4)
_PHOTO_SEARCHES = (
    # A scan's cost falls with the square of its face size. Coarse steps find nearly every face.
    _Search(0.245, scale_step=1.3),
    _Search(0.28, scale_step=1.3),
    *(_Search(0.245, roll=roll, scale_step=1.3) for roll in _ROLLS),
    _Search(max_width_ratio=0.24, scale_step=1.3),
    *(_Search(roll=roll) for roll in (0, *_ROLLS)),
    _Search(_MIN_FAR_WIDTH_RATIO, MIN_NEAR_WIDTH_RATIO),
)


def _load_cascade() -> cv2.CascadeClassifier:
    # Read here because OpenCV cannot open a path with non-ASCII letters on Windows.
    text = Path(haarcascades, "haarcascade_frontalface_alt2.xml").read_text(encoding="utf-8")
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    cascade = cv2.CascadeClassifier()
    cascade.read(storage.getFirstTopLevelNode())
    return cascade


class HaarDetector:
    """Scans for large faces first, which is cheap, and verifies each candidate with the landmark model."""

    def __init__(self, landmarks: LandmarkModel) -> None:
        self._landmarks = landmarks
        self._cascade = _load_cascade()
        # The cascade skips any window of low contrast, and so would miss a face in the dark. Without the
        # limit, a plain wall would take most of the gray levels.
        self._equalizer = cv2.createCLAHE(clipLimit=4, tileGridSize=(1, 1))

    def detect_largest(self, image: Image, *, thorough: bool = True) -> Face | None:
        pyramid, searches = Pyramid(to_grey(image)), _PHOTO_SEARCHES if thorough else _FRAME_SEARCHES
        return next((face for search in searches for face in self._iter_faces(pyramid, search)), None)

    def detect_all(self, image: Image, min_width: float = 0) -> list[Face]:
        search = _Search(
            max(_MIN_FAR_WIDTH_RATIO, min_width / min(image.shape[:2])), scales_per_scan=3, min_votes=2
        )
        return deduplicate_faces(list(self._iter_faces(Pyramid(to_grey(image)), search)))

    def track(self, image: Image, face: Face) -> Face | None:
        result = self._landmarks.fit(to_grey(image), face)
        return result if result and result.has_overlap(face) else None

    def _iter_faces(self, pyramid: Pyramid, search: _Search) -> Iterator[Face]:
        """Yield the faces, largest first."""
        grey, faces = pyramid.resize(1), list[Face]()
        for box_side in search.list_box_sides(min(grey.shape)):
            zoom = _WINDOW_SIDE / box_side
            # A portrait may be cropped so tightly that its box exceeds the image.
            margin = _WINDOW_SIDE // 4 if box_side > 0.6 * min(grey.shape) else 0
            reduced = self._equalizer.apply(pyramid.resize(zoom))
            for candidate in self._detect_candidates(reduced, margin, search):
                estimate = Face(candidate.points / zoom)
                if not any(map(estimate.has_overlap, faces)) and (
                    face := self._landmarks.fit(grey, estimate)
                ):
                    faces.append(face)
                    yield face

    def _detect_candidates(self, reduced: Image, margin: int, search: _Search) -> list[Face]:
        """Return approximate faces of one scan, those with the most votes first."""
        padded = cv2.copyMakeBorder(reduced, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
        size, roll = padded.shape[::-1], search.roll
        centre = complex(*size) / 2
        if roll:
            rotation = cv2.getRotationMatrix2D((centre.real, centre.imag), float(np.degrees(roll)), 1)
            padded = cv2.warpAffine(padded, rotation, size, borderMode=cv2.BORDER_REPLICATE)
        max_side = int(_WINDOW_SIDE * search.scale_step ** (search.scales_per_scan - 0.5))
        boxes = self._cascade.detectMultiScale(padded, search.scale_step, 0, maxSize=(max_side, max_side))
        if not len(boxes):
            return []
        hits = [
            build_mean_face(
                centre
                + (complex(x, y) + side * _FACE_CENTRE_IN_HIT - centre) * cmath.rect(1, roll)
                - margin * (1 + 1j),
                side * _FACE_WIDTH_IN_HIT,
                roll,
            )
            for x, y, side, _ in np.asarray(boxes).tolist()
        ]
        candidates = sorted(merge_faces(hits), key=lambda candidate: -candidate[1])[:_MAX_CANDIDATE_COUNT]
        return [face for face, vote_count in candidates if vote_count >= search.min_votes]
