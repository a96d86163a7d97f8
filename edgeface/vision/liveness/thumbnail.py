"""Coarse images of the scene, and their comparison under different light."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import resize_image

type Mask = NDArray[np.bool_]

SHORT_SIDE = 48
"""Cells along the frame's shorter side. A face that is too far away to be tracked spans under seven."""
MAX_DISPLACEMENT = 0.13
"""In cells: how far the edges that a fixed camera sees appear to move, through vibration and exposure."""

_MIN_EDGE_GRADIENT = 0.06
"""All gradients are in natural log units of brightness per cell."""
_MIN_EDGE_CORRELATION = 0.8
_EDGE_WINDOW = (5, 5)
_MIN_EDGE_CELL_COUNT, _MIN_DISPLACED_CELL_COUNT = 40, 8
_MIN_FIXED_EDGE_SHARE = 0.2
_MAX_EDGE_ANGLE = np.radians(25)
_MAX_GRADIENT_ERROR, _MAX_RELATIVE_GRADIENT_ERROR = 0.032, 0.6
_MIN_LINE_CURVATURE = 0.3
_NOISE_LEVEL = 0.4
_MAX_CHROMA_SPREAD = 0.012
_MAX_DARK_LEVEL = 16


@dataclass(frozen=True, eq=False)
class Thumbnail:
    pixels: Image
    """BGR, SHORT_SIDE cells on the shorter side."""

    @classmethod
    def from_image(cls, image: Image) -> Self:
        pixels = resize_image(image, SHORT_SIDE / min(image.shape[:2]))
        return cls(pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR))

    def resize_like(self, other: "Thumbnail") -> "Thumbnail":
        """Return this image in the shape of `other`, which differs after a change of aspect ratio."""
        if self.pixels.shape == other.pixels.shape:
            return self
        return Thumbnail(cv2.resize(self.pixels, other.pixels.shape[1::-1]))

    @cached_property
    def mean_level(self) -> float:
        return float(self.pixels.mean())

    @cached_property
    def planes(self) -> Floats:
        """Log brightness and two log color ratios, (height, width, 3). Light is additive in this space."""
        # The offset suppresses noise in shadows. It scales with the exposure, so gradients do not.
        logs = cv2.log(self.pixels.astype(np.float32) + (0.15 * self.mean_level + 2))
        return cv2.transform(logs, np.array([[0.25, 0.5, 0.25], [1, -1, 0], [0, -1, 1]]))

    @cached_property
    def gradients(self) -> tuple[Floats, Floats]:
        """The x and y derivatives of `planes`."""
        return (
            cv2.Sobel(self.planes, -1, 1, 0, scale=1 / 8, borderType=cv2.BORDER_REPLICATE),
            cv2.Sobel(self.planes, -1, 0, 1, scale=1 / 8, borderType=cv2.BORDER_REPLICATE),
        )

    @cached_property
    def gradient_magnitudes(self) -> Floats:
        return cv2.magnitude(*self.gradients)

    @cached_property
    def edge_mask(self) -> Mask:
        return np.asarray(self.gradient_magnitudes[..., 0] > _MIN_EDGE_GRADIENT)

    @cached_property
    def is_monochrome(self) -> bool:
        """Whether the whole image has one tint, as an infrared camera's does."""
        return bool(cv2.meanStdDev(self.planes)[1][1:].max() < _MAX_CHROMA_SPREAD)

    @property
    def is_featureless(self) -> bool:
        return bool(np.count_nonzero(self.edge_mask) < _MIN_EDGE_CELL_COUNT)

    @property
    def is_dark(self) -> bool:
        return self.mean_level < _MAX_DARK_LEVEL


