"""Enrolling photos and printing their results, for `add` and `import`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from edgeface.commandline import (
    print_json,
    print_message,
    print_warning,
    track_progress,
)
from edgeface.errors import EdgefaceError
from edgeface.management.services.enrollment import (
    MIXED_IDENTITIES_CAUSE,
    OUTLIER_CAUSE,
    Photo,
    enroll_new_person,
    enroll_photos,
)
from edgeface.management.services.identification import find_look_alikes
from edgeface.management.services.people import (
    PersonUpdate,
)
from edgeface.management.services.photo_results import EnrollmentStatus, PhotoResult
from edgeface.management.services.templates import require_pipeline_config
from edgeface.site.database import Site


def collect_photos(site: Site, paths: list[Path], camera: str | None, door: str | None) -> list[Photo]:
    # Imports the camera drivers and the sync client, which `import` does not need.
    from edgeface.management.services import photo_sources

    pipeline_config = require_pipeline_config(site)
    photos = photo_sources.collect_from_paths(site, pipeline_config, paths)
    if camera or door:
        print_warning(
            f"Look at the camera, and turn your head a little, for {photo_sources.CAMERA_SECONDS} seconds."
        )
    photos += photo_sources.capture_from_camera(site, pipeline_config, camera) if camera else []
    photos += photo_sources.capture_from_door(site, pipeline_config, door) if door else []
    return photos


def enroll_and_print(
    site: Site,
    subject_id: str | None,
    name: str,
    photos: list[Photo],
    update: PersonUpdate,
    trust: bool,
    as_json: bool,
) -> str:
    """Enroll and print each photo's result. Return the subject id."""
    enroll = enroll_photos if subject_id else enroll_new_person
    enrollment = enroll(site, subject_id or name, photos, update=update, trust=trust, progress=track_progress)
    print_photo_results(enrollment.name, enrollment.results, as_json)
    added_count = enrollment.count(EnrollmentStatus.ENROLLED)
    changed_ids = [enrollment.subject_id] if enrollment.subject_id and added_count else []
    print_identity_warnings(site, changed_ids, enrollment.results)
    if enrollment.failed or not enrollment.subject_id:
        raise EdgefaceError("No photo could be used, so nothing has changed.")
    if not as_json:
        print_message(f"{enrollment.name}: {added_count} of {len(enrollment.results)} photos added.")
    return enrollment.subject_id


def print_photo_results(name: str, results: Iterable[PhotoResult], as_json: bool) -> None:
    for result in results:
        if as_json:
            print_json(
                {
                    "name": name,
                    "file": result.label,
                    "verdict": result.status,
                    "cause": result.cause or None,
                    "quality": result.quality,
                }
            )
        elif result.status is EnrollmentStatus.REFUSED:
            print_warning(f"{result.label}: {result}")
        else:
            print_message(f"{result.label}: {result}")


def print_identity_warnings(site: Site, changed_ids: Sequence[str], results: Iterable[PhotoResult]) -> None:
    """Warn of members who resemble those in `changed_ids`, and name `--trust` if a photo needs it."""
    for pair in find_look_alikes(site, changed_ids) if changed_ids else ():
        print_warning(f"warning: {pair}")
    if any(result.cause in (OUTLIER_CAUSE, MIXED_IDENTITIES_CAUSE) for result in results):
        print_warning("If the refused photos do show that one person, add them with --trust.")
