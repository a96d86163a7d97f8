"""Feature extractors: from an aligned face to a unit vector."""

from collections.abc import Sequence
from typing import Protocol

import numkong
import numpy as np

from edgeface.vision.arrays import Floats
from edgeface.vision.face import AlignedFace, to_grey
from edgeface.vision.features.frontalization import Frontalizer
from edgeface.vision.features.histograms import compute_cell_features
from edgeface.vision.network import Net
from edgeface.vision.pipeline_config import TemplateKind
from edgeface.vision.vectors import normalize_vectors
from edgeface.vision.weights import Weights

JOINED_TEXTURE_SIZE = 128
"""Projection rows are sorted by variance, so a prefix of them fills the 256 bytes beside SFace's 128."""


class Extractor(Protocol):
    def extract(self, crops: Sequence[AlignedFace]) -> Floats:
        """Return one row per crop. Each step runs on all crops while its weights are in the CPU cache."""


def reduce_cells(cell_features: Floats, weights: Weights) -> Floats:
    """Project (..., cells, bins) features onto each cell's principal axes, as flat, standardized vectors."""
    reduced = np.matvec(weights["cell_axes"], cell_features - weights["mean"])
    return np.asarray(reduced.reshape(*reduced.shape[:-2], -1) * weights["feature_scales"])


class TextureExtractor:
    """Cell histograms of the frontalized face, reduced within each cell and then across cells."""

    def __init__(self, kind: TemplateKind, weights: Weights, size: int | None = None) -> None:
        """`size` limits the output to that many leading components."""
        self._kind = kind
        self._frontalizer = Frontalizer()
        self._cell_weights = {key: weights[key] for key in ("mean", "cell_axes", "feature_scales")}
        self._projection = weights["projection"][:size].astype(np.int8)
        self._gains = weights["gains"][:size]

    def extract(self, crops: Sequence[AlignedFace]) -> Floats:
        frontal_views = [self._frontalizer.frontalize_face(to_grey(pixels), face) for pixels, face in crops]
        cell_features = np.array([compute_cell_features(self._kind, view) for view in frontal_views])
        features = np.rint(reduce_cells(cell_features, self._cell_weights)).clip(-127, 127).astype(np.int8)
        # An int8 product reads a quarter of the memory that float32 would.
        products = numkong.cdist(features, self._projection, "dot", out_dtype="float32")
        return normalize_vectors(np.asarray(products) * self._gains)


class JoinedExtractor:
    """SFace's embedding and a texture template, concatenated. A score is a weighted mean of two cosines."""

    def __init__(self, sface: Net, sface_weights: Weights, texture: TextureExtractor) -> None:
        self._sface, self._texture = sface, texture
        self._transform = sface_weights["transform"]
        texture_weight = float(sface_weights["texture_weight"])
        self._embedding_gain, self._texture_gain = (1 - texture_weight) ** 0.5, texture_weight**0.5

    def extract(self, crops: Sequence[AlignedFace]) -> Floats:
        realigned = [face.get_window().crop(pixels) for pixels, face in crops]
        outputs = np.concatenate([self._sface.run(pixels, rgb=True)[0] for pixels in realigned])
        embeddings, textures = normalize_vectors(outputs @ self._transform), self._texture.extract(crops)
        return np.hstack([embeddings * self._embedding_gain, textures * self._texture_gain])
