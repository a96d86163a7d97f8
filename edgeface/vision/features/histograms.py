"""The raw features of each texture template: multi-scale cell histograms of a frontalized face.

Each cell of the left half is pooled with its mirror image in the right half. That halves the feature count,
and cancels the first-order effects of yaw and side lighting.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import reduce_image
from edgeface.vision.features import texture
from edgeface.vision.pipeline_config import TemplateKind

_GLCM_EDGES = np.array([-0.68, -0.3, 0, 0.3, 0.68], np.float32)
"""Boundaries of six about equally frequent levels, in local standard deviations from the local mean."""
GLCM_LEVELS = len(_GLCM_EDGES) + 1

_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 4)


def _remove_illumination(grey: Image) -> Image:
    """Band-pass filter the log intensity, and map the result to uint8 around 128."""
    log_pixels = cv2.LUT(grey, _LOG_TABLE)
    smoothed, local_mean = cv2.GaussianBlur(log_pixels, (3, 3), 0.7), cv2.blur(log_pixels, (11, 11))
    return cv2.addWeighted(smoothed, 250, local_mean, -250, 128, dtype=cv2.CV_8U)


def _remove_noise(grey: Image) -> Image:
    return cv2.GaussianBlur(grey, (0, 0), 1)


def _quantize_local_contrast(grey: Image) -> Image:
    """Quantize each pixel's deviation from its neighborhood, which is invariant to exposure."""
    pixels = grey.astype(np.float32)
    residual = pixels - cv2.GaussianBlur(pixels, (0, 0), 3)
    deviations = residual / (np.sqrt(cv2.blur(residual * residual, (15, 15)).clip(0)) + 2)
    return np.asarray((deviations > _GLCM_EDGES[:, None, None]).sum(axis=0, dtype=np.uint8))


class Scale(NamedTuple):
    side: int
    """The face is resized to this many pixels."""
    radius: int
    """The distance between compared pixels."""
    grid: texture.Grid
    """The cells of one half of the face."""
    prefilter: Callable[[Image], Image] | None = None


_LBP_SCALES = (
    Scale(112, 3, (13, 6), _remove_illumination),
    Scale(56, 3, (10, 5), _remove_illumination),
    Scale(112, 3, (15, 7)),
    Scale(56, 4, (7, 4)),
    Scale(28, 2, (4, 2)),
)
_LDP_SCALES = (
    Scale(112, 3, (14, 7), _remove_illumination),
    Scale(56, 3, (11, 5), _remove_illumination),
    Scale(112, 4, (12, 6), _remove_noise),
    Scale(56, 4, (9, 5), _remove_noise),
)
GLCM_SCALES = (Scale(112, 3, (14, 7)), Scale(112, 1, (8, 4)), Scale(56, 2, (10, 5)), Scale(56, 4, (9, 4)))


def _stack_halves(face: Image, overlap: int) -> Image:
    """The left half above the mirrored right half, each extended `overlap` pixels past the midline."""
    width = len(face) // 2 + overlap
    return np.concatenate([face[:, :width], cv2.flip(face[:, -width:], 1)])


@cache
def _build_mirrored_cell_indices(side: int, radius: int, grid: texture.Grid) -> Image:
    """The cell of each code of stacked halves. The rows whose codes span both halves are in no cell."""
    half = texture.build_cell_indices((side - 2 * radius, side // 2 - radius), grid)
    return np.vstack([half, np.full_like(half[: 2 * radius], 255), half])


def _compute_code_histograms(
    compute_codes: Callable[[Image, int], Image], bin_count: int, scales: Sequence[Scale], grey: Image
) -> list[Floats]:
    histograms = []
    for side, radius, grid, prefilter in scales:
        face = reduce_image(grey, len(grey) // side)
        codes = compute_codes(_stack_halves(prefilter(face) if prefilter else face, radius), radius)
        cell_indices = _build_mirrored_cell_indices(side, radius, grid)
        histograms.append(texture.count_codes(cell_indices, codes, grid[0] * grid[1], bin_count))
    return histograms


def _compute_glcm_histograms(grey: Image) -> list[Floats]:
    levels_by_side = {
        side: _stack_halves(_quantize_local_contrast(reduce_image(grey, len(grey) // side)), 0)
        for side in {scale.side for scale in GLCM_SCALES}
    }
    histograms = []
    for side, radius, (rows, columns), _ in GLCM_SCALES:
        steps = [(down * radius, right * radius) for down, right in texture.GLCM_ANGLES]
        counts = texture.compute_glcm_cells(levels_by_side[side], GLCM_LEVELS, (2 * rows, columns), steps)
        left, right = counts.swapaxes(0, 1).reshape(2, rows * columns, -1)
        histograms.append(left + right)
    return histograms


_HISTOGRAM_FUNCTIONS: dict[TemplateKind, Callable[[Image], list[Floats]]] = {
    TemplateKind.LBP: partial(
        _compute_code_histograms, texture.compute_lbp_codes, texture.LBP_BINS, _LBP_SCALES
    ),
    TemplateKind.GLCM: _compute_glcm_histograms,
    TemplateKind.LDP: partial(
        _compute_code_histograms, texture.compute_ldp_codes, texture.LDP_BINS, _LDP_SCALES
    ),
}
TEXTURE_KINDS = tuple(_HISTOGRAM_FUNCTIONS)


def compute_cell_features(kind: TemplateKind, frontal_grey: Image) -> Floats:
    """(cells, bins): square roots of normalized histograms, so that Euclidean distance is Hellinger's."""
    counts = np.concatenate(_HISTOGRAM_FUNCTIONS[kind](frontal_grey))
    return np.asarray(np.sqrt(counts / counts.sum(axis=1, keepdims=True)))
