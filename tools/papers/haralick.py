"""Whole-image co-occurrence matrices, and statistics of them."""

import numpy as np
from skimage.feature import graycoprops

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.features.texture import compute_glcm_cells, quantize_grey_levels

PROPERTIES = ("contrast", "homogeneity", "correlation", "energy")


def compute_glcms(grey: Image, levels: int) -> Floats:
    """(4, levels, levels): symmetric, at distance 1 and the four angles, each summing to one."""
    counts = compute_glcm_cells(quantize_grey_levels(grey, levels), levels)[:, 0].astype(np.float64)
    symmetric = counts + counts.transpose(0, 2, 1)
    return np.asarray(symmetric / symmetric.sum(axis=(1, 2), keepdims=True))


def compute_glcm_vector(grey: Image, levels: int) -> Floats:
    """The mean matrix as a vector. Only its upper triangle is kept, weighted to preserve distances."""
    rows, columns = np.triu_indices(levels)
    weights = np.where(rows == columns, 1, np.sqrt(2))
    return np.asarray(compute_glcms(grey, levels).mean(axis=0)[rows, columns] * weights, np.float32)


def compute_glcm_properties(grey: Image, levels: int) -> Floats:
    """Each of `PROPERTIES` at each angle."""
    stack = compute_glcms(grey, levels).transpose(1, 2, 0)[:, :, None]
    return np.concatenate([graycoprops(stack, name).ravel() for name in PROPERTIES])


def compute_haralick_features(grey: Image, levels: int) -> Floats:
    """The 14 features of Haralick and others (1973), in their order, averaged over the angles."""
    return np.asarray(
        np.mean([compute_matrix_features(matrix) for matrix in compute_glcms(grey, levels)], axis=0)
    )


def compute_matrix_features(matrix: Floats) -> Floats:
    """The 14 features of one symmetric, normalized matrix. Entropies are in bits."""
    i, j = np.nonzero(matrix)
    p, marginal = matrix[i, j], matrix.sum(axis=0)
    sums, differences = np.bincount(i + j, p), np.bincount(np.abs(i - j), p)
    mean, variance = _compute_moments(marginal)
    entropy, marginal_entropy = _compute_entropy(p), _compute_entropy(marginal)
    information = max(0.0, 2 * marginal_entropy - entropy)
    return np.array(
        [
            p @ p,
            p @ (i - j) ** 2,
            (p @ (i * j) - mean**2) / variance if variance else 1.0,
            variance,
            p @ (1 / (1 + (i - j) ** 2)),
            *_compute_moments(sums),
            _compute_entropy(sums),
            entropy,
            _compute_moments(differences)[1],
            _compute_entropy(differences),
            -information / marginal_entropy if marginal_entropy else 0.0,
            np.sqrt(1 - np.exp(-2 * information)),
            _compute_maximal_correlation(matrix, marginal),
        ]
    )


def _compute_moments(probabilities: Floats) -> tuple[float, float]:
    values = np.arange(len(probabilities))
    mean = float(probabilities @ values)
    return mean, float(probabilities @ (values - mean) ** 2)


def _compute_entropy(probabilities: Floats) -> float:
    present = probabilities[probabilities > 0]
    return float(-present @ np.log2(present))


def _compute_maximal_correlation(matrix: Floats, marginal: Floats) -> float:
    """The root of the second eigenvalue of Haralick's Q, which is similar to the square of this matrix."""
    used = np.flatnonzero(marginal)
    scaled = matrix[np.ix_(used, used)] / np.sqrt(np.outer(marginal[used], marginal[used]))
    return float(np.sort(np.abs(np.linalg.eigvalsh(scaled)))[-2]) if len(used) > 1 else 0.0
