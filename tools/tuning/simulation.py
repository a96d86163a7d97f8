"""A site of any size with simulated scores, whose true error rates are known."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.access.reasons import Reason
from edgeface.biometrics.thresholds import MAX_TRIES
from edgeface.management.services.sites import create_site
from edgeface.site.bundles import build_gallery
from edgeface.site.database import Site
from edgeface.site.faces import NewSample, add_samples
from edgeface.site.people import add_person
from edgeface.vision.arrays import Floats
from edgeface.vision.pipeline_config import TemplateKind
from edgeface.vision.vectors import quantize_vectors


def create_simulated_site(directory: Path, member_count: int) -> Site:
    site = create_site(directory, TemplateKind.LBP, time_zone="UTC")
    add_members(site, member_count)
    return site


def add_members(site: Site, count: int) -> None:
    first_index, extractor_id = len(build_gallery(site)), site.get_setting("extractor_id")
    templates = quantize_vectors(np.random.default_rng(first_index).normal(size=(count, 256)))
    with site.write():
        for index, template in enumerate(templates, start=first_index):
            sample = NewSample(str(index), 1.0, template, b"")
            add_samples(site, add_person(site, f"Member {index}"), [sample], extractor_id)


def draw_stranger_scores(
    random: np.random.Generator, people: int, visit_count: int, mean_score: float
) -> Floats:
    """Return every try's best score, shaped (person, visit, try), correlated by person and by visit."""
    shapes = (people, 1, 1), (people, visit_count, 1), (people, visit_count, MAX_TRIES)
    return np.asarray(mean_score + sum(random.normal(0, 0.025, shape) for shape in shapes))


def iter_visit_events(
    site: Site, visit_count: int, non_mated_margin: float = 0.25, seed: int = 0
) -> Iterator[Event]:
    """Every member comes `visit_count` times, and shows a card when refused.

    Their non-mated scores are centred `non_mated_margin` below the threshold.
    """
    gallery, random = build_gallery(site), np.random.default_rng(seed)
    ids, threshold, size = gallery.subject_ids, gallery.threshold, len(gallery)
    non_mated = draw_stranger_scores(random, size, visit_count, threshold - non_mated_margin)
    mated = (
        threshold + random.normal(0.12, 0.06, (size, 1, 1)) + random.normal(0, 0.05, (size, visit_count, 1))
    )
    mated = np.minimum(mated + random.normal(0, 0.02, non_mated.shape), 0.99)
    is_match = np.maximum(mated, non_mated) >= threshold
    tries = np.where(is_match.any(axis=2), is_match.argmax(axis=2) + 1, MAX_TRIES)
    is_tried = np.arange(MAX_TRIES) < tries[..., None]
    mated, non_mated = (np.where(is_tried, scores, -1).max(axis=2) for scores in (mated, non_mated))
    now = time.time()
    for track, (visit, person) in enumerate(np.ndindex(visit_count, size)):
        ranked = sorted(
            [(mated[person, visit], ids[person]), (non_mated[person, visit], ids[person - 1])], reverse=True
        )
        nearest = [(subject_id, float(score)) for score, subject_id in ranked]
        face = FaceEvidence(
            gallery.extractor_id, threshold, size, track, int(tries[person, visit]), *nearest[0], *nearest[1]
        )
        yield from _build_events(face, ids[person], now + track)


def _build_events(face: FaceEvidence, subject_id: str, at: float) -> Sequence[Event]:
    if (face.score or 0) >= face.threshold:
        return [Event(Kind.GRANTED, at, method=Method.FACE, subject_id=face.nearest_id, face=face)]
    return [
        Event(Kind.DENIED, at, method=Method.FACE, reason=Reason.UNKNOWN_FACE, face=face),
        Event(Kind.GRANTED, at, method=Method.CARD, subject_id=subject_id, face=face),
    ]