@dataclass(frozen=True, eq=False)
class Comparison:
    """Where `frame` shows `background`. Both have the same shape.

    Gradients are compared, not levels, so exposure and smooth changes of light have no effect.
    """

    background: Thumbnail
    frame: Thumbnail

    @cached_property
    def _plane_count(self) -> int:
        """1 if either image has no usable color, otherwise 3."""
        return 1 if any(each.is_monochrome or each.is_dark for each in (self.background, self.frame)) else 3

    @property
    def noise(self) -> float:
        """The allowance for sensor noise, in log units. It grows in the dark."""
        return _NOISE_LEVEL / (min(self.background.mean_level, self.frame.mean_level) + 4)

    @cached_property
    def difference(self) -> Floats:
        return np.asarray((self.frame.planes - self.background.planes)[..., : self._plane_count])

    @cached_property
    def unchanged_mask(self) -> Mask:
        """Cells in which no edge appeared or disappeared."""
        (x0, y0), (x1, y1) = self.background.gradients, self.frame.gradients
        errors = cv2.magnitude(x1 - x0, y1 - y0)
        limits = (
            _MAX_GRADIENT_ERROR
            + self.noise
            + _MAX_RELATIVE_GRADIENT_ERROR * self.background.gradient_magnitudes
        )
        return np.asarray(
            np.logical_and.reduce(np.moveaxis(errors < limits, 2, 0)[: self._plane_count].copy())
        )

    @cached_property
    def confirmed_mask(self) -> Mask:
        """Edge cells of the background around which the frame has the same edges."""
        (x0, y0), (x1, y1) = (
            (x[..., 0], y[..., 0]) for x, y in (self.background.gradients, self.frame.gradients)
        )
        product, energy0, energy1 = (
            cv2.blur(plane, _EDGE_WINDOW) for plane in (x0 * x1 + y0 * y1, x0**2 + y0**2, x1**2 + y1**2)
        )
        is_correlated = product > _MIN_EDGE_CORRELATION * np.sqrt(np.abs(energy0 * energy1))
        return np.asarray(self.background.edge_mask & is_correlated & self.unchanged_mask)

    def compute_confirmed_share(self, region: Mask | bool = True) -> float | None:
        """The confirmed share of the background's edges in `region`, or None if there are too few."""
        edge_count = np.count_nonzero(self.background.edge_mask & region)
        if edge_count < _MIN_EDGE_CELL_COUNT:
            return None
        return float(np.count_nonzero(self.confirmed_mask & region) / edge_count)

    @property
    def has_fixed_edges(self) -> bool:
        """Whether a substantial part of the background's edges is exactly in position."""
        return (
            self.compute_confirmed_share() or 0
        ) >= _MIN_FIXED_EDGE_SHARE and self.measure_displacement() <= MAX_DISPLACEMENT

    def measure_displacement(self, region: Mask | bool = True) -> float:
        """Return how far the confirmed edges in `region` have moved, as a median in cells, or 0 if too few.

        A cell is the mean of its pixels, so a shift of a twentieth of a cell still shows.
        """
        selected = self.confirmed_mask & region
        if np.count_nonzero(selected) < _MIN_DISPLACED_CELL_COUNT:
            return 0.0
        expected, actual = (
            cv2.GaussianBlur(each.gradient_magnitudes[..., 0], (3, 3), 0)
            for each in (self.background, self.frame)
        )
        actual *= cv2.blur(expected, _EDGE_WINDOW) / (cv2.blur(actual, _EDGE_WINDOW) + 1e-6)
        # One Lucas-Kanade step on the edges' strength, along its gradient.
        x, y = (cv2.Sobel(expected + actual, -1, dx, 1 - dx, ksize=1, scale=0.25) for dx in (1, 0))
        change = actual - expected
        x_sum, y_sum, energy = (
            cv2.blur(plane, _EDGE_WINDOW)[selected] for plane in (change * x, change * y, x**2 + y**2)
        )
        return float(np.median(np.hypot(x_sum, y_sum) / (energy + 1e-9)))

    def find_new_edges(self, positions: Floats, normals: Floats) -> Mask:
        """Return which edge points lie inside the frame and are not edges of the background.

        `positions` (in cells) and `normals` (toward the brighter side) are 1-D arrays of x + iy.
        """
        height, width = self.unchanged_mask.shape
        x, y = positions.real, positions.imag
        is_inside = (x > 0.3) & (x < width - 0.3) & (y > 0.3) & (y < height - 0.3)
        cells = y.astype(int).clip(0, height - 1), x.astype(int).clip(0, width - 1)
        x_gradient, y_gradient = (gradient[..., 0][cells] for gradient in self.background.gradients)
        is_parallel = abs(np.angle(normals * (x_gradient - 1j * y_gradient))) < _MAX_EDGE_ANGLE
        # The gradient is zero on the middle of a thin line, so `unchanged_mask` misses it.
        has_new_line = abs(cv2.Laplacian(self.difference[..., 0], -1)[cells]) > _MIN_LINE_CURVATURE
        is_known = (self.unchanged_mask[cells] & ~has_new_line) | (
            self.background.edge_mask[cells] & is_parallel
        )
        return np.asarray(is_inside & ~is_known)
