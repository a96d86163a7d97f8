"""Pose normalization of an aligned face, by an affine camera fitted to a generic head."""

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import ALIGNED_SIDE, CANONICAL_POINTS, Face

_ZOOM = 1.08
"""Crops the border, which shows mostly hair, head coverings and background."""
_ZOOM_CENTRE = 55.5 + 80j


def compute_head_depth(points: Floats) -> Floats:
    """Height of a generic head over the plane of the eyes, at aligned coordinates x + iy, in pixels."""
    x, y = points.real - 55.5, points.imag
    head = 48 * np.exp(-((x / 52) ** 4) - (x / 70) ** 2 - ((y - 62) / 75) ** 4)
    nose = 15 * np.exp(-((x / 8) ** 2) - ((y - 70) / np.where(y < 70, 17, 7)) ** 2)
    mouth = 4 * np.exp(-((x / 16) ** 2) - ((y - 91) / 12) ** 2)
    return np.asarray(head + nose + mouth - 44)


def _to_homogeneous(points: Floats) -> Floats:
    """(n, 4): x, y, depth and 1, for `points` on the generic head."""
    return np.stack([points.real, points.imag, compute_head_depth(points), np.ones(len(points))], axis=1)


class Frontalizer:
    def __init__(self) -> None:
        axis = np.arange(ALIGNED_SIDE)
        pixels = _ZOOM_CENTRE + ((axis + 1j * axis[:, None]).ravel() - _ZOOM_CENTRE) / _ZOOM
        self._surface = np.ascontiguousarray(_to_homogeneous(pixels).T, np.float32)
        self._camera_solver = np.linalg.pinv(_to_homogeneous(CANONICAL_POINTS))

    def frontalize_face(self, aligned_grey: Image, face: Face) -> Image:
        """The frontal view of a grey aligned crop, at the same size. `face` has the crop's landmarks."""
        camera = self._camera_solver @ face.points
        maps = np.array([camera.real, camera.imag], np.float32) @ self._surface
        map_x, map_y = maps.reshape(2, ALIGNED_SIDE, ALIGNED_SIDE)
        return cv2.remap(aligned_grey, map_x, map_y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
