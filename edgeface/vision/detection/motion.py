"""A cheap test of whether a frame is worth searching for a face."""

import math

import cv2
import numpy as np

from edgeface.vision.arrays import Image
from edgeface.vision.face import resize_image, to_grey

_THUMBNAIL_WIDTH = 32
_SAMPLE_SIZE, _DIM_SAMPLE_SIZE = (64, 48), (256, 192)
"""A dim scene's changes are small, so more pixels are averaged to keep sensor noise below them."""
_CHANGE_LEVEL, _DIM_CHANGE_LEVEL = 10, 4
_MIN_CHANGED_PIXEL_COUNT = 4
_HOLD_SECONDS = 1.0
_MAX_DIM_LEVEL, _MAX_DARK_LEVEL = 45, 24


class MotionGate:
    def __init__(self) -> None:
        self._reference: Image | None = None
        self._mean_level = 255.0
        self._open_until = -math.inf
        self.moved_at = -math.inf
        """When the scene last changed."""

    @property
    def is_dim(self) -> bool:
        return self._mean_level < _MAX_DIM_LEVEL

    @property
    def is_dark(self) -> bool:
        return self._mean_level < _MAX_DARK_LEVEL

    def has_motion(self, now: float) -> bool:
        """Whether the scene changed recently. Unlike `update`, it is False for the first frame."""
        return now <= self.moved_at + _HOLD_SECONDS

    def record_motion(self, now: float) -> None:
        self.moved_at, self._open_until = now, now + _HOLD_SECONDS

    def update(self, image: Image, now: float) -> bool:
        """Return whether to search `image`. Slow changes accumulate until they count as motion."""
        thumbnail = self._create_thumbnail(image)
        if self._reference is None:
            self._open_until = now + _HOLD_SECONDS
        else:
            changed = cv2.absdiff(thumbnail, self._reference) > (
                _DIM_CHANGE_LEVEL if self.is_dim else _CHANGE_LEVEL
            )
            if np.count_nonzero(changed) < _MIN_CHANGED_PIXEL_COUNT:
                return now <= self._open_until
            self.record_motion(now)
        was_dim, self._mean_level = self.is_dim, float(thumbnail.mean())
        self._reference = thumbnail if self.is_dim == was_dim else self._create_thumbnail(image)
        return True

    def _create_thumbnail(self, image: Image) -> Image:
        size = _DIM_SAMPLE_SIZE if self.is_dim else _SAMPLE_SIZE
        samples = to_grey(cv2.resize(image, size, interpolation=cv2.INTER_NEAREST))
        return resize_image(samples, _THUMBNAIL_WIDTH / size[0])
