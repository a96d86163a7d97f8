"""Importing a spreadsheet or photos: upload, options, plan, confirmation."""

from dataclasses import replace
from pathlib import Path

from flask import Blueprint, current_app, render_template, request, url_for
from flask.typing import ResponseReturnValue

from edgeface.errors import EdgefaceError
from edgeface.management.dates import DateOrder
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.plan import ImportPlan
from edgeface.management.services.people import PersonUpdate
from edgeface.management.web import worker_jobs
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.forms import (
    get_site,
    get_worker_pool,
    parse_choice_field,
    require_confirmation,
    respond_to_form,
)
from edgeface.management.web.pagination import get_requested_page
from edgeface.management.web.pending_imports import PendingImport, PendingImports
from edgeface.site.groups import list_groups

blueprint = Blueprint("importing", __name__, url_prefix="/people/import")
blueprint.record_once(lambda state: state.app.extensions.update(pending_imports=PendingImports()))

_PLAN_PAGE_SIZE = 100
_ACTION_ORDER = ("change", "skip", "unchanged", "add")


def _get_pending_imports() -> PendingImports:
    pending_imports: PendingImports = current_app.extensions["pending_imports"]
    return pending_imports


@blueprint.get("")
@require_role(Role.OPERATOR)
def show_upload_form() -> str:
    return render_template("import_upload.html")


@blueprint.post("")
@require_role(Role.OPERATOR)
def upload_files() -> ResponseReturnValue:
    if not (files := [file for _, file in request.files.items(multi=True) if file.filename]):
        raise EdgefaceError("Choose a spreadsheet, photos or a directory.")
    pending = _get_pending_imports().add_upload(files)
    with pending.lock:
        _update_plan(pending)
    return respond_to_form(redirect_url=url_for(".show_plan", import_id=pending.id))


def _update_plan(pending: PendingImport) -> None:
    """Parse the upload with `pending.options`, and store either its plan or what prevents one."""
    pending.pickled_source = pending.plan = pending.error = None
    preview = get_worker_pool().run_job(
        get_site().directory, worker_jobs.preview_import, Path(pending.upload_directory.name), pending.options
    )
    pending.pickled_source, pending.plan, pending.error = preview.pickled_source, preview.plan, preview.error
    pending.example_values |= preview.example_values
    pending.field_choices = list(preview.field_choices or pending.field_choices)
    pending.sheet_names = list(preview.sheet_names or pending.sheet_names)


@blueprint.get("/<import_id>")
@require_role(Role.OPERATOR)
def show_plan(import_id: str) -> str:
    pending = _get_pending_imports().get_import(import_id)
    plan = pending.plan
    entries = sorted(
        (entry for entry in (plan.entries if plan else ()) if entry.action != "unchanged" or entry.details),
        key=lambda entry: _ACTION_ORDER.index(entry.action),
    )
    page = get_requested_page(len(entries), _PLAN_PAGE_SIZE)
    return render_template(
        "import_plan.html",
        pending=pending,
        plan=plan,
        entries=entries[page.offset : page.offset + page.size],
        page=page,
        groups=list_groups(get_site()),
    )


def _parse_options(pending: PendingImport) -> ImportOptions:
    form, defaults = request.form, PersonUpdate()
    if group_id := form.get("default_group"):
        defaults["group_ids"] = None if group_id == "all" else [group_id]
    chosen_fields = {
        heading: form.get(f"column_{index}") for index, heading in enumerate(pending.example_values)
    }
    return replace(
        pending.options,
        column_fields={heading: field for heading, field in chosen_fields.items() if field},
        date_order=parse_choice_field("dates", DateOrder) if form.get("dates") else None,
        encoding=form.get("encoding") or None,
        sheet_name=form.get("sheet") or None,
        readmit="readmit" in form,
        trust="trust" in form,
        defaults=defaults,
    )


@blueprint.post("/<import_id>/options")
@require_role(Role.OPERATOR)
def save_options(import_id: str) -> ResponseReturnValue:
    pending = _get_pending_imports().get_import(import_id)
    with pending.lock:
        pending.options = _parse_options(pending)
        _update_plan(pending)
    return respond_to_form(redirect_url=url_for(".show_plan", import_id=import_id))


@blueprint.post("/<import_id>/apply")
@require_role(Role.OPERATOR)
def apply_plan(import_id: str) -> ResponseReturnValue:
    """Apply the plan only if it is the one that the page showed, as identified by its fingerprint."""
    pending = _get_pending_imports().get_import(import_id)
    with pending.lock:
        if pending.pickled_source is None or pending.plan is None:
            raise EdgefaceError("There is no plan to apply. Reload the page.")
        if pending.plan.needs_confirmation:
            require_confirmation(f"This import changes existing records. {pending.plan.summary} Apply it?")
        result = get_worker_pool().run_job(
            get_site().directory,
            worker_jobs.apply_import,
            pending.pickled_source,
            request.form["fingerprint"],
        )
        if isinstance(result, ImportPlan):
            pending.plan = result
            return respond_to_form(
                ("warn", "Nothing was imported, because the plan has changed. Review it again."),
                redirect_url=url_for(".show_plan", import_id=import_id),
            )
    _get_pending_imports().discard_import(import_id)
    return respond_to_form(f"Imported. {result}", redirect_url=url_for("people.list_people"))


@blueprint.post("/<import_id>/cancel")
@require_role(Role.OPERATOR)
def cancel_import(import_id: str) -> ResponseReturnValue:
    _get_pending_imports().discard_import(import_id)
    return respond_to_form("Nothing was imported.", redirect_url=url_for(".show_upload_form"))
