"""Measures the part of the motion between two views of a face that no bent sheet of paper can produce."""

from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import ALIGNED_SIDE, CANONICAL_POINTS, Face, to_grey

_PATCH_SIDE = ALIGNED_SIDE // 2
_EYE_AND_MOUTH_INDICES = [0, 1, 3, 4]
_ANCHORS = CANONICAL_POINTS[_EYE_AND_MOUTH_INDICES] / 2
_AFFINE_SOLVER = np.linalg.pinv(np.column_stack([_ANCHORS.real, _ANCHORS.imag, np.ones(len(_ANCHORS))]))

# The fitted region: an ellipse of the patch. _X and _Y are in canonical pixels, _U and _V in its radii.
_ROWS, _COLUMNS = np.mgrid[:_PATCH_SIDE, :_PATCH_SIDE]
_CENTER, _RADII = complex(CANONICAL_POINTS[2].real, 68), (27, 36)
_FACE_MASK = np.hypot((2 * _COLUMNS - _CENTER.real) / _RADII[0], (2 * _ROWS - _CENTER.imag) / _RADII[1]) < 1
_PIXELS = np.array([_COLUMNS[_FACE_MASK], _ROWS[_FACE_MASK]], np.float32)
_X, _Y = 2 * _PIXELS + 0.5
_U, _V = (_X - _CENTER.real) / _RADII[0], (_Y - _CENTER.imag) / _RADII[1]

_SHEET_BASIS = np.array([_U**0, _U, _V, _U**2, _U * _V, _V**2], np.float32)
"""Any quadratic warp, which covers a sheet that is moved, swung or curled."""
_NOSE_WIDTH, _NOSE_LENGTH_ABOVE_TIP, _NOSE_LENGTH_BELOW_TIP = 16, 14, 10

_SHEET_SCHEDULE = (3.0, 3.0, 1.5, 1.5)
_NOSE_SCHEDULE = (1.5, 1.5, 0.6, 0.6, 0.6)
"""The blur, in patch pixels, of each Gauss-Newton step. The sheet is fitted first, to undo landmark error."""
_BASE_BLUR = 0.6
_DAMPING = 0.002


@dataclass(frozen=True, eq=False)
class FacePatch:
    """A half-size, high-pass filtered face with the eyes and the mouth at their canonical positions."""

    pixels: Floats
    nose: complex
    """The nose's landmark in canonical pixels."""
    _planes_by_blur: dict[float, Floats] = field(default_factory=dict, repr=False)

    @classmethod
    def from_aligned(cls, aligned: Image, face: Face) -> Self:
        points = face.get_window().from_image(face.points) / 2
        affine = _AFFINE_SOLVER @ points[_EYE_AND_MOUTH_INDICES]
        matrix = cv2.invertAffineTransform(np.array([affine.real, affine.imag]))
        small = cv2.resize(to_grey(aligned), (_PATCH_SIDE, _PATCH_SIDE)).astype(np.float32)
        gray = cv2.warpAffine(small, matrix, small.shape, borderMode=cv2.BORDER_REPLICATE)
        nose = 2 * complex(*(matrix @ [points[2].real, points[2].imag, 1]))
        return cls(_blur_and_normalize(gray - cv2.blur(gray, (11, 11)), _BASE_BLUR), nose)

    def get_planes(self, blur: float) -> Floats:
        """Return the blurred pixels and their x and y derivatives, as three channels."""
        if blur not in self._planes_by_blur:
            pixels = _blur_and_normalize(self.pixels, blur)
            derivatives = (cv2.Sobel(pixels, -1, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0))
            self._planes_by_blur[blur] = cv2.merge([pixels, *derivatives])
        return self._planes_by_blur[blur]


def _blur_and_normalize(pixels: Floats, blur: float) -> Floats:
    blurred = cv2.GaussianBlur(pixels, (0, 0), blur)
    deviation = float(cv2.meanStdDev(blurred, mask=_FACE_MASK.view(np.uint8))[1][0, 0])
    return np.asarray(blurred / max(deviation, 1e-3))


