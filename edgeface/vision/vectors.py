"""Unit vectors, and their int8 form."""

import numpy as np

from edgeface.vision.arrays import Floats, Template


def normalize_vectors(vectors: Floats) -> Floats:
    """Scale along the last axis to length one, as float32. A zero vector stays zero."""
    floats = np.asarray(vectors, np.float32)
    lengths = np.sqrt(np.einsum("...i,...i", floats, floats))
    return np.asarray(floats / np.maximum(lengths, np.float32(1e-12))[..., None])


def quantize_vectors(vectors: Floats) -> Template:
    """Scale along the last axis to a peak of 127, and round to int8."""
    peaks = np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-12)
    return np.asarray(np.rint(vectors * (127 / peaks)), np.int8)


def compute_cosine(first: Floats, second: Floats) -> float:
    return float(normalize_vectors(first) @ normalize_vectors(second))
