"""The site's settings, its face template and its backup."""

import tempfile
from pathlib import Path
from zoneinfo import available_timezones

from flask import Blueprint, render_template, request, send_file
from flask.typing import ResponseReturnValue

from edgeface.errors import EdgefaceError
from edgeface.management.rates import format_frequency
from edgeface.management.services import backup, settings
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.formatting import format_quantity
from edgeface.management.web.forms import (
    ConfirmationRequiredError,
    get_site,
    get_worker_pool,
    is_edited,
    parse_choice_field,
    parse_number_field,
    read_field,
    respond_to_form,
)
from edgeface.management.web.worker_jobs import change_template
from edgeface.vision.pipeline_config import DetectorKind, PipelineConfig, TemplateKind

blueprint = Blueprint("settings", __name__, url_prefix="/settings")

_COMMON_FPIRS = (1e-2, 1e-3, 1e-4, 1e-5)
_TIME_ZONES = sorted(available_timezones())


@blueprint.get("")
@require_role(Role.ADMIN)
def show_settings() -> str:
    fpir = settings.get_target_fpir(get_site())
    return render_template(
        "settings.html",
        site=get_site(),
        time_zones=_TIME_ZONES,
        fpir=fpir,
        fpir_options=[
            (rate, format_frequency(rate)) for rate in sorted({fpir, *_COMMON_FPIRS}, reverse=True)
        ],
        template_options=[(kind, kind) for kind in TemplateKind],
        detector_options=[(kind, kind) for kind in DetectorKind],
    )


@blueprint.post("")
@require_role(Role.ADMIN)
def save_settings() -> ResponseReturnValue:
    site = get_site()
    with site.write():
        if is_edited("time_zone"):
            with read_field("time_zone") as time_zone:
                settings.change_settings(site, time_zone=time_zone)
        if is_edited("fpir"):
            with read_field("fpir"):
                settings.change_settings(site, fpir=parse_number_field("fpir", float))
        if is_edited("retention_days"):
            _save_retention(parse_number_field("retention_days", int))
    return respond_to_form("Saved.")


def _save_retention(retention_days: int) -> None:
    with read_field("retention_days"):
        try:
            settings.change_settings(
                get_site(), retention_days=retention_days, confirm_erasure="confirmed" in request.form
            )
        except settings.UnconfirmedErasureError as error:
            raise ConfirmationRequiredError(
                f"This permanently erases {format_quantity(error.event_count, 'event')}"
                f" older than {format_quantity(retention_days, 'day')}. Continue?"
            ) from None


@blueprint.post("/template")
@require_role(Role.ADMIN)
def save_template() -> ResponseReturnValue:
    config = PipelineConfig(
        parse_choice_field("template", TemplateKind), parse_choice_field("detector", DetectorKind)
    )
    with read_field("models") as text:
        models_directory = Path(text).expanduser().absolute() if text else None
        template_count, warnings = get_worker_pool().run_job(
            get_site().directory, change_template, config, models_directory
        )
    return respond_to_form(
        f"The site now uses {config.template} with {config.detector}. Templates: {template_count:,}.",
        *(("warn", warning) for warning in warnings),
    )


@blueprint.post("/backup")
@require_role(Role.ADMIN)
def download_backup() -> ResponseReturnValue:
    site, passphrase = get_site(), request.form["passphrase"]
    with read_field("repeated_passphrase"):
        if passphrase != request.form["repeated_passphrase"]:
            raise EdgefaceError("The two passphrases differ.")
    file = tempfile.TemporaryFile(dir=site.directory)  # noqa: SIM115  (send_file closes it)
    try:
        with read_field("passphrase"):
            backup.write_backup(site, file, passphrase)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return send_file(
        file, "application/octet-stream", as_attachment=True, download_name=backup.build_backup_name(site)
    )
