"""FPIR and FNIR of whole attempts at default thresholds, over randomly drawn sites."""

from dataclasses import dataclass
from itertools import batched
from typing import Self

import numpy as np

from edgeface.biometrics.thresholds import MAX_TRIES, compute_calibrated_threshold, compute_threshold
from edgeface.vision.arrays import Floats, Template
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import normalize_vectors
from tools.accuracy.photos import ENROLLED, TemplateSet, group_photo_indices

_SITE_COUNT = 300


@dataclass(frozen=True)
class AttemptScores:
    """Every attempt against every subject's reference, which is built from their first `ENROLLED` photos.

    An attempt tries up to `MAX_TRIES` consecutive photos, each alone and averaged with the earlier ones.
    """

    references: Template
    scores: Floats
    """(attempts, subjects): the best score of the attempt's tries."""
    subject_indices: Floats
    """(attempts,)"""
    is_enrolled: Floats
    """(attempts,): whether the attempt's photos are in its subject's reference."""

    @classmethod
    def from_template_set(cls, template_set: TemplateSet) -> Self:
        groups = group_photo_indices(template_set.subject_indices)
        references = np.concatenate(
            [template_set.build_references(group[None, :ENROLLED]) for group in groups]
        )
        unit_references = normalize_vectors(references).T
        rows = []
        for subject, group in enumerate(groups):
            for attempt_index, indices in enumerate(batched(group, MAX_TRIES, strict=False)):
                probes = normalize_vectors(template_set.templates[list(indices)])
                tries = np.vstack([probes, normalize_vectors(probes.cumsum(axis=0))])
                rows.append(((tries @ unit_references).max(axis=0), subject, attempt_index == 0))
        return cls(references, *map(np.array, zip(*rows, strict=True)))

    def select_subjects(self, mask: Floats) -> Self:
        """Only the subjects in the boolean `mask`, as members and as strangers."""
        rows = mask[self.subject_indices]
        subject_indices = (np.cumsum(mask) - 1)[self.subject_indices[rows]]
        return type(self)(
            self.references[mask], self.scores[rows][:, mask], subject_indices, self.is_enrolled[rows]
        )

    @property
    def non_mated_scores(self) -> Floats:
        return np.asarray(self.scores[self.subject_indices[:, None] != np.arange(len(self.references))])


def simulate_sites(
    pipeline_config: PipelineConfig, attempts: AttemptScores, size: int
) -> tuple[float, float]:
    """The mean FPIR and FNIR of seeded sites of `size` members. All other subjects are strangers."""
    random = np.random.default_rng(0)
    is_false_accept, is_false_reject = [], []
    for _ in range(_SITE_COUNT):
        members = random.permutation(len(attempts.references))[:size]
        scores = attempts.scores[:, members]
        is_match = scores.max(axis=1) >= compute_threshold(pipeline_config, attempts.references[members])
        is_correct = is_match & (members[scores.argmax(axis=1)] == attempts.subject_indices)
        is_member = np.isin(attempts.subject_indices, members)
        is_false_accept.append(is_match[~is_member])
        is_false_reject.append(~is_correct[is_member & ~attempts.is_enrolled])
    false_accepts, false_rejects = np.concatenate(is_false_accept), np.concatenate(is_false_reject)
    return float(false_accepts.mean()), float(false_rejects.sum() / max(len(false_rejects), 1))


def count_false_matches(pipeline_config: PipelineConfig, attempts: AttemptScores, size: int) -> int:
    """How many non-mated attempt-reference pairs reach the lowest default threshold for `size` members."""
    return int(np.sum(attempts.non_mated_scores >= compute_calibrated_threshold(pipeline_config, size)))
