"""Enrolling photos, with a result for each photo."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgeface.biometrics.consistency import find_outliers, has_mixed_identities
from edgeface.errors import EdgefaceError
from edgeface.management.progress import Progress, ignore_progress
from edgeface.management.sampling import sample_photos
from edgeface.management.services.people import PersonUpdate, create_person, update_person
from edgeface.management.services.photo_results import Enrollment, EnrollmentStatus, PhotoResult
from edgeface.management.services.templates import require_pipeline_config
from edgeface.site import faces
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.name_keys import clean_name
from edgeface.site.people import Person, get_person
from edgeface.vision.extractor_id import compute_extractor_id
from edgeface.vision.image_files import MAX_BYTES
from edgeface.vision.pipeline import Sample
from edgeface.vision.pipeline_config import PipelineConfig

OUTLIER_CAUSE = "it seems to show someone else: the face is unlike the other photos"
MIXED_IDENTITIES_CAUSE = "the photos seem to show different people"


@dataclass(frozen=True)
class Photo:
    label: str
    source: Path | bytes | Sample | EdgefaceError
    """A file or its content. For a video, an extracted sample or the reason why there is none."""


@dataclass(slots=True)
class HashedPhoto:
    label: str
    digest: str
    """The SHA-256 of the file, or empty if it cannot be read."""
    content: Path | bytes | Sample | EdgefaceError
    """`extract_samples` replaces a file with its sample or error."""


def enroll_photos(
    site: Site,
    subject_id: str,
    photos: Sequence[Photo],
    *,
    update: PersonUpdate | None = None,
    trust: bool = False,
    progress: Progress = ignore_progress,
) -> Enrollment:
    """Add `photos` to a person, and apply `update` if any photo is usable. `trust` keeps outliers.

    Raise EdgefaceError, storing nothing, if the person is removed or withdraws consent in the meantime.
    """
    update = update or {}
    person = get_person(site, subject_id)
    if not update.get("consent_day"):
        _require_no_withdrawal(person)
    pipeline_config, hashed_photos = require_pipeline_config(site), hash_photos(photos)
    known_digests = faces.get_digests(site, subject_id)
    extract_samples(
        site, pipeline_config, (p for p in hashed_photos if p.digest not in known_digests), progress
    )
    with site.write():
        current = get_person(site, subject_id)
        if not person.consent_withdrawn:
            _require_no_withdrawal(current)
        results, samples = evaluate_photos(site, pipeline_config, subject_id, hashed_photos, trust)
        enrollment = Enrollment(current.name, subject_id, results)
        if not enrollment.failed:
            update_person(site, subject_id, update)
            store_samples(site, pipeline_config, subject_id, samples)
    return enrollment


def enroll_new_person(
    site: Site,
    name: str,
    photos: Sequence[Photo],
    *,
    update: PersonUpdate | None = None,
    trust: bool = False,
    progress: Progress = ignore_progress,
) -> Enrollment:
    """Create a person with `photos` and `update`, unless no photo is usable."""
    name, pipeline_config, hashed_photos = (
        clean_name(name),
        require_pipeline_config(site),
        hash_photos(photos),
    )
    extract_samples(site, pipeline_config, hashed_photos, progress)
    results, samples = evaluate_photos(site, pipeline_config, None, hashed_photos, trust)
    if not samples:
        return Enrollment(name, None, results)
    with site.write():
        subject_id = create_person(site, name, update)
        store_samples(site, pipeline_config, subject_id, samples)
    return Enrollment(name, subject_id, results)


def _require_no_withdrawal(person: Person) -> None:
    if person.consent_withdrawn:
        raise EdgefaceError(
            f"{person.name} has withdrawn consent, so no photo was stored. Record their consent first."
        )


def hash_photos(photos: Iterable[Photo]) -> list[HashedPhoto]:
    return [HashedPhoto(photo.label, _compute_digest(photo.source), photo.source) for photo in photos]


def _compute_digest(source: Path | bytes | Sample | EdgefaceError) -> str:
    """Return an empty string for an unreadable file. Decoding it reports the cause."""
    if isinstance(source, EdgefaceError):
        return ""
    if not isinstance(source, Path):
        return hashlib.sha256(source if isinstance(source, bytes) else source.chip).hexdigest()
    try:
        return (
            hashlib.sha256(source.read_bytes()).hexdigest() if 0 < source.stat().st_size <= MAX_BYTES else ""
        )
    except OSError:
        return ""


def extract_samples(
    site: Site, pipeline_config: PipelineConfig, photos: Iterable[HashedPhoto], progress: Progress
) -> None:
    """Replace each photo's file with its sample or error, on every core. Call it outside a transaction."""
    pending = [(photo, photo.content) for photo in photos if isinstance(photo.content, Path | bytes)]
    if not pending:
        return
    results = sample_photos(pipeline_config, site.models_directory, [source for _, source in pending])
    for (photo, _), result in zip(pending, progress(results, "Reading photos", len(pending)), strict=True):
        photo.content = result


def evaluate_photos(
    site: Site,
    pipeline_config: PipelineConfig,
    subject_id: str | None,
    photos: Sequence[HashedPhoto],
    trust: bool,
) -> tuple[list[PhotoResult], list[faces.NewSample]]:
    """Return each photo's result and the samples to store. `subject_id` is None for a new person."""
    known_digests = faces.get_digests(site, subject_id) if subject_id else set()
    new_samples = {
        photo.digest: photo.content
        for photo in photos
        if isinstance(photo.content, Sample) and photo.digest not in known_digests
    }
    causes = {} if trust else _find_identity_errors(site, pipeline_config, subject_id, new_samples)
    results, samples = [], []
    for photo in photos:
        if photo.digest in known_digests:
            results.append(PhotoResult(photo.label, EnrollmentStatus.KNOWN))
        elif isinstance(sample := photo.content, Sample) and photo.digest not in causes:
            known_digests.add(photo.digest)
            samples.append(faces.NewSample(photo.digest, sample.quality, sample.template, sample.chip))
            results.append(PhotoResult(photo.label, EnrollmentStatus.ENROLLED, quality=sample.quality))
        else:
            error = sample if isinstance(sample, EdgefaceError) else "the person changed meanwhile; try again"
            results.append(
                PhotoResult(photo.label, EnrollmentStatus.REFUSED, causes.get(photo.digest, str(error)))
            )
    return results, samples


def _find_identity_errors(
    site: Site, pipeline_config: PipelineConfig, subject_id: str | None, samples: Mapping[str, Sample]
) -> dict[str, str]:
    """Return the cause of refusal for each sample that shows another person, by digest."""
    if not samples:
        return {}
    faces.require_extractor(site, compute_extractor_id(pipeline_config))
    enrolled_templates = list(faces.load_templates(site, subject_id)) if subject_id else []
    digests, templates = list(samples), [sample.template for sample in samples.values()]
    if not enrolled_templates and has_mixed_identities(pipeline_config, templates):
        return dict.fromkeys(digests, MIXED_IDENTITIES_CAUSE)
    outliers = find_outliers(pipeline_config, templates, enrolled_templates)
    return {digests[index]: OUTLIER_CAUSE for index in outliers}


def store_samples(
    site: Site, pipeline_config: PipelineConfig, subject_id: str, samples: Sequence[faces.NewSample]
) -> None:
    if samples:
        faces.add_samples(site, subject_id, samples, compute_extractor_id(pipeline_config))
        record_change(site, "photo.add", f"count: {len(samples)}", subject_id=subject_id)