def compute_dissimilarity(first: FacePatch, second: FacePatch) -> float:
    """Return one minus the correlation over the face: 0 for equal images, about 1 for unrelated ones."""
    deviation = cv2.meanStdDev(first.pixels - second.pixels, mask=_FACE_MASK.view(np.uint8))[1][0, 0]
    return float(deviation) ** 2 / 2


@dataclass(frozen=True)
class Parallax:
    shift: tuple[float, float]
    """How far the nose moved relative to the best fitting sheet, right and down, in canonical pixels."""
    significance: tuple[float, float]
    """For each axis, the dissimilarity that only this shift explains, as a multiple of `residual`."""
    residual: float
    """The dissimilarity that remains after the fit."""


def estimate_nose_parallax(start: FacePatch, end: FacePatch) -> Parallax:
    """Fit a sheet, then a sheet with a nose-shaped bump, to the pixel motion from `start` to `end`.

    The landmarks only locate the bump in the more frontal view. They do not measure its motion.
    """
    if abs(end.nose.real - _CENTER.real) < abs(start.nose.real - _CENTER.real):
        reverse = estimate_nose_parallax(end, start)
        return replace(reverse, shift=(-reverse.shift[0], -reverse.shift[1]))
    below_tip = _Y - np.float32(start.nose.imag)
    nose_length = np.where(below_tip < 0, _NOSE_LENGTH_ABOVE_TIP, _NOSE_LENGTH_BELOW_TIP)
    vertical_fold = np.exp(-(((_X - start.nose.real) / _NOSE_WIDTH) ** 2))
    horizontal_fold = np.exp(-((below_tip / nose_length) ** 2))
    # A print can be folded through the nose, so each direction's fold is part of the sheet.
    bases = np.array(
        [[*_SHEET_BASIS, fold, vertical_fold * horizontal_fold] for fold in (vertical_fold, horizontal_fold)],
        np.float32,
    )
    weights = np.zeros(bases.shape[:2], np.float32)
    _refine_warp(start, end, bases[:, :-2], weights[:, :-2], _SHEET_SCHEDULE)
    hessian, errors = _refine_warp(start, end, bases, weights, _NOSE_SCHEDULE)
    squared_error = float(errors @ errors) + 1e-6
    # The Wald statistic: how much the squared error would grow without the bump.
    variances = np.linalg.inv(hessian).diagonal().reshape(weights.shape)[:, -1]
    (_, x_shift), (y_fold, y_bump) = (2 * weights[:, -2:]).tolist()
    # Cheeks have little texture, so the horizontal fold and the bump can cancel. Only their sum is motion.
    y_shift = sorted((0.0, y_bump, y_bump + y_fold))[1]
    x_significance, y_significance = (weights[:, -1] ** 2 / variances / squared_error).tolist()
    return Parallax((x_shift, y_shift), (x_significance, y_significance), squared_error / len(errors) / 2)


def _refine_warp(
    start: FacePatch, end: FacePatch, bases: Floats, weights: Floats, schedule: tuple[float, ...]
) -> tuple[Floats, Floats]:
    """Update `weights` (2, n) of `bases` (2, n, pixel_count) in place. Return the last Hessian and errors."""
    for blur in schedule:
        expected = start.get_planes(blur)[..., 0][_FACE_MASK]
        x, y = _PIXELS[:, None] + weights[:, None] @ bases
        sampled = cv2.remap(end.get_planes(blur), x, y, cv2.INTER_LINEAR)[0].T
        errors = expected - sampled[0]
        jacobian = (bases * np.ascontiguousarray(sampled[1:, None])).reshape(weights.size, -1)
        weighted = jacobian / (1 + errors**2)  # Reduces the influence of glare and blinks.
        hessian = weighted @ jacobian.T
        hessian.flat[:: weights.size + 1] += _DAMPING * hessian.trace() / weights.size + 1e-6
        weights += np.linalg.solve(hessian, weighted @ errors).reshape(weights.shape)
    return hessian, errors
