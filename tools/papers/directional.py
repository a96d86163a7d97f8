"""LDP against LDP5, on 40x40 faces in 5x5 regions."""

from tools.papers.baselines import evaluate_nearest_neighbor, extract_features
from tools.papers.dataset import Dataset
from tools.papers.patterns import compute_ldp5_histograms, compute_ldp_histograms, compute_uniform_lbp
from tools.papers.results import Report, format_mean_percent

TITLE = (
    "Design, Implementation and Evaluation of an Algorithm for Face Recognition"
    " Based on Modified Local Directional Pattern"
)
_SIDE = 40
_REGIONS = 5
_TRAINING_TENTHS = (1, 2, 3, 4, 5)


def run_experiments(dataset: Dataset, report: Report) -> None:
    resized = dataset.resize_images(_SIDE)
    features = {
        "LDP": extract_features(resized, compute_ldp_histograms, regions=_REGIONS),
        "LDP5, 560 bins": extract_features(resized, compute_ldp5_histograms, regions=_REGIONS),
        "LDP5, 56 bins": extract_features(resized, compute_ldp5_histograms, regions=_REGIONS, bins=56),
        "LBP": extract_features(resized, compute_uniform_lbp, regions=_REGIONS),
    }
    splits = [split for tenths in _TRAINING_TENTHS for split in resized.generate_random_splits(tenths / 10)]
    means = {}
    for name, rows in features.items():
        for neighbors, fractions in evaluate_nearest_neighbor(rows, resized.labels, splits, (1, 3)).items():
            means[name, neighbors] = fractions.reshape(len(_TRAINING_TENTHS), -1).mean(axis=1)
    report.write_text(f"## {TITLE}")
    report.write_table(
        "Tables I and II: accuracy by the ratio of training to test images, %",
        ["Method", "Neighbors", *(f"{tenths}/{10 - tenths}" for tenths in _TRAINING_TENTHS)],
        ([*key, *map(format_mean_percent, fractions)] for key, fractions in means.items()),
    )
    lines = {name: (_TRAINING_TENTHS, means[name, 1]) for name in features}
    report.write_plot("ldp", "tenths used for training", {"Nearest neighbor": lines})
