"""Checks that the photos given for one subject show one person."""

from collections.abc import Sequence

import numpy as np

from edgeface.biometrics.thresholds import compute_same_face_score, load_calibration
from edgeface.vision.arrays import Floats, Template
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import compute_cosine, normalize_vectors

_OUTLIER_FMR = 0.001
_MIN_RATIO_TO_MEDIAN = 0.6
_PAIR_FMR, _MAJORITY_FMR = 0.01, 0.003
"""A larger set has more pairs, and each is a chance of a false match."""
_MAX_COMPARED_TEMPLATES = 200


def has_mixed_identities(pipeline_config: PipelineConfig, templates: Sequence[Template]) -> bool:
    """Whether no single person appears in more than half of `templates`. False for fewer than two."""
    if len(templates) < 2:
        return False
    vectors = normalize_vectors(np.stack(templates[:: -(-len(templates) // _MAX_COMPARED_TEMPLATES)]))
    calibration = load_calibration(pipeline_config)
    fmr = _PAIR_FMR if len(vectors) == 2 else _MAJORITY_FMR
    min_score = max(calibration.min_mated_score, calibration.compute_score_at(fmr))
    largest_match_count = (vectors @ vectors.T >= min_score).sum(axis=1).max()
    return bool(2 * largest_match_count <= len(vectors))


def find_outliers(
    pipeline_config: PipelineConfig, templates: Sequence[Template], enrolled: Sequence[Template] = ()
) -> list[int]:
    """Indices of `templates` that show another person than `enrolled`, or without those, the majority."""
    if not templates or len(templates) + len(enrolled) < 2:
        return []
    vectors = normalize_vectors(np.stack([*enrolled, *templates]))
    indices = np.arange(len(vectors))
    leave_one_out_scores = np.einsum("ij,ij->i", vectors, normalize_vectors(vectors.sum(axis=0) - vectors))
    # Photos taken years apart score lower than photos of one session, so the limit adapts to the set.
    calibration = load_calibration(pipeline_config)
    adaptive_score = _MIN_RATIO_TO_MEDIAN * float(np.median(leave_one_out_scores))
    min_score = max(
        calibration.min_mated_score, min(adaptive_score, calibration.compute_score_at(_OUTLIER_FMR))
    )
    seed_mask = indices < len(enrolled) if enrolled else indices == leave_one_out_scores.argmax()
    inlier_mask = _expand_cluster(seed_mask, vectors, min_score)
    # Photos of another session, such as one with glasses, can fail individually and match as a cluster.
    pending_mask = ~inlier_mask
    while pending_mask.any():
        cluster_mask = _expand_cluster(
            indices == pending_mask.argmax(), vectors * pending_mask[:, None], min_score
        )
        score = compute_cosine(vectors[cluster_mask].sum(axis=0), vectors[inlier_mask].sum(axis=0))
        if cluster_mask.sum() > 1 and score >= min(min_score, compute_same_face_score(pipeline_config)):
            inlier_mask = _expand_cluster(inlier_mask | cluster_mask, vectors, min_score)
        pending_mask &= ~(cluster_mask | inlier_mask)
    return np.flatnonzero(~inlier_mask[len(enrolled) :]).tolist()


def _expand_cluster(seed_mask: Floats, vectors: Floats, min_score: float) -> Floats:
    """Greedily add to `seed_mask` each vector that scores `min_score` against its mean."""
    mask = seed_mask.copy()
    while not mask.all():
        scores = np.where(mask, -np.inf, vectors @ normalize_vectors(vectors[mask].sum(axis=0)))
        if scores.max() < min_score:
            break
        mask[scores.argmax()] = True
    return mask
