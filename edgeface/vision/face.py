"""A face as five landmarks, and the aligned crops around them."""

import cmath
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image

ALIGNED_SIDE = 112
"""Side, in pixels, of the aligned crop from which templates are extracted."""

CANONICAL_POINTS = np.array([37.9 + 51.6j, 73.1 + 51.6j, 55.5 + 71.7j, 40.9 + 92.3j, 70.1 + 92.3j])
"""Positions of the eyes, nose and mouth corners in the aligned crop, as x + iy. SFace defines them."""

MIN_NEAR_WIDTH_RATIO = 0.145
"""Minimum width of a face at the door, as a fraction of the frame's shorter side."""

_CROP_CENTRE_OFFSET = complex((ALIGNED_SIDE - 1) / 2 * (1 + 1j) - CANONICAL_POINTS.mean())
_CENTRED_POINTS = CANONICAL_POINTS - CANONICAL_POINTS.mean()
_SIMILARITY_SOLVER = np.linalg.pinv(np.column_stack([np.ones(5), _CENTRED_POINTS]))
_CANONICAL_WIDTH = 80
_MAX_BILINEAR_STEP = 1.6
"""Above this many image pixels per crop pixel, bilinear warping aliases, so the image is halved first."""
MIRRORED_POINT_ORDER = [1, 0, 2, 4, 3]
"""Landmark indices after a horizontal flip."""


@dataclass(frozen=True)
class Window:
    """A square image region: crop pixel p maps to image pixel `origin + step * p`, all as x + iy."""

    origin: complex
    step: complex
    side: int

    def to_image(self, points: Floats) -> Floats:
        return self.origin + self.step * points

    def from_image(self, points: Floats) -> Floats:
        return np.asarray((points - self.origin) / self.step)

    def crop(self, image: Image, border: int = cv2.BORDER_REPLICATE) -> Image:
        """Resample the region of `image`. With `border=cv2.BORDER_CONSTANT`, outside pixels are 128."""
        origin, step = self.origin, self.step
        factor = 1 << int(abs(step) / _MAX_BILINEAR_STEP).bit_length()
        if factor > 1:
            centre = origin + step * self.side / 2 * (1 + 1j)
            radius = (abs(step.real) + abs(step.imag)) * self.side / 2
            left, right = _compute_range(centre.real, radius, image.shape[1], factor)
            top, bottom = _compute_range(centre.imag, radius, image.shape[0], factor)
            image = reduce_image(image[top:bottom, left:right], factor)
            origin = (origin - complex(left, top) - (factor - 1) / 2 * (1 + 1j)) / factor
            step /= factor
        matrix = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (self.side,) * 2, None, flags, border, (128, 128, 128))


def _compute_range(centre: float, radius: float, limit: int, multiple: int) -> tuple[int, int]:
    start = max(0, min(int(centre - radius) - multiple, limit - multiple))
    length = max(multiple, min(int(centre + radius) + 2 * multiple, limit) - start)
    return start, start + length // multiple * multiple


