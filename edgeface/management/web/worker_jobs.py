"""The jobs of `WorkerPool`. Each imports its services itself, so that only the child loads OpenCV."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from edgeface.errors import EdgefaceError
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.plan import ImportPlan
from edgeface.management.services.photo_results import Enrollment, EnrollmentStatus
from edgeface.site.database import Site
from edgeface.vision.pipeline_config import PipelineConfig

if TYPE_CHECKING:
    from edgeface.management.services.enrollment import Photo

type EnrollmentReport = tuple[Enrollment, list[str]]
"""The photos' results, and a warning for each member whom they resemble."""


def enroll_files(
    site: Site, subject_id: str, files: Sequence[tuple[str, bytes]], trust: bool
) -> EnrollmentReport:
    """`files` holds each photo's label and content."""
    from edgeface.management.services.enrollment import Photo

    return _enroll_photos(site, subject_id, [Photo(*file) for file in files], trust)


def enroll_frames(site: Site, subject_id: str, jpegs: Sequence[bytes], trust: bool) -> EnrollmentReport:
    from edgeface.management.services.photo_sources import select_from_frames
    from edgeface.management.services.templates import require_pipeline_config
    from edgeface.vision.image_files import load_photo

    photos = select_from_frames(site, require_pipeline_config(site), map(load_photo, jpegs), "webcam")
    return _enroll_photos(site, subject_id, photos, trust)


def enroll_from_door(site: Site, subject_id: str, door_name: str, trust: bool) -> EnrollmentReport:
    from edgeface.management.services.photo_sources import capture_from_door
    from edgeface.management.services.templates import require_pipeline_config

    return _enroll_photos(
        site, subject_id, capture_from_door(site, require_pipeline_config(site), door_name), trust
    )


def _enroll_photos(site: Site, subject_id: str, photos: Sequence["Photo"], trust: bool) -> EnrollmentReport:
    from edgeface.management.services.enrollment import enroll_photos
    from edgeface.management.services.identification import find_look_alikes

    enrollment = enroll_photos(site, subject_id, photos, trust=trust)
    pairs = find_look_alikes(site, [subject_id]) if enrollment.count(EnrollmentStatus.ENROLLED) else []
    return enrollment, [str(pair) for pair in pairs]


@dataclass(frozen=True)
class ImportPreview:
    """Either an upload's plan, or the error that prevents one and the choices that resolve it."""

    plan: ImportPlan | None = None
    pickled_source: bytes | None = None
    """An `ImportSource`. Unpickling it loads OpenCV."""
    error: str | None = None
    example_values: dict[str, str] = field(default_factory=dict)
    field_choices: Sequence[str] = ()
    sheet_names: Sequence[str] = ()


def preview_import(site: Site, upload_directory: Path, options: ImportOptions) -> ImportPreview:
    from edgeface.management.importing import importer
    from edgeface.management.importing.tables import SheetChoiceError, UnmappedColumnsError

    try:
        source = importer.parse_import(site, importer.find_upload_source(upload_directory), options)
        return ImportPreview(importer.plan_import(site, source), pickle.dumps(source))
    except UnmappedColumnsError as error:
        message = "Some columns are not recognized. Choose what each one holds, or ignore it."
        return ImportPreview(
            error=message, example_values=dict(error.columns), field_choices=list(error.fields)
        )
    except SheetChoiceError as error:
        message = "The workbook has several sheets. Choose one."
        return ImportPreview(error=message, sheet_names=list(error.sheet_names))
    except EdgefaceError as error:
        message = str(error).replace(f"{upload_directory}/", "")
        return ImportPreview(error=message.replace(str(upload_directory), "the upload"))


def apply_import(site: Site, pickled_source: bytes, fingerprint: str) -> str | ImportPlan:
    """Return the import's summary or, if `fingerprint` is outdated and nothing was imported, the new plan."""
    from edgeface.management.importing import importer

    source = pickle.loads(pickled_source)
    try:
        return importer.apply_import(site, source, fingerprint).summary
    except importer.PlanChangedError:
        return importer.plan_import(site, source)


def change_template(
    site: Site, config: PipelineConfig, models_directory: Path | None
) -> tuple[int, list[str]]:
    """Return the sample count and the warnings."""
    from edgeface.management.services import templates

    warnings: list[str] = []
    return templates.change_template(site, config, models_directory, warn=warnings.append), warnings
