"""Training the projections of the texture templates and the normalization of SFace's embedding.

A texture projection merges two linear maps: a ridge regression onto SFace's embedding, and a linear
discriminant, which keeps detail that SFace ignores. The mean of each large group of similar faces is then
projected out, since it would raise every non-mated score within that group.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.features.extractors import reduce_cells
from edgeface.vision.features.histograms import compute_cell_features
from edgeface.vision.pipeline_config import TemplateKind
from edgeface.vision.vectors import normalize_vectors
from edgeface.vision.weights import Weights
from tools.train.views import TrainingSet

_AXES_PER_CELL = {TemplateKind.LBP: 12, TemplateKind.GLCM: 16, TemplateKind.LDP: 14}
_CELL_AXIS_PHOTO_STEP = 5
_FEATURE_SIGMA = 28
"""The standard deviation of each reduced feature, which the extractor rounds to int8."""
_TEMPLATE_SIZE = 256
_MAX_WEIGHT = 31
"""Weights are rounded to six bits, which keeps the package small."""

_AUGMENTATION_WEIGHT = 0.9
_REGRESSION_RIDGE, _REGRESSION_CAMERA_WEIGHT, _REGRESSION_GROUP_WEIGHT = 0.04, 0.02, 0.35
_REGRESSION_WHITENING = 0.4
_DISCRIMINANT_RIDGE, _DISCRIMINANT_CAMERA_WEIGHT = 0.12, 0.3
_DISCRIMINANT_COUNT, _DISCRIMINANT_WEIGHT = 400, 0.8
_GROUP_COUNTS = {TemplateKind.LBP: 3, TemplateKind.GLCM: 4, TemplateKind.LDP: 4}
_GROUP_FRACTION, _SUBGROUP_COUNT = 0.05, 3
_RELEASE_RIDGE = 0.05
_JOINED_TEXTURE_WEIGHT = 0.08


def train_cell_weights(kind: TemplateKind, frontal_views: Image) -> Weights:
    """The arguments of `reduce_cells`, from `frontal_views` of shape (photos, views, side, side)."""
    views = frontal_views[::_CELL_AXIS_PHOTO_STEP, :2]
    cells = np.array([[compute_cell_features(kind, view) for view in pair] for pair in views])
    mean = cells.mean(axis=(0, 1)).astype(np.float16)
    by_cell = (cells.mean(axis=1) - mean).swapaxes(0, 1)
    axes = np.array([_compute_principal_axes(rows, _AXES_PER_CELL[kind]).T for rows in by_cell])
    weights = {"mean": mean, "cell_axes": np.rint(axes * 127).astype(np.int8), "feature_scales": np.ones(1)}
    deviations = np.std([reduce_cells(view, weights) for pair in cells for view in pair], axis=0)
    return weights | {"feature_scales": (_FEATURE_SIGMA / deviations).astype(np.float32)}


def extract_features(kind: TemplateKind, cell_weights: Weights, frontal_views: Image) -> Floats:
    """(photos, views, features), without `feature_scales`: a ridge penalty must see the natural variances."""
    weights = {key: array.astype(np.float32) for key, array in cell_weights.items()}
    weights["feature_scales"] = np.full(1, 1 / 127, np.float32)
    features = [
        [reduce_cells(compute_cell_features(kind, view), weights) for view in views]
        for views in frontal_views
    ]
    return np.array(features)


def quantize_projection(projection: Floats, cell_weights: Weights) -> Weights:
    """The stored form of a (features, outputs) projection of the result of `extract_features`."""
    rows = projection.T / cell_weights["feature_scales"]
    gains = np.abs(rows).max(axis=1) / _MAX_WEIGHT
    steps = np.ascontiguousarray(np.rint(rows / gains[:, None]), np.int8)
    return {"projection": steps, "gains": (gains / gains.max()).astype(np.float32)}


def _compute_scatter(rows: Floats, targets: Floats | None = None) -> Floats:
    return np.asarray(rows.T @ (rows if targets is None else targets) / np.float32(len(rows)))


def _compute_principal_axes(rows: Floats, count: int) -> Floats:
    return np.linalg.eigh(_compute_scatter(rows))[1][:, ::-1][:, :count]


def _factorize_scatter(scatter: Floats, ridge: float) -> Floats:
    """The lower Cholesky factor of `scatter` plus `ridge` times its mean variance."""
    regularized = scatter + np.eye(len(scatter), dtype=np.float32) * (ridge * scatter.diagonal().mean())
    return np.asarray(linalg.cholesky(regularized, lower=True))


def _compute_subject_means(rows: Floats, subject_indices: Floats) -> Floats:
    weights = 1 / np.bincount(subject_indices)[subject_indices].astype(np.float32)
    return np.asarray(sparse.csr_array((weights, (subject_indices, np.arange(len(rows))))) @ rows)


def _remove_directions(projection: Floats, feature_means: Floats) -> Floats:
    """Modify `projection` so that it maps each row of `feature_means` to zero."""
    basis = np.linalg.qr((feature_means @ projection).T)[0]
    return np.asarray(projection - projection @ basis @ basis.T)


def _find_groups(vectors: Floats, group_count: int) -> Floats:
    """(groups, subjects) masks of the tightest clusters of `vectors`, by mean shift. No labels are used."""
    masks = []
    for _ in range(group_count):
        vectors = normalize_vectors(vectors)
        directions = vectors[::16]
        for _ in range(12):
            scores = directions @ vectors.T
            members = scores >= np.quantile(scores, 1 - _GROUP_FRACTION, axis=1, keepdims=True)
            sums = members.astype(np.float32) @ vectors
            directions = normalize_vectors(sums)
        best = (np.linalg.norm(sums, axis=1) / (directions @ vectors.T).std(axis=1)).argmax()
        masks.append(members[best])
        vectors = vectors - np.outer(vectors @ directions[best], directions[best])
    return np.array(masks)


@dataclass(frozen=True)
class _Statistics:
    """The inputs of the regression and of the discriminant."""

    regression_scatter: Floats
    regression_products: Floats
    within_scatter: Floats


def _compute_statistics(
    lfw: TrainingSet, features: Floats, camera_sets: Sequence[tuple[TrainingSet, Floats]]
) -> _Statistics:
    photo_features = features.mean(axis=1)
    photo_scatter = _compute_scatter(photo_features)
    view_scatter = _compute_scatter(features.reshape(-1, features.shape[-1])) - photo_scatter
    subject_means = _compute_subject_means(photo_features, lfw.subject_indices)
    residual_scatter = _compute_scatter(photo_features - subject_means[lfw.subject_indices])
    residual_scatter *= len(photo_features) / (len(photo_features) - len(subject_means))
    products = _compute_scatter(photo_features, lfw.embeddings - lfw.embeddings.mean(axis=0))
    # Same-camera sets show real changes of pose and lighting, and what distinguishes webcams from LFW.
    camera_scatter = np.zeros_like(photo_scatter)
    for camera_set, camera_features in camera_sets:
        targets = normalize_vectors(_compute_subject_means(camera_set.embeddings, camera_set.subject_indices))
        targets = (targets - targets.mean(axis=0))[camera_set.subject_indices]
        camera_scatter += _compute_scatter(camera_features[:, 0])
        products += _REGRESSION_CAMERA_WEIGHT * _compute_scatter(camera_features[:, 0], targets)
    view_scatter *= _AUGMENTATION_WEIGHT
    return _Statistics(
        photo_scatter + view_scatter + _REGRESSION_CAMERA_WEIGHT * camera_scatter,
        products,
        residual_scatter + view_scatter + _DISCRIMINANT_CAMERA_WEIGHT * camera_scatter,
    )


def _fit_projection(statistics: _Statistics, photo_features: Floats, subject_means: Floats) -> Floats:
    """(features, outputs): the regression's outputs beside the discriminant's."""
    factor = _factorize_scatter(statistics.regression_scatter, _REGRESSION_RIDGE)
    regression = linalg.cho_solve((factor, True), statistics.regression_products)
    regression = regression @ _compute_principal_axes(photo_features @ regression, regression.shape[1])
    regression /= (photo_features @ regression).std(axis=0) ** _REGRESSION_WHITENING

    factor = _factorize_scatter(statistics.within_scatter, _DISCRIMINANT_RIDGE)
    whitened_means = linalg.solve_triangular(factor, subject_means.T, lower=True)
    axes = randomized_svd(whitened_means, _DISCRIMINANT_COUNT, n_oversamples=150, n_iter=3, random_state=0)[0]
    discriminant = linalg.solve_triangular(factor.T, axes)

    parts = ((regression, 1.0), (discriminant, _DISCRIMINANT_WEIGHT))
    return np.hstack([part * (weight / np.linalg.norm(photo_features @ part)) for part, weight in parts])


def train_projection(
    kind: TemplateKind, lfw: TrainingSet, features: Floats, camera_sets: Sequence[tuple[TrainingSet, Floats]]
) -> Floats:
    """(features, 256), with outputs in descending variance. Each set comes with its `extract_features`."""
    statistics = _compute_statistics(lfw, features, camera_sets)
    photo_features = features.mean(axis=1)
    subject_means = _compute_subject_means(photo_features, lfw.subject_indices)
    vectors = normalize_vectors(subject_means @ _fit_projection(statistics, photo_features, subject_means))

    # Second pass: give more weight to the differences within each group, and none to the group's mean.
    groups = _find_groups(vectors, _GROUP_COUNTS[kind])
    plain_means = _compute_subject_means(features[:, 0], lfw.subject_indices)
    group_features, group_targets, subgroup_means = [], [], []
    for group in groups:
        photo_mask = group[lfw.subject_indices]
        targets = lfw.embeddings[photo_mask] - lfw.embeddings[photo_mask].mean(axis=0)
        group_features.append(features[photo_mask].reshape(-1, features.shape[-1]))
        group_targets.append(targets.repeat(features.shape[1], axis=0))
        labels = KMeans(_SUBGROUP_COUNT, n_init=3, random_state=0).fit_predict(vectors[group])
        subgroup_means.append(_compute_subject_means(plain_means[group], labels))
    rows = np.concatenate(group_features)
    statistics = _Statistics(
        statistics.regression_scatter + _REGRESSION_GROUP_WEIGHT * _compute_scatter(rows),
        statistics.regression_products
        + _REGRESSION_GROUP_WEIGHT * _compute_scatter(rows, np.concatenate(group_targets)),
        statistics.within_scatter + _compute_scatter(np.concatenate(subgroup_means)),
    )
    projection = _fit_projection(statistics, photo_features, subject_means)
    projection = _remove_directions(
        projection, np.array([plain_means[group].mean(axis=0) for group in groups])
    )
    return np.asarray(projection @ _compute_principal_axes(photo_features @ projection, _TEMPLATE_SIZE))


def train_sface_normalization(training_sets: Sequence[TrainingSet]) -> Weights:
    """Project out the mean embedding of each of `training_sets`, which adds to every non-mated score."""
    means = np.array([training_set.embeddings.mean(axis=0) for training_set in training_sets])
    transform = _remove_directions(np.eye(means.shape[1]), means)
    return {"transform": transform.astype(np.float16), "texture_weight": np.array(_JOINED_TEXTURE_WEIGHT)}


def train_release_projection(features: Floats, release_templates: Floats) -> Floats:
    """(features, 256): a ridge regression from `features` onto an earlier release's templates."""
    rows = features.reshape(-1, features.shape[-1])
    factor = _factorize_scatter(_compute_scatter(rows), _RELEASE_RIDGE)
    targets = normalize_vectors(release_templates.reshape(len(rows), -1))
    return np.asarray(linalg.cho_solve((factor, True), _compute_scatter(rows, targets)))
