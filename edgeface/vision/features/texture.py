"""Texture descriptors of a grey uint8 image: LBP, LDP and GLCM, counted over a grid of cells."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

import cv2
import numpy as np

from edgeface.vision.arrays import Floats, Image

Grid = tuple[int, int]
"""Rows and columns of cells."""

RING = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
"""A pixel's neighbors as (down, right), clockwise from the top left, which is a code's highest bit."""

GLCM_ANGLES = ((0, 1), (1, 1), (1, 0), (1, -1))
"""0, 45, 90 and 135 degrees as (down, right)."""

LBP_BINS = 59
LDP_BINS = 56


def _build_bin_table(codes: Sequence[int]) -> Image:
    """A lookup table with one bin for each of `codes`, and one more for all other codes."""
    table = np.full(256, len(codes), np.uint8)
    table[list(codes)] = np.arange(len(codes))
    return table


_UNIFORM_BINS = _build_bin_table([c for c in range(256) if (c ^ (c >> 1 | (c & 1) << 7)).bit_count() <= 2])
_THREE_BIT_BINS = _build_bin_table(
    sorted(sum(1 << bit for bit in bits) for bits in combinations(range(8), 3))
)


def _check_image(grey: Image, min_side: int) -> None:
    if grey.ndim != 2 or grey.dtype != np.uint8 or min(grey.shape) <= min_side:
        raise ValueError(
            f"expected a 2-D uint8 image with sides over {min_side}; got {grey.dtype} {grey.shape}"
        )


def _slice_neighbors(pixels: Image, radius: int) -> tuple[Image, list[Image]]:
    """The inner pixels and their eight neighbors as 1-D slices, on which NumPy is fastest."""
    width, flat = pixels.shape[1], pixels.ravel()
    start = radius * (width + 1)
    shifts = (radius * (down * width + right) for down, right in RING)
    return flat[start:-start], [flat[start + shift : flat.size - start + shift] for shift in shifts]


def _pack_bits(bits: Sequence[Image], shape: tuple[int, ...], radius: int) -> Image:
    """Pack 1-D boolean slices into an image of codes, without the columns that wrapped around."""
    codes = np.zeros((shape[0] - 2 * radius, shape[1]), np.uint8)
    run = codes.ravel()[: len(bits[0])]
    for bit in bits:
        run += run
        run += bit.view(np.uint8)
    return codes[:, : -2 * radius]


def compute_lbp_patterns(grey: Image, radius: int = 1) -> Image:
    """The 8-bit local binary pattern on a square ring, for each pixel at least `radius` from the edge."""
    _check_image(grey, 2 * radius)
    centre, ring = _slice_neighbors(grey, radius)
    return _pack_bits([neighbor >= centre for neighbor in ring], grey.shape, radius)


def compute_lbp_codes(grey: Image, radius: int = 1) -> Image:
    """`compute_lbp_patterns` as bins: 58 uniform patterns and one for the rest (Ojala and others, 2002)."""
    return cv2.LUT(compute_lbp_patterns(grey, radius), _UNIFORM_BINS)


def compute_ldp_codes(grey: Image, radius: int = 1) -> Image:
    """Which 3 of the 8 Kirsch masks respond most strongly, as 56 bins (Jabid and others, 2010).

    Mask i faces `RING[i]`. Strength is the absolute response, and a tie goes to the later mask.
    """
    _check_image(grey, 2 * radius)
    neighbors = _slice_neighbors(grey.astype(np.int16), radius)[1]
    # A Kirsch mask weighs three adjacent neighbors by 5 and the other five by -3.
    ring = np.stack([neighbors[-1], *neighbors, neighbors[0]])
    ranked = ring[:-2] + ring[1:-1]
    ranked += ring[2:]
    ranked *= 8
    ranked -= 3 * ring[1:-1].sum(axis=0, dtype=np.int16)
    np.abs(ranked, out=ranked)
    ranked *= 8
    ranked += np.arange(8, dtype=np.int16)[:, None]  # Breaks ties.
    first = second = third = np.full_like(ranked[0], -1)
    for response in ranked:
        third = np.maximum(third, np.minimum(second, response))
        second = np.maximum(second, np.minimum(first, response))
        first = np.maximum(first, response)
    return cv2.LUT(_pack_bits(list(ranked >= third), grey.shape, radius), _THREE_BIT_BINS)


@cache
def build_cell_indices(shape: tuple[int, ...], grid: Grid) -> Image:
    if grid[0] * grid[1] > 256:
        raise ValueError(f"grid {grid} has more than 256 cells")
    rows, columns = (np.arange(size) * cells // size for size, cells in zip(shape, grid, strict=True))
    return np.asarray(rows[:, None] * grid[1] + columns, np.uint8)


def count_codes(cell_indices: Image, codes: Image, cell_count: int, bins: int) -> Floats:
    """Float32 (cells, bins) counts of uint8 `codes`. A cell index from `cell_count` up is not counted."""
    ranges = [0, cell_count, 0, bins]
    return cv2.calcHist([cell_indices, codes], [0, 1], None, [cell_count, bins], ranges).reshape(-1, bins)


def compute_cell_histograms(codes: Image, bins: int, grid: Grid) -> Floats:
    """`count_codes` over a regular `grid`, with the cells in row-major order."""
    return count_codes(build_cell_indices(codes.shape, grid), codes, grid[0] * grid[1], bins)


def quantize_grey_levels(grey: Image, levels: int) -> Image:
    """Quantize 0-255 into equal steps."""
    return cv2.LUT(grey, (np.arange(256) * levels // 256).astype(np.uint8))


def _slice_pairs(image: Image, step: tuple[int, int]) -> tuple[Image, Image]:
    (height, width), (down, right) = image.shape, step
    first = image[: height - down, max(0, -right) : width - max(0, right)]
    return first, image[down:, max(0, right) : width - max(0, -right)]


def compute_glcm_cells(
    quantized: Image, levels: int, grid: Grid = (1, 1), steps: Sequence[tuple[int, int]] = GLCM_ANGLES
) -> Floats:
    """Grey-level co-occurrence counts (Haralick, 1973): float32, (steps, cells, levels, levels).

    [s, c, i, j] counts pixels of level i in cell c with one of level j `steps[s]` (down, right) away.
    The second pixel may lie in another cell. Add the transpose for the symmetric matrix.
    """
    _check_image(quantized, max(abs(part) for step in steps for part in step))
    cells = grid[0] * grid[1]
    sizes, ranges = [cells, levels, levels], [0, cells, 0, levels, 0, levels]
    cell_indices = build_cell_indices(quantized.shape, grid)
    planes = ([_slice_pairs(cell_indices, step)[0], *_slice_pairs(quantized, step)] for step in steps)
    return np.stack([cv2.calcHist(plane, [0, 1, 2], None, sizes, ranges).reshape(sizes) for plane in planes])
