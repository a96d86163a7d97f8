"""Searching the site's own gallery: for a photo, and for members who look alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeface.biometrics.thresholds import compute_look_alike_score
from edgeface.errors import EdgefaceError
from edgeface.management.sampling import probe_photos
from edgeface.management.services.templates import require_pipeline_config
from edgeface.site.bundles import build_gallery
from edgeface.site.database import Site
from edgeface.site.faces import load_references, load_templates
from edgeface.site.people import get_names_by_id
from edgeface.storage.database import run_transaction
from edgeface.vision.vectors import normalize_vectors

_PROBE_BATCH_SIZE = 256


@dataclass(frozen=True)
class Identification:
    threshold: float
    match: str | None = None
    nearest: str | None = None
    score: float | None = None
    error: str | None = None
    """Why the file could not be read."""
    face_found: bool = False

    def __str__(self) -> str:
        if not self.face_found:
            return self.error or "no face found"
        if self.score is None:
            return "no match (nobody is enrolled)"
        scores = f"score {self.score:.3f}, threshold {self.threshold:.3f}"
        return f"{self.match} ({scores})" if self.match else f"no match (nearest {self.nearest}, {scores})"


@dataclass(frozen=True)
class LookAlike:
    name: str
    other: str
    score: float

    def __str__(self) -> str:
        return (
            f"{self.name} resembles {self.other} (score {self.score:.2f}). If they are one person, "
            "remove one. If not, a door may mix them up: consider face+card or face+pin."
        )


def identify_photos(site: Site, paths: Sequence[Path]) -> Iterator[Identification]:
    """Yield one result for each file, in order, for its largest face."""
    with run_transaction(site.db, write=False):
        pipeline_config, gallery, names = (
            require_pipeline_config(site),
            build_gallery(site),
            get_names_by_id(site),
        )
    for probe in probe_photos(pipeline_config, site.models_directory, paths):
        if probe is None or isinstance(probe, EdgefaceError):
            yield Identification(gallery.threshold, error=None if probe is None else str(probe))
            continue
        nearest = gallery.search(probe)
        match = gallery.match(nearest)
        yield Identification(
            gallery.threshold,
            match=names[match.subject_id] if match else None,
            nearest=names[nearest[0].subject_id] if nearest else None,
            score=nearest[0].score if nearest else None,
            face_found=True,
        )


def find_look_alikes(site: Site, subject_ids: Sequence[str]) -> list[LookAlike]:
    """Return the other members whom these people's photos come close to matching."""
    with run_transaction(site.db, write=False):
        ids, references = load_references(site)
        if len(ids) < 2:
            return []
        min_score = compute_look_alike_score(site.pipeline_config, len(ids))
        names, rows = get_names_by_id(site), {subject_id: row for row, subject_id in enumerate(ids)}
        probes = [
            (subject_id, template)
            for subject_id in subject_ids
            if subject_id in rows
            for template in load_templates(site, subject_id)
        ]
    directions = normalize_vectors(references).T
    pairs: dict[frozenset[str], LookAlike] = {}
    for start in range(0, len(probes), _PROBE_BATCH_SIZE):
        owners, templates = zip(*probes[start : start + _PROBE_BATCH_SIZE], strict=True)
        scores = normalize_vectors(np.stack(templates)) @ directions
        scores[np.arange(len(owners)), [rows[owner] for owner in owners]] = -1
        for owner, row, score in zip(owners, scores.argmax(axis=1), scores.max(axis=1), strict=True):
            pair = frozenset((owner, ids[row]))
            if score >= (pairs[pair].score if pair in pairs else min_score):
                pairs[pair] = LookAlike(names[owner], names[ids[row]], float(score))
    return list(pairs.values())
