"""Detects the straight edges of a screen or a print beside and above a face."""

from dataclasses import dataclass
from enum import Enum
from typing import Self

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import Face, resize_image, to_grey
from edgeface.vision.liveness.thumbnail import Comparison, Mask


class Side(Enum):
    """A direction from the face's center, as x + iy in the upright face's frame."""

    LEFT = -1 + 0j
    TOP = -1j
    RIGHT = 1 + 0j


MAX_DISTANCE = 3.7
"""All lengths are in face widths."""
_CONTOUR_HALF_LENGTH = 0.95
"""A head's contour curves well within this distance of the face's center."""
_SIDE_CONTOUR_RISE = 0.25
"""The lines beside the face are centered this far above it, since long hair is straight further down."""
_PIXELS_PER_FACE_WIDTH = 40
_SLOPES = np.linspace(-0.48, 0.48, 41, dtype=np.float32)[:, None]
_MAX_SLOPE_ERROR = 0.3
_CANNY_THRESHOLDS = (20, 40)
_MAX_CONTRAST_GAIN = 4.0


@dataclass(frozen=True)
class NewEdges:
    """The edge points around a face that the background lacks. Each array is 1-D and holds x + iy."""

    offsets: Floats
    """From the face's center, in the upright face's frame."""
    normals: Floats
    positions: Floats
    """In the cells of the comparison."""
    rotation: complex
    """From the upright face's frame to the image's."""

    @classmethod
    def from_image(cls, image: Image, face: Face, comparison: Comparison) -> Self:
        radius = MAX_DISTANCE * face.width
        left, top = (max(0, round(each - radius)) for each in (face.centre.real, face.centre.imag))
        region = image[top : round(face.centre.imag + radius / 2), left : round(face.centre.real + radius)]
        crop = resize_image(to_grey(region), _PIXELS_PER_FACE_WIDTH / face.width)
        crop = cv2.GaussianBlur(crop, (3, 3), 0)
        crop = cv2.convertScaleAbs(crop, None, min(_MAX_CONTRAST_GAIN, 255 / max(float(crop.max()), 1)))
        x_gradient, y_gradient = cv2.spatialGradient(crop)
        rows, columns = np.nonzero(cv2.Canny(x_gradient, y_gradient, *_CANNY_THRESHOLDS))
        y_step, x_step = np.divide(region.shape[:2], crop.shape)
        points = left + (columns + 0.5) * x_step + 1j * (top + (rows + 0.5) * y_step)
        normals = x_gradient[rows, columns] + 1j * y_gradient[rows, columns]
        positions = points * (comparison.frame.pixels.shape[0] / image.shape[0])
        is_new = comparison.find_new_edges(positions, normals)
        rotation = face.scale / abs(face.scale)
        offsets = (points[is_new] - face.centre) / (rotation * face.width)
        return cls(offsets, normals[is_new] / rotation, positions[is_new], rotation)

    def sample_beside(self, mask: Mask, side: Side, cell_count: float) -> Mask:
        """Return `mask` at `cell_count` cells from each point toward `side`. True outside the frame."""
        positions = self.positions + cell_count * side.value * self.rotation
        rows, columns = (np.floor(each).astype(int) for each in (positions.imag, positions.real))
        height, width = mask.shape
        is_outside = (rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)
        return np.asarray(is_outside | mask[rows % height, columns % width])

    def measure_contour(self, side: Side, distances: tuple[float, float]) -> float:
        """Like `measure_line`, for the points that are level with the head."""
        along = self.offsets.real if side is Side.TOP else self.offsets.imag + _SIDE_CONTOUR_RISE
        return self.measure_line(side, distances, abs(along) <= _CONTOUR_HALF_LENGTH)

    def measure_line(self, side: Side, distances: tuple[float, float], selected: Mask) -> float:
        """Return the largest length of `selected` points on one line that faces `side`, by a Hough transform.

        The line passes the face's center within the range `distances`.
        """
        points, normals = self.offsets[selected] / side.value, self.normals[selected] / side.value
        is_candidate = (points.real > 0) & (abs(normals.imag) < abs(normals.real))
        points, normals = points[is_candidate].astype(np.complex64), normals[is_candidate]
        # The bins are half a pixel wide. Three are summed, since edge points lie on whole pixels.
        bins_per_width = 2 * _PIXELS_PER_FACE_WIDTH
        bin_count = round((distances[1] - distances[0]) * bins_per_width)
        bins = np.floor((points.real - distances[0] - _SLOPES * points.imag) * bins_per_width).astype(
            np.int32
        )
        is_vote = (abs(_SLOPES + normals.imag / normals.real) < _MAX_SLOPE_ERROR) & (bins >= 0)
        is_vote &= bins < bin_count
        bins += np.arange(len(_SLOPES), dtype=np.int32)[:, None] * bin_count
        votes = np.bincount(bins[is_vote], minlength=len(_SLOPES) * bin_count).reshape(len(_SLOPES), -1)
        return float((votes[:, :-2] + votes[:, 1:-1] + votes[:, 2:]).max()) / _PIXELS_PER_FACE_WIDTH
