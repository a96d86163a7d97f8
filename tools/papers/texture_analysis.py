"""LBP, GLCM, PCA and Fourier descriptors under three distances."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import pairwise_distances

from edgeface.biometrics.metrics import Searches, compute_equal_error_rate
from edgeface.vision.arrays import Floats
from tools.papers.baselines import (
    build_eigenfaces,
    compute_fourier_descriptors,
    extract_features,
    flatten_pixels,
)
from tools.papers.dataset import Dataset
from tools.papers.haralick import compute_glcm_properties, compute_glcms
from tools.papers.patterns import compute_uniform_lbp
from tools.papers.results import Report, format_mean_percent

TITLE = "Face recognition based texture analysis methods"
DISTANCES = ("euclidean", "cosine", "manhattan")
CIRCLES = ((8, 1.0), (8, 2.0), (16, 2.0))
_LEVELS = 16
_PCA_COMPONENTS = 40


@dataclass(frozen=True)
class Trials:
    distances: Floats
    """(folds, probes, subjects): from each probe to that subject's nearest training photo."""
    labels: Floats
    """Each probe's subject index."""

    @property
    def accuracies(self) -> Floats:
        return np.asarray((self.distances.argmin(axis=2) == self.labels).mean(axis=1))

    def split_distances(self) -> tuple[Floats, Floats]:
        """The mated distances and the non-mated distances."""
        mated = self.labels[:, None] == np.arange(self.distances.shape[2])
        return self.distances[:, mated].ravel(), self.distances[:, ~mated].ravel()

    def compute_hit_distances(self) -> Floats:
        """Each probe's distance if it was identified correctly, and otherwise infinity."""
        table = -self.distances.reshape(-1, self.distances.shape[2])
        return -Searches.from_scores(table, np.tile(self.labels, len(self.distances))).mated


def evaluate_folds(
    dataset: Dataset, features: Floats, training_count: int, pca: bool = False
) -> dict[str, Trials]:
    tables: dict[str, list[Floats]] = {distance: [] for distance in DISTANCES}
    for train, test in dataset.generate_folds(training_count):
        references, probes = features[train], features[test]
        if pca:
            basis = build_eigenfaces(_PCA_COMPONENTS, train).fit(references)
            references, probes = basis.transform(references), basis.transform(probes)
        for distance, fold_tables in tables.items():
            distances = pairwise_distances(probes, references, metric=distance)
            fold_tables.append(distances.reshape(len(test), -1, training_count).min(axis=2))
    return {
        distance: Trials(np.stack(fold_tables), dataset.labels[test])
        for distance, fold_tables in tables.items()
    }


def run_experiments(
    dataset: Dataset, report: Report, circles: tuple[tuple[int, float], ...] = CIRCLES
) -> None:
    dataset = dataset.select_balanced()
    max_training_count = len(dataset.group_rows()[0]) - 1
    extract = partial(extract_features, dataset)
    features = {
        "LBP": extract(compute_uniform_lbp),
        "GLCM": extract(compute_glcms, levels=_LEVELS).reshape(len(dataset.labels), -1),
        "GLCM, four properties": extract(compute_glcm_properties, levels=_LEVELS),
        "PCA": extract(flatten_pixels),
        "Fourier descriptors": extract(compute_fourier_descriptors),
    }
    for points, radius in circles:
        name = f"LBP P={points} R={radius:g}, 3x3 regions"
        features[name] = extract(compute_uniform_lbp, points=points, radius=radius, regions=3)
    trials = {
        name: evaluate_folds(dataset, rows, max_training_count, name == "PCA")
        for name, rows in features.items()
    }
    textures = {name: trials[name] for name in ("LBP", "GLCM")}
    report.write_text(f"## {TITLE}")
    _write_error_table(textures, report)
    _write_accuracy_tables(trials, report)
    _write_training_size_results(
        dataset, {name: features[name] for name in textures}, max_training_count, report
    )
    _write_threshold_plots(textures, report)


def _write_error_table(trials: dict[str, dict[str, Trials]], report: Report) -> None:
    rows = []
    for name, by_distance in trials.items():
        for distance, trial in by_distance.items():
            mated, non_mated = trial.split_distances()
            recognized = trial.compute_hit_distances()
            threshold = recognized[np.isfinite(recognized)].max(initial=0)
            fractions = (
                non_mated <= threshold,
                mated > threshold,
                compute_equal_error_rate(-mated, -non_mated)[0],
            )
            rows.append(
                [
                    name,
                    distance,
                    f"{threshold:.2g}",
                    *map(format_mean_percent, (*fractions, trial.accuracies)),
                ]
            )
    header = ["Method", "Distance", "Threshold", "FAR", "FRR", "EER", "Accuracy"]
    report.write_table(
        "Table 1: at the lowest threshold that gives the best recognition rate, %", header, rows
    )


def _write_accuracy_tables(trials: dict[str, dict[str, Trials]], report: Report) -> None:
    def format_with_range(fractions: Floats) -> str:
        mean, worst, best = map(format_mean_percent, (fractions, fractions.min(), fractions.max()))
        return f"{mean} ({worst} to {best})"

    report.write_table(
        "Table 2: accuracy over every choice of test image, mean (worst to best), %",
        ["Method", *DISTANCES],
        (
            [name, *(format_with_range(entry.accuracies) for entry in row.values())]
            for name, row in trials.items()
        ),
    )
    rows = [
        [name, distance, *map(format_mean_percent, trial.accuracies)]
        for name, row in trials.items()
        for distance, trial in row.items()
    ]
    report.write_table(
        "Accuracy for each test image, %", ["Method", "Distance", *range(1, len(rows[0]) - 1)], rows
    )


def _write_training_size_results(
    dataset: Dataset, features: dict[str, Floats], max_training_count: int, report: Report
) -> None:
    sizes = list(range(1, max_training_count + 1))
    panels = {}
    for name, rows in features.items():
        trial = [evaluate_folds(dataset, rows, size) for size in sizes]
        panels[name] = {d: (sizes, [entry[d].accuracies.mean() for entry in trial]) for d in DISTANCES}
    report.write_table(
        "Accuracy by the number of training images, %",
        ["Method", "Distance", *sizes],
        (
            [name, d, *map(format_mean_percent, lines[d][1])]
            for name, lines in panels.items()
            for d in DISTANCES
        ),
    )
    report.write_plot("training-images", "training images", panels)


def _write_threshold_plots(trials: dict[str, dict[str, Trials]], report: Report) -> None:
    for name, by_distance in trials.items():
        panels = {}
        for distance, trial in by_distance.items():
            mated, non_mated = trial.split_distances()
            steps = np.linspace(0, 1.2 * mated.max(), 200)
            curves = {"recognition rate": trial.compute_hit_distances(), "FAR": non_mated}
            panels[f"{name}, {distance}"] = {
                label: (steps, np.searchsorted(np.sort(values), steps, side="right") / len(values))
                for label, values in curves.items()
            }
        report.write_plot(f"thresholds-{name.lower()}", "threshold", panels)
