"""Each subject's face chips and templates, and the reference computed from them."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from edgeface.biometrics.gallery import build_reference
from edgeface.errors import EdgefaceError
from edgeface.site.database import Site
from edgeface.site.erasure import rewrite_personal_tables
from edgeface.site.names import NotFoundError
from edgeface.site.retired_identifiers import IdentifierKind, record_retired_identifiers
from edgeface.site.revisions import track_changes
from edgeface.vision.arrays import Template

type TemplatesById = dict[int, Template]
_SAMPLES_WITH_DATA = "samples JOIN sample_data ON sample_id = id"


@dataclass(frozen=True)
class NewSample:
    digest: str
    quality: float
    template: Template
    chip: bytes


@dataclass(frozen=True)
class StoredSample:
    id: int
    added_at: float
    quality: float


def stack_vectors(vectors: Sequence[bytes]) -> Template:
    """Return the stored `vectors` as an int8 array of shape (count, width)."""
    width = len(vectors[0]) if vectors else 0
    if any(len(vector) != width for vector in vectors):
        raise EdgefaceError(
            "The stored templates differ in size. Set the template again "
            "(Settings, or `edgeface-enroll template`)."
        )
    return np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), width)


def require_extractor(site: Site, extractor_id: str) -> None:
    """Raise EdgefaceError unless the site's templates come from `extractor_id`. Others are not comparable."""
    if site.get_setting("extractor_id") != extractor_id:
        raise EdgefaceError("The site's template changed while the photos were being read. Try again.")


def add_samples(site: Site, subject_id: str, samples: Iterable[NewSample], extractor_id: str) -> None:
    with track_changes(site) as db:
        require_extractor(site, extractor_id)
        for sample in samples:
            sample_id = db.execute(
                "INSERT INTO samples (subject_id, digest, added_at, quality) VALUES (?, ?, ?, ?)",
                (subject_id, sample.digest, time.time(), sample.quality),
            ).lastrowid
            db.execute(
                "INSERT INTO sample_data (sample_id, template, chip) VALUES (?, ?, ?)",
                (sample_id, sample.template.tobytes(), sample.chip),
            )
        _update_reference(site, subject_id)


def remove_samples(site: Site, subject_id: str, sample_ids: Iterable[int]) -> None:
    with track_changes(site) as db:
        rows = [(subject_id, sample_id) for sample_id in sample_ids]
        query = "DELETE FROM samples WHERE subject_id = ? AND id = ? RETURNING digest"
        digests = [digest for row in rows for (digest,) in db.execute(query, row).fetchall()]
        record_retired_identifiers(site, subject_id, IdentifierKind.PHOTO, digests)
        _update_reference(site, subject_id)
    if not site.db.in_transaction:
        rewrite_personal_tables(site)


def get_sample_owners(site: Site) -> dict[int, str]:
    """Return the subject id of every sample, by sample id."""
    return dict(site.db.execute("SELECT id, subject_id FROM samples").fetchall())


def replace_templates(site: Site, templates: TemplatesById) -> int:
    """Replace every sample's template with `templates[sample_id]`. Return the sample count."""
    with track_changes(site) as db:
        owners = get_sample_owners(site)
        rows = ((templates[sample_id].tobytes(), sample_id) for sample_id in owners)
        db.executemany("UPDATE sample_data SET template = ? WHERE sample_id = ?", rows)
        for subject_id in dict.fromkeys(owners.values()):
            _update_reference(site, subject_id)
    return len(owners)


def _update_reference(site: Site, subject_id: str) -> None:
    templates = load_templates(site, subject_id)
    site.db.execute("DELETE FROM face_references WHERE subject_id = ?", (subject_id,))
    if len(templates):
        vector = build_reference(list(templates)).tobytes()
        site.db.execute("INSERT INTO face_references VALUES (?, ?)", (subject_id, vector))


def list_samples(site: Site, subject_id: str) -> list[StoredSample]:
    query = "SELECT id, added_at, quality FROM samples WHERE subject_id = ? ORDER BY id"
    return [StoredSample(*row) for row in site.db.execute(query, (subject_id,))]


def get_digests(site: Site, subject_id: str) -> set[str]:
    return {
        row[0] for row in site.db.execute("SELECT digest FROM samples WHERE subject_id = ?", (subject_id,))
    }


def load_templates(site: Site, subject_id: str) -> Template:
    query = f"SELECT template FROM {_SAMPLES_WITH_DATA} WHERE subject_id = ? ORDER BY id"
    return stack_vectors([row[0] for row in site.db.execute(query, (subject_id,))])


def load_chip(site: Site, subject_id: str, sample_id: int) -> bytes:
    """Return one stored chip as a JPEG, or raise NotFoundError."""
    query = f"SELECT chip FROM {_SAMPLES_WITH_DATA} WHERE subject_id = ? AND id = ?"
    row = site.db.execute(query, (subject_id, sample_id)).fetchone()
    if row is None:
        raise NotFoundError("That photo has been removed.")
    return bytes(row[0])


def load_references(site: Site) -> tuple[tuple[str, ...], Template]:
    """Return the ids of the subjects with a face, and their references, of shape (count, width)."""
    rows = site.db.execute("SELECT subject_id, vector FROM face_references").fetchall()
    return tuple(row[0] for row in rows), stack_vectors([row[1] for row in rows])
