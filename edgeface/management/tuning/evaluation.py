"""How well a template separates the people in a set of labelled photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeface.biometrics import metrics
from edgeface.biometrics.bounds import Estimate, Rate
from edgeface.biometrics.gallery import build_reference
from edgeface.biometrics.metrics import NO_MATCH_SCORE, TooFewTrialsError
from edgeface.biometrics.thresholds import compute_threshold
from edgeface.errors import EdgefaceError
from edgeface.management.tuning.analysis import Analysis
from edgeface.management.tuning.attempts import (
    ATTEMPT,
    UNKNOWN_PERSON,
    Attempts,
    get_best_non_mated,
    get_mated_scores,
)
from edgeface.management.tuning.history import History
from edgeface.management.tuning.measurement import analyze_history
from edgeface.vision.arrays import Floats, Template
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import normalize_vectors

COMPARED_FPIRS = (0.01, 0.001)
_MAX_PAIR_COUNT = 2_000_000
_PROBE_BATCH_SIZE = 500


@dataclass(frozen=True)
class SubjectPhotos:
    name: str
    enrolled: list[Path]
    probes: list[Path]


@dataclass(frozen=True)
class Evaluation:
    analysis: Analysis
    """Open-set identification. Its subject ids are the subjects' names."""
    pipeline_config: PipelineConfig
    no_face_count: int
    far: Estimate
    frr: Estimate
    eer: float
    rank_one: Estimate
    fnir_by_fpir: dict[float, Estimate | None]
    """For each of COMPARED_FPIRS. None where there are too few photos to observe that rate."""


def evaluate_templates(
    pipeline_config: PipelineConfig,
    subjects: Sequence[SubjectPhotos],
    templates: Mapping[Path, Template | None],
) -> Evaluation:
    """`templates` has None for a photo with no face, which counts as refused, and omits an unreadable one."""
    members, references = _enroll_subjects(subjects, templates)
    trials = [
        (index, path)
        for index, subject in enumerate(subjects)
        for path in subject.probes
        if path in templates
    ]
    attempts = np.zeros(len(trials), ATTEMPT)
    attempts["person"] = [index for index, _ in trials]
    # A subject who failed to enroll is still a member: one who is always refused.
    attempts["enrolled"] = [bool(subjects[index].enrolled) for index, _ in trials]
    threshold = compute_threshold(pipeline_config, references)
    attempts["threshold"], attempts["gallery_size"], attempts["tries"] = threshold, len(members), 1
    probes = [templates[path] for _, path in trials]
    own_scores, non_mated_scores, false_match_counts = _search_gallery(attempts, probes, members, references)
    if not np.isfinite(own_scores).any():
        raise EdgefaceError(
            f"With {pipeline_config.template}, no face was found in the members' other photos."
        )

    people, is_member = attempts["person"], attempts["enrolled"]
    comparison_counts = (len(members) - np.isin(people, members)) * ~attempts["not_acquired"]
    counts = (
        np.bincount(people, each).astype(int).tolist() for each in (false_match_counts, comparison_counts)
    )
    rank_errors = metrics.compute_false_non_match_rate(
        get_mated_scores(attempts)[is_member], -2, people[is_member]
    )
    analysis = analyze_history(
        History(attempts, [subject.name for subject in subjects], ["photos"], np.zeros(len(subjects))),
        pipeline_config,
        gallery_size=len(members),
        threshold=threshold,
        calibrated=threshold,
        target=pipeline_config.default_fpir,
        max_tries=1,
    )
    return Evaluation(
        analysis,
        pipeline_config,
        no_face_count=sum(template is None for template in templates.values()),
        far=Rate.from_counts(*counts).to_estimate(),
        frr=metrics.compute_false_non_match_rate(
            own_scores[is_member], threshold, people[is_member]
        ).to_estimate(),
        eer=metrics.compute_equal_error_rate(own_scores[is_member], non_mated_scores)[0],
        rank_one=rank_errors.compute_complement().to_estimate(),
        fnir_by_fpir={fpir: _compute_fnir_at(fpir, attempts) for fpir in COMPARED_FPIRS},
    )


def _enroll_subjects(
    subjects: Sequence[SubjectPhotos], templates: Mapping[Path, Template | None]
) -> tuple[Floats, Template]:
    """Return the indices of the subjects who could be enrolled, and their references."""
    references = {}
    for index, subject in enumerate(subjects):
        if usable := [template for template in map(templates.get, subject.enrolled) if template is not None]:
            references[index] = build_reference(usable)
    if len(references) < 2:
        raise EdgefaceError("Faces were found for fewer than two people. A face needs some margin around it.")
    return np.array(list(references)), np.stack(list(references.values()))


def _search_gallery(
    attempts: Attempts, probes: Sequence[Template | None], members: Floats, references: Template
) -> tuple[Floats, Floats, Floats]:
    """Store the two nearest members in each of `attempts`.

    Return each probe's score against its own reference, a uniform sample of the non-mated scores, and each
    probe's number of false matches.
    """
    attempts["not_acquired"] = [probe is None for probe in probes]
    attempts["nearest"] = attempts["runner_up"] = UNKNOWN_PERSON
    attempts["score"] = attempts["runner_up_score"] = NO_MATCH_SCORE
    own_scores, false_match_counts = np.full(len(probes), NO_MATCH_SCORE), np.zeros(len(probes), int)
    face_rows, directions = np.flatnonzero(~attempts["not_acquired"]), normalize_vectors(references)
    sampling_rate = min(1.0, _MAX_PAIR_COUNT / max(1, len(face_rows) * len(members)))
    random, samples = np.random.default_rng(0), []
    for start in range(0, len(face_rows), _PROBE_BATCH_SIZE):
        rows = face_rows[start : start + _PROBE_BATCH_SIZE]
        scores = normalize_vectors(np.array([probes[row] for row in rows.tolist()])) @ directions.T
        is_mated = attempts["person"][rows, None] == members
        own_scores[rows] = np.where(is_mated, scores, NO_MATCH_SCORE).max(axis=1)
        false_match_counts[rows] = ((scores >= attempts["threshold"][0]) & ~is_mated).sum(axis=1)
        samples.append(scores[~is_mated & (random.random(scores.shape) < sampling_rate)])
        top = np.argpartition(-scores, (0, 1), axis=1)[:, :2]
        attempts["nearest"][rows], attempts["runner_up"][rows] = members[top].T
        attempts["score"][rows], attempts["runner_up_score"][rows] = np.take_along_axis(scores, top, 1).T
    return own_scores, np.concatenate([[], *samples]), false_match_counts


def _compute_fnir_at(fpir: float, attempts: Attempts) -> Estimate | None:
    try:
        threshold = metrics.find_threshold_at_rate(
            get_best_non_mated(attempts)[1][~attempts["not_acquired"]], fpir
        )
    except TooFewTrialsError:
        return None
    members = attempts[attempts["enrolled"]]
    return metrics.compute_false_non_match_rate(
        get_mated_scores(members), threshold, members["person"]
    ).to_estimate()
