"""Local patterns in their general forms: LBP on any circle, and LDP5."""

from itertools import combinations

import cv2
import numpy as np
from skimage.feature import local_binary_pattern

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.features.texture import LDP_BINS, compute_ldp_codes

LDP5_BINS = 560
_BORDER_CELLS = (
    [(0, column) for column in range(4)]
    + [(row, 4) for row in range(4)]
    + [(4, column) for column in range(4, 0, -1)]
    + [(row, 0) for row in range(4, 0, -1)]
)
_THREE_BIT_CODES = np.sort([sum(1 << bit for bit in bits) for bits in combinations(range(16), 3)])


def compute_regional_histograms(codes: Image, bins: int, regions: int) -> Floats:
    """Normalized histograms of `codes`, of any integer type, in `regions` by `regions` cells."""
    parts = (
        part for band in np.array_split(codes, regions) for part in np.array_split(band, regions, axis=1)
    )
    fractions = [np.bincount(part.ravel(), minlength=bins) / part.size for part in parts]
    return np.concatenate(fractions, dtype=np.float32)


def compute_uniform_lbp(grey: Image, points: int = 8, radius: float = 1, regions: int = 1) -> Floats:
    """P(P - 1) + 3 bins a region, from `points` interpolated neighbors on a circle."""
    margin = int(np.ceil(radius))
    codes = local_binary_pattern(grey, points, radius, "nri_uniform")[margin:-margin, margin:-margin]
    return compute_regional_histograms(codes.astype(np.intp), points * (points - 1) + 3, regions)


def build_ldp5_masks() -> Floats:
    """Kirsch masks for the 16 border cells of a 5x5 square: five in a row weigh 11, the others -5."""
    masks = np.zeros((16, 5, 5), np.float32)
    for direction, mask in enumerate(masks):
        for index, cell in enumerate(_BORDER_CELLS):
            mask[cell] = 11 if (index - direction + 2) % 16 < 5 else -5
    return masks


def compute_ldp5_codes(grey: Image) -> Image:
    """Which 3 of the 16 masks respond most strongly, as 560 bins. A tie goes to the later mask."""
    pixels = grey.astype(np.float32)
    strength = np.abs([cv2.filter2D(pixels, -1, mask)[2:-2, 2:-2] for mask in build_ldp5_masks()])
    strongest = np.argsort(strength, axis=0, kind="stable")[-3:]
    return np.asarray(np.searchsorted(_THREE_BIT_CODES, (1 << strongest).sum(axis=0)))


def compute_ldp_histograms(grey: Image, regions: int) -> Floats:
    return compute_regional_histograms(compute_ldp_codes(grey), LDP_BINS, regions)


def compute_ldp5_histograms(grey: Image, regions: int, bins: int = LDP5_BINS) -> Floats:
    """With fewer than 560 bins, consecutive codes share a bin."""
    return compute_regional_histograms(compute_ldp5_codes(grey) * bins // LDP5_BINS, bins, regions)
