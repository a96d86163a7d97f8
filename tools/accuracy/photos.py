"""Open-set identification of single photos."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from edgeface.biometrics.gallery import build_reference
from edgeface.biometrics.metrics import find_threshold_at_rate
from edgeface.biometrics.thresholds import compute_threshold
from edgeface.management.sampling import probe_photos
from edgeface.vision.arrays import Floats, Template
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import normalize_vectors
from tools.people import People

ENROLLED = 5
"""Photos per reference."""
NO_FACE_SCORE = -1e9
_GALLERY_COUNT = 40
_MAX_GALLERY_SIZE = 100

type Scorer = Callable[[Floats], Floats]
"""Maps enrolled photo indices (members, photos per member) to scores (all photos, members)."""


@dataclass(frozen=True)
class TemplateSet:
    templates: Template
    """(photos, 256), grouped by subject. A row is zero if no face was found."""
    subject_indices: Floats
    """(photos,)"""

    @classmethod
    def from_people(cls, pipeline_config: PipelineConfig, models: Path, people: People) -> Self:
        probes = probe_photos(pipeline_config, models, list_paths(people))
        rows = [probe if isinstance(probe, np.ndarray) else np.zeros(256, np.int8) for probe in probes]
        return cls(np.array(rows), build_subject_indices(people))

    def build_references(self, enrolled_indices: Floats) -> Template:
        return np.array([build_reference(list(self.templates[indices])) for indices in enrolled_indices])

    def compute_scores(self, enrolled_indices: Floats) -> Floats:
        """A `Scorer`."""
        references = normalize_vectors(self.build_references(enrolled_indices))
        has_face = self.templates.any(axis=1, keepdims=True)
        return np.where(has_face, normalize_vectors(self.templates) @ references.T, NO_FACE_SCORE)


def list_paths(people: People) -> list[Path]:
    return [path for paths in people.values() for path in paths]


def build_subject_indices(people: People) -> Floats:
    return np.repeat(np.arange(len(people)), [len(paths) for paths in people.values()])


def group_photo_indices(subject_indices: Floats) -> list[Floats]:
    return [np.flatnonzero(subject_indices == subject) for subject in np.unique(subject_indices)]


def draw_galleries(subject_indices: Floats, photo_count: int = ENROLLED) -> Iterator[Floats]:
    """Seeded draws of enrolled photo indices (members, `photo_count`). At most half the subjects enroll."""
    random = np.random.default_rng(0)
    groups = group_photo_indices(subject_indices)
    eligible = [indices for indices in groups if len(indices) > photo_count]
    for _ in range(_GALLERY_COUNT):
        members = random.permutation(len(eligible))[: min(len(groups) // 2, _MAX_GALLERY_SIZE)]
        yield np.array([random.permutation(eligible[member])[:photo_count] for member in members])


def _search_gallery(
    scorer: Scorer, subject_indices: Floats, enrolled_indices: Floats
) -> tuple[Floats, Floats]:
    """The top scores of members' other photos, `NO_FACE_SCORE` unless mated, and of strangers' photos."""
    scores, members = scorer(enrolled_indices), subject_indices[enrolled_indices[:, 0]]
    is_member, top_scores = np.isin(subject_indices, members), scores.max(axis=1)
    mated_scores = np.where(members[scores.argmax(axis=1)] == subject_indices, top_scores, NO_FACE_SCORE)
    is_enrolled = np.isin(np.arange(len(subject_indices)), enrolled_indices)
    return mated_scores[is_member & ~is_enrolled], top_scores[~is_member]


def compute_fnir_at(fpir: float, scorer: Scorer, subject_indices: Floats) -> float:
    """FNIR at the single threshold that gives `fpir` over all drawn galleries."""
    searches = (_search_gallery(scorer, subject_indices, draw) for draw in draw_galleries(subject_indices))
    mated_scores, non_mated_scores = map(np.concatenate, zip(*searches, strict=True))
    return float(np.mean(mated_scores < find_threshold_at_rate(non_mated_scores, fpir)))


def compute_default_fnir(
    pipeline_config: PipelineConfig, template_set: TemplateSet, photo_count: int = ENROLLED
) -> float:
    """FNIR at each drawn gallery's default threshold, with `photo_count` photos per reference."""
    is_refused = [
        _search_gallery(template_set.compute_scores, template_set.subject_indices, draw)[0]
        < compute_threshold(pipeline_config, template_set.build_references(draw))
        for draw in draw_galleries(template_set.subject_indices, photo_count)
    ]
    return float(np.concatenate(is_refused).mean())


def count_rank_one_hits(template_set: TemplateSet) -> list[int]:
    """For each photo index, how many subjects that photo identifies when all their others are enrolled."""
    indices = np.array(group_photo_indices(template_set.subject_indices))
    top_subjects = (
        template_set.compute_scores(np.delete(indices, column, axis=1))[indices[:, column]].argmax(axis=1)
        for column in range(indices.shape[1])
    )
    return [int(np.sum(subjects == np.arange(len(indices)))) for subjects in top_subjects]
