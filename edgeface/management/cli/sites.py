"""Commands for the site as a whole."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import (
    JsonFlag,
    create_app,
    print_json,
    print_message,
    print_warning,
    track_progress,
)
from edgeface.management.cli.options import (
    YesFlag,
    get_site_directory,
    open_site,
    print_sync_reminder,
    require_confirmation,
)
from edgeface.management.rates import format_frequency, parse_rate
from edgeface.management.services import settings
from edgeface.management.services.sites import create_site
from edgeface.vision.pipeline_config import DetectorKind, PipelineConfig, TemplateKind

app = create_app()

Detector = Annotated[DetectorKind | None, typer.Option(help="By default yunet with lbp+sface, else haar.")]
Models = Annotated[
    Path | None,
    typer.Option(
        envvar="EDGEFACE_MODELS", help="A directory with the ONNX models. Otherwise they are downloaded."
    ),
]


@app.command("init")
def init_site(
    context: typer.Context,
    template: Annotated[
        TemplateKind | None, typer.Option(help="By default lbp+sface, or lbp if the download fails.")
    ] = None,
    detector: Detector = None,
    models: Models = None,
    time_zone: Annotated[str | None, typer.Option(help="For schedules. By default this computer's.")] = None,
) -> None:
    """Create a site."""
    print_message(
        create_site_and_summarize(get_site_directory(context), template, detector, models, time_zone)
    )
    print_warning("Next: `edgeface-enroll add NAME PHOTO...`, or `edgeface-enroll web` for the console.")


def create_site_and_summarize(
    directory: Path,
    template: TemplateKind | None = None,
    detector: DetectorKind | None = None,
    models: Path | None = None,
    time_zone: str | None = None,
) -> str:
    """Create a site, printing its warnings. Return a one-line summary."""
    with create_site(directory, template, detector, models, time_zone, print_warning) as site:
        config, zone_name = site.pipeline_config, site.get_setting("time_zone")
    return (
        f"Made a site in {directory}: template {config.template}, detector {config.detector}, "
        f"time zone {zone_name}."
    )


@app.command("template")
def change_template(
    context: typer.Context, template: TemplateKind, detector: Detector = None, models: Models = None
) -> None:
    """Change the site's template or detector. Nobody has to enroll again."""
    from edgeface.management.services import templates  # Imports OpenCV, which `init` does not need.

    site, config = open_site(context), PipelineConfig.from_names(template, detector)
    sample_count = templates.change_template(site, config, models, track_progress, print_warning)
    print_message(
        f"The site now uses {config.template} with {config.detector}. Templates extracted: {sample_count}."
    )
    print_sync_reminder(site)


@app.command("settings")
def change_settings(
    context: typer.Context,
    time_zone: Annotated[str | None, typer.Option(help="For schedules and dates, like Europe/Paris.")] = None,
    fpir: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="Strangers' attempts that may open a door: 0.001, 0.1% or 1/1000."),
    ] = None,
    retention_days: Annotated[int | None, typer.Option(help="How long events are kept.")] = None,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show or change the site's settings."""
    from edgeface.site.bundles import (
        build_gallery,  # Imports NumPy and pydantic, which `check` does not need.
    )

    site = open_site(context)
    rate = None if fpir is None else parse_rate(fpir)
    apply_settings = partial(
        settings.change_settings, site, time_zone=time_zone, fpir=rate, retention_days=retention_days
    )
    try:
        apply_settings(confirm_erasure=yes)
    except settings.UnconfirmedErasureError as error:
        require_confirmation(f"{error} Continue")
        apply_settings(confirm_erasure=True)
    target_fpir = settings.get_target_fpir(site)
    values = {
        "template": site.pipeline_config.template,
        "detector": site.pipeline_config.detector,
        "time_zone": site.get_setting("time_zone"),
        "fpir": target_fpir if as_json else format_frequency(target_fpir),
        "threshold": round(build_gallery(site).threshold, 4),
        "retention_days": site.retention_days,
    }
    if as_json:
        print_json(values)
    else:
        print_message("\n".join(f"{name.replace('_', ' '):<16}{value}" for name, value in values.items()))
    if time_zone or fpir or retention_days:
        print_sync_reminder(site)


@app.command("check")
def check_site(context: typer.Context) -> None:
    """Check the site's database for corruption."""
    site = open_site(context)
    site.check()
    print_message(f"{site.directory} is sound.")
