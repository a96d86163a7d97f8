"""The methods that the papers compare with, and their classifiers."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from skimage.filters import gabor_kernel
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.vectors import normalize_vectors
from tools.papers.dataset import Dataset, Split

# With one training photo per subject, scikit-learn warns that the labels resemble a regression target.
warnings.filterwarnings("ignore", "The number of unique classes")

_MAX_FREQUENCY = 8
_GABOR_SIDE = 64


def extract_features(dataset: Dataset, extract: Callable[..., Floats], **settings: float) -> Floats:
    return np.stack([extract(image, **settings) for image in dataset.images], dtype=np.float32)


def flatten_pixels(grey: Image) -> Floats:
    return grey.ravel() / np.float32(255)


def compute_fourier_descriptors(grey: Image) -> Floats:
    """The magnitudes of the lowest frequencies of the 2-D transform, over that of the constant term."""
    spectrum = np.abs(np.fft.rfft2(grey))
    low = spectrum[np.arange(-_MAX_FREQUENCY, _MAX_FREQUENCY + 1), : _MAX_FREQUENCY + 1]
    return np.asarray(low.ravel() / max(spectrum[0, 0], 1))


@cache
def _build_gabor_bank() -> Floats:
    """The spectra of five scales by eight orientations."""
    kernels = [
        gabor_kernel(0.25 / np.sqrt(2) ** scale, theta=np.pi * orientation / 8)
        for scale in range(5)
        for orientation in range(8)
    ]
    spectra = []
    for kernel in kernels:
        padded = np.zeros((_GABOR_SIDE, _GABOR_SIDE), complex)
        padded[: kernel.shape[0], : kernel.shape[1]] = kernel - kernel.mean()
        spectra.append(np.fft.fft2(np.roll(padded, [-(side // 2) for side in kernel.shape], axis=(0, 1))))
    return np.asarray(spectra, np.complex64)


def compute_gabor_features(grey: Image) -> Floats:
    """Each filter's magnitude over a 64x64 face, averaged in 8x8 blocks and scaled to length one."""
    resized = cv2.resize(grey, (_GABOR_SIDE, _GABOR_SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    magnitudes = np.abs(np.fft.ifft2(_build_gabor_bank() * np.fft.fft2(resized)))
    return normalize_vectors(magnitudes.reshape(-1, 8, 8, 8, 8).mean(axis=(2, 4)).reshape(-1, 64)).ravel()


def build_eigenfaces(components: int, rows: Floats) -> Any:
    return PCA(min(components, len(rows) - 1), svd_solver="randomized", iterated_power=2, random_state=0)


def build_fisherfaces(components: int, rows: Floats) -> Any:
    return make_pipeline(build_eigenfaces(components, rows), LinearDiscriminantAnalysis())


def evaluate_nearest_neighbor(
    features: Floats, labels: Floats, splits: Sequence[Split], neighbors: Sequence[int] = (1,)
) -> dict[int, Floats]:
    """The accuracy in each split, by neighbor count. Votes are weighted by distance."""
    distances = pairwise_distances(features)

    def compute_accuracy(count: int, train: Floats, test: Floats) -> float:
        classifier = KNeighborsClassifier(count, weights="distance", metric="precomputed")
        classifier.fit(distances[np.ix_(train, train)], labels[train])
        return float(classifier.score(distances[np.ix_(test, train)], labels[test]))

    return {count: np.array([compute_accuracy(count, *split) for split in splits]) for count in neighbors}


def evaluate_classifier(
    build: Callable[[Floats], Any], features: Floats, labels: Floats, splits: Sequence[Split]
) -> Floats:
    """The accuracy in each split of the classifier that `build` returns for its training rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The number of epochs is fixed.
        fitted = ((build(train).fit(features[train], labels[train]), test) for train, test in splits)
        return np.array([classifier.score(features[test], labels[test]) for classifier, test in fitted])


def append_nearest_neighbor(transform: Any) -> Any:
    return make_pipeline(transform, KNeighborsClassifier(1))


def build_neural_network(_: Floats) -> Any:
    network = MLPClassifier((64,), learning_rate_init=0.01, max_iter=100, random_state=0)
    return make_pipeline(StandardScaler(), network)
