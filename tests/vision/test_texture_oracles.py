"""Texture descriptors against published examples and other libraries."""

import mahotas.features.texture
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import correlate
from skimage.feature import graycomatrix, local_binary_pattern

from edgeface import samples
from edgeface.vision.features import texture

images = st.one_of(
    arrays(np.uint8, st.tuples(st.integers(7, 14), st.integers(7, 14))),
    st.sampled_from(samples.PEOPLE).map(lambda person: samples.load_portrait(person, 0)),
)


def is_same_partition(actual, expected):
    pairs = set(zip(actual.ravel().tolist(), expected.ravel().tolist(), strict=True))
    return len(pairs) == len(np.unique(actual)) == len(np.unique(expected))


def test_lbp_published_example_gives_218():
    assert texture.compute_lbp_patterns(np.array([[10, 12, 4], [2, 6, 8], [9, 1, 6]], np.uint8)).item() == 218


def test_glcm_published_example_gives_corrected_matrix():
    image = np.array([[1, 2, 0, 1], [2, 2, 0, 1], [3, 0, 2, 1], [0, 1, 3, 1]], np.uint8)
    counts = texture.compute_glcm_cells(image, 4)[0, 0]
    assert (counts + counts.T).tolist() == [[0, 3, 3, 1], [3, 0, 2, 2], [3, 2, 2, 0], [1, 2, 0, 0]]


@given(images, st.integers(1, 3))
def test_lbp_bits_agree_with_scikit_image(grey, radius):
    # scikit-image's circle meets the square ring's sides at one radius, and its corners at another.
    sides, corners = (
        local_binary_pattern(grey, 8, circle_radius)[radius:-radius, radius:-radius].astype(int)
        for circle_radius in (radius, radius * np.sqrt(2))
    )
    expected = sides & 0b01010101 | corners & 0b10101010
    actual = texture.compute_lbp_patterns(grey, radius)
    for bit in range(8):  # scikit-image starts at the right and we at the left, counterclockwise.
        assert np.array_equal(actual >> (bit + 4) % 8 & 1, expected >> bit & 1)


def test_uniform_bins_agree_with_scikit_image_for_every_pattern():
    actual, expected = [], []
    for pattern in range(256):
        patch = np.full((3, 3), 100, np.uint8)
        for bit, (down, right) in enumerate(texture.RING):
            step = 100 if down and right else 1  # So that interpolating a corner cannot change its sign.
            patch[1 + down, 1 + right] = 100 + (step if pattern >> bit & 1 else -step)
        actual.append(texture.compute_lbp_codes(patch).item())
        expected.append(local_binary_pattern(patch, 8, 1, "nri_uniform")[1, 1])
    assert len(set(actual)) == texture.LBP_BINS
    assert is_same_partition(np.array(actual), np.array(expected))


@given(images)
def test_ldp_agrees_with_kirschs_masks_applied_by_scipy(grey):
    masks = np.zeros((8, 3, 3), int)
    for direction, mask in enumerate(masks):
        for index, (down, right) in enumerate(texture.RING):
            mask[1 + down, 1 + right] = 5 if (index - direction + 1) % 8 < 3 else -3
    assert masks[3].tolist() == [[-3, -3, 5], [-3, 0, 5], [-3, -3, 5]]
    strength = np.abs([correlate(grey.astype(int), mask)[1:-1, 1:-1] for mask in masks])
    strongest = np.argsort(strength, axis=0, kind="stable")[-3:]
    assert is_same_partition(texture.compute_ldp_codes(grey), (1 << strongest).sum(axis=0))


@given(images, st.sampled_from([2, 16, 256]))
def test_glcm_agrees_with_scikit_image_and_mahotas(grey, levels):
    quantized = texture.quantize_grey_levels(grey, levels)
    actual = texture.compute_glcm_cells(quantized, levels)[:, 0]
    expected = graycomatrix(quantized, [1], np.arange(4) * np.pi / 4, levels)[:, :, 0]
    assert np.array_equal(actual, expected.transpose(2, 0, 1))
    for angle in range(4):
        counts = mahotas.features.texture.cooccurence(quantized, angle, np.zeros((levels, levels), np.int32))
        assert np.array_equal(actual[angle] + actual[angle].T, counts)


@pytest.mark.parametrize("grid", [(2, 2), (7, 4)])
def test_cell_counts_match_counts_of_cropped_cells(grid):
    quantized = texture.quantize_grey_levels(samples.load_portrait(5, 0), 8)
    height, width = np.array(quantized.shape) // grid
    corners = [(row * height, column * width) for row, column in np.ndindex(grid)]
    histograms = [
        np.bincount(quantized[y : y + height, x : x + width].ravel(), minlength=8) for y, x in corners
    ]
    assert np.array_equal(texture.compute_cell_histograms(quantized, 8, grid), histograms)
    # A pair belongs to the cell of its first pixel.
    matrices = [graycomatrix(quantized[y : y + height, x : x + width + 1], [1], [0], 8) for y, x in corners]
    assert np.array_equal(texture.compute_glcm_cells(quantized, 8, grid)[0], np.squeeze(matrices))
