"""The GLCM itself against Haralick's features of it, beside PCA, LDA, Gabor and LBP."""

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection

from edgeface.vision.arrays import Floats
from tools.papers import baselines
from tools.papers.baselines import (
    append_nearest_neighbor,
    build_neural_network,
    evaluate_classifier,
    evaluate_nearest_neighbor,
    extract_features,
)
from tools.papers.dataset import Dataset, Split
from tools.papers.haralick import compute_glcm_vector, compute_haralick_features
from tools.papers.patterns import compute_uniform_lbp
from tools.papers.results import Report, format_mean_percent

TITLE = "Co-occurrence matrix and its statistical features as a new approach for face recognition"
LEVELS = (4, 8, 16, 32, 64, 128, 256)
_NETWORK_INPUTS = 256
_COMPONENTS = 100


def run_experiments(dataset: Dataset, report: Report, levels: tuple[int, ...] = LEVELS) -> None:
    splits = list(dataset.generate_random_splits(0.5))
    by_levels = [_evaluate_glcm_methods(dataset, splits, count) for count in levels]
    means = {name: [accuracies[name] for accuracies in by_levels] for name in by_levels[0]}
    report.write_text(f"## {TITLE}")
    report.write_table(
        "Accuracy by grey levels, half of the photos for training, %",
        ["Method", *levels],
        ([name, *map(format_mean_percent, fractions)] for name, fractions in means.items()),
    )
    lines = {name: (levels, fractions) for name, fractions in means.items()}
    report.write_plot("grey-levels", "grey levels", {"Accuracy": lines}, scale="log")
    rows = (
        [name, format_mean_percent(fractions)]
        for name, fractions in _evaluate_baselines(dataset, splits).items()
    )
    report.write_table("Other methods, nearest neighbor, on the same splits, %", ["Method", "Accuracy"], rows)


def _evaluate_glcm_methods(dataset: Dataset, splits: list[Split], levels: int) -> dict[str, float]:
    labels = dataset.labels
    direct = extract_features(dataset, compute_glcm_vector, levels=levels)
    haralick_rows = extract_features(dataset, compute_haralick_features, levels=levels)
    fractions = {
        "Direct GLCM, nearest neighbor": evaluate_nearest_neighbor(direct, labels, splits)[1],
        "Direct GLCM, neural network": evaluate_classifier(
            build_neural_network, _project_randomly(direct), labels, splits
        ),
        "Haralick, nearest neighbor": evaluate_classifier(
            lambda _: append_nearest_neighbor(StandardScaler()), haralick_rows, labels, splits
        ),
        "Haralick, neural network": evaluate_classifier(build_neural_network, haralick_rows, labels, splits),
    }
    return {name: float(np.mean(accuracies)) for name, accuracies in fractions.items()}


def _project_randomly(features: Floats) -> Floats:
    """A random projection, which preserves distances and is independent of the test photos."""
    if features.shape[1] <= _NETWORK_INPUTS:
        return features
    return np.asarray(GaussianRandomProjection(_NETWORK_INPUTS, random_state=0).fit_transform(features))


def _evaluate_baselines(dataset: Dataset, splits: list[Split]) -> dict[str, Floats]:
    labels, pixel_rows = dataset.labels, extract_features(dataset.resize_images(48), baselines.flatten_pixels)
    # LDA needs fewer dimensions than there are training photos beyond each person's first.
    component_count = max(2, min(_COMPONENTS, (len(splits[0][0]) - len(dataset.group_rows())) // 3))
    return {
        "PCA": evaluate_classifier(
            lambda rows: append_nearest_neighbor(baselines.build_eigenfaces(_COMPONENTS, rows)),
            pixel_rows,
            labels,
            splits,
        ),
        "LDA": evaluate_classifier(
            lambda rows: append_nearest_neighbor(baselines.build_fisherfaces(component_count, rows)),
            pixel_rows,
            labels,
            splits,
        ),
        "Gabor": evaluate_nearest_neighbor(
            extract_features(dataset, baselines.compute_gabor_features), labels, splits
        )[1],
        "LBP": evaluate_nearest_neighbor(
            extract_features(dataset, compute_uniform_lbp, radius=2, regions=5), labels, splits
        )[1],
    }