@dataclass(frozen=True, eq=False)
class Face:
    points: Floats
    """(5,) complex: eyes, nose and mouth corners as x + iy, each pair from the image's left."""
    is_precise: bool = False
    """Whether the landmark model located `points`, which it does more precisely than YuNet."""
    centre: complex = field(init=False)
    scale: complex = field(init=False)
    """The least-squares scale and rotation from `CANONICAL_POINTS` to `points`."""

    def __post_init__(self) -> None:
        centre, scale = _SIMILARITY_SOLVER.dot(self.points).tolist()
        vars(self).update(centre=centre, scale=scale)

    @classmethod
    def from_crop_side(cls, side: int) -> "Face":
        """The landmarks in a crop from `get_window(side, side)`."""
        return cls(CANONICAL_POINTS + (side - ALIGNED_SIDE) / 2 * (1 + 1j))

    @property
    def width(self) -> float:
        """Cheek-to-cheek width in pixels."""
        return abs(self.scale) * _CANONICAL_WIDTH

    @property
    def roll(self) -> float:
        """Clockwise radians."""
        return cmath.phase(self.scale)

    @cached_property
    def _axes(self) -> tuple[complex, complex, complex]:
        """The vectors from eye to eye, from the eyes to the mouth, and from the eyes to the nose."""
        left_eye, right_eye, nose, left_lip, right_lip = self.points.tolist()
        eyes = (left_eye + right_eye) / 2
        return right_eye - left_eye, (left_lip + right_lip) / 2 - eyes, nose - eyes

    @property
    def aspect_ratio(self) -> float:
        """The interocular distance divided by the eye-to-mouth distance."""
        across, down, _ = self._axes
        return abs(across) / max(abs(down), 1e-9)

    @cached_property
    def yaw(self) -> float:
        """The nose's horizontal offset in interocular distances, in the basis of the eye and mouth axes.

        It is invariant to affine transforms, and so nearly constant for a planar print.
        """
        across, down, nose = self._axes
        area = (across.conjugate() * down).imag
        return (nose.conjugate() * down).imag / area if area > 0 else float("inf")

    def get_window(self, side: int = ALIGNED_SIDE, span: float = ALIGNED_SIDE) -> Window:
        """The aligned window of `side` pixels that covers `span` canonical pixels around the face."""
        step = self.scale * span / side
        window_centre = self.centre + self.scale * _CROP_CENTRE_OFFSET
        return Window(window_centre - step * (side - 1) / 2 * (1 + 1j), step, side)

    def compute_distance(self, other: "Face") -> float:
        """The mean distance between corresponding landmarks, in widths of this face."""
        return float(np.abs(self.points - other.points).sum()) / (len(self.points) * self.width)

    def has_overlap(self, other: "Face") -> bool:
        return abs(self.centre - other.centre) < 0.5 * max(self.width, other.width)


class AlignedFace(NamedTuple):
    pixels: Image
    """The crop from `Face.get_window()`."""
    face: Face
    """The landmark model's landmarks in that crop."""


def build_mean_face(centre: complex, width: float, roll: float = 0.0) -> Face:
    """The canonical landmarks at `centre`, `width` pixels wide, rotated `roll` radians clockwise."""
    return Face(centre + _CENTRED_POINTS * cmath.rect(width / _CANONICAL_WIDTH, roll))


def deduplicate_faces(faces: list[Face]) -> list[Face]:
    """Drop each face that overlaps an earlier one, and sort the rest by descending width."""
    unique_faces: list[Face] = []
    for face in faces:
        if not any(face.has_overlap(other) for other in unique_faces):
            unique_faces.append(face)
    return sorted(unique_faces, key=lambda face: -face.width)


def merge_faces(hits: list[Face]) -> list[tuple[Face, int]]:
    """For each face of `deduplicate_faces(hits)`, the mean of the hits that overlap it, and their count."""
    groups = ([hit.points for hit in hits if hit.has_overlap(face)] for face in deduplicate_faces(hits))
    return [(Face(sum(group[1:], group[0]) / len(group)), len(group)) for group in groups]


def to_grey(image: Image) -> Image:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def reduce_image(image: Image, factor: int) -> Image:
    """Reduce by a power of two. Halving is OpenCV's fastest area filter, and drops an odd row or column."""
    while factor > 1:
        height, width, factor = image.shape[0] // 2 or 1, image.shape[1] // 2 or 1, factor // 2
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height))
    return image


class Pyramid:
    """Resizes one image to many sizes, each from the nearest larger octave."""

    def __init__(self, image: Image) -> None:
        self._octaves = [image]

    def resize(self, zoom: float) -> Image:
        index = 0
        while zoom <= 0.5:
            index, zoom = index + 1, 2 * zoom
            if index == len(self._octaves):
                self._octaves.append(reduce_image(self._octaves[-1], 2))
        octave = self._octaves[index]
        size = (max(1, round(octave.shape[1] * zoom)), max(1, round(octave.shape[0] * zoom)))
        return octave if octave.shape[1::-1] == size else cv2.resize(octave, size)


def resize_image(image: Image, zoom: float) -> Image:
    return Pyramid(image).resize(zoom)


class Detector(Protocol):
    def detect_largest(self, image: Image, *, thorough: bool = True) -> Face | None:
        """The largest face. Without `thorough`, skip the passes for tilted and distant faces."""

    def detect_all(self, image: Image, min_width: float = 0) -> list[Face]:
        """All the faces, largest first. Those narrower than `min_width` may be missed."""

    def track(self, image: Image, face: Face) -> Face | None:
        """Refit the landmarks of `face` in `image`. Returns None if no face is there."""
