"""The command that compares templates on labelled photos."""

from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_json, print_warning, track_progress
from edgeface.management.cli.options import get_site_directory
from edgeface.management.cli.sites import Detector, Models
from edgeface.management.cli.tuning import ReportPath, print_sections
from edgeface.management.tuning.comparison import build_comparison_sections, build_comparison_summary
from edgeface.management.tuning.datasets import evaluate_photos, list_subject_photos
from edgeface.management.tuning.report import write_report
from edgeface.site.database import MODELS_NAME
from edgeface.vision.pipeline_config import TemplateKind

app = create_app()


@app.command("evaluate")
def compare_templates(
    context: typer.Context,
    directory: Annotated[Path, typer.Argument(help="One subdirectory of photos a person.")],
    template: Annotated[
        list[TemplateKind] | None, typer.Option(help="Repeatable. By default every available template.")
    ] = None,
    detector: Detector = None,
    models: Models = None,
    enroll: Annotated[int, typer.Option(min=1, help="The most photos to enroll of each person.")] = 5,
    report: ReportPath = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare the templates on a directory of labelled photos. It needs no site, and changes none."""
    subjects = list_subject_photos(directory, enroll)
    site_models = get_site_directory(context) / MODELS_NAME
    source = models or (site_models if site_models.is_dir() else None)
    evaluations = evaluate_photos(subjects, template or (), detector, source, track_progress, print_warning)
    if as_json:
        for evaluation in evaluations:
            print_json(build_comparison_summary(subjects, evaluation))
    else:
        print_sections(build_comparison_sections(subjects, evaluations, plots=False))
    if report:
        title = f"Templates on {directory.resolve().name}"
        write_report(report, title, build_comparison_sections(subjects, evaluations, plots=True))
        print_warning(f"The report is in {report}.")
