"""A person's photos: from files, the browser's webcam or a door's camera."""

from collections.abc import Callable

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from edgeface.errors import EdgefaceError
from edgeface.management.services import photos
from edgeface.management.web import worker_jobs
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.forms import Message, Severity, get_site, get_worker_pool, respond_to_form
from edgeface.site import faces
from edgeface.site.database import Site
from edgeface.site.doors import get_door

blueprint = Blueprint("photos", __name__, url_prefix="/people/<subject_id>/photos")

_SAMPLE_ID_RULE = "<int(max=9007199254740992):sample_id>"
_SEVERITY_BY_STATUS: dict[str, Severity] = {"enrolled": "good", "refused": "bad"}


@blueprint.get(f"/{_SAMPLE_ID_RULE}")
@require_role(Role.VIEWER)
def show_chip(subject_id: str, sample_id: int) -> Response:
    return Response(faces.load_chip(get_site(), subject_id, sample_id), mimetype="image/jpeg")


@blueprint.get("/first")
@require_role(Role.VIEWER)
def show_portrait(subject_id: str) -> Response:
    samples = faces.list_samples(get_site(), subject_id)
    return show_chip(subject_id, samples[0].id if samples else 0)


@blueprint.post(f"/{_SAMPLE_ID_RULE}/remove")
@require_role(Role.OPERATOR)
def remove_photo(subject_id: str, sample_id: int) -> ResponseReturnValue:
    photos.remove_photo(get_site(), subject_id, sample_id)
    return respond_to_form("Deleted the photo.")


@blueprint.post("")
@require_role(Role.OPERATOR)
def upload_photos(subject_id: str) -> ResponseReturnValue:
    if not (
        files := [(file.filename, file.read()) for file in request.files.getlist("photos") if file.filename]
    ):
        raise EdgefaceError("Choose at least one photo.")
    return _run_enrollment(worker_jobs.enroll_files, subject_id, files)


@blueprint.post("/webcam")
@require_role(Role.OPERATOR)
def upload_webcam_frames(subject_id: str) -> ResponseReturnValue:
    jpegs = [file.read() for file in request.files.getlist("frames")]
    return _run_enrollment(worker_jobs.enroll_frames, subject_id, jpegs)


@blueprint.post("/door")
@require_role(Role.OPERATOR)
def capture_from_door(subject_id: str) -> ResponseReturnValue:
    return _run_enrollment(
        worker_jobs.enroll_from_door, subject_id, get_door(get_site(), request.form["door"]).name
    )


def _run_enrollment[Source](
    job: Callable[[Site, str, Source, bool], worker_jobs.EnrollmentReport], subject_id: str, source: Source
) -> ResponseReturnValue:
    trust = "trust" in request.form
    enrollment, warnings = get_worker_pool().run_job(get_site().directory, job, subject_id, source, trust)
    messages: list[Message] = [
        (_SEVERITY_BY_STATUS.get(result.status, "warn"), f"{result.label}: {result}")
        for result in enrollment.results
    ]
    return respond_to_form(*messages, *(("warn", warning) for warning in warnings))
