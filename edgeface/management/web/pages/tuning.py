"""The Tuning page: error rates, the recommended threshold, and applying one."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from edgeface.biometrics.bounds import format_percent
from edgeface.errors import EdgefaceError
from edgeface.management.services import tuning
from edgeface.management.tuning.analysis import Analysis
from edgeface.management.tuning.recommendation import (
    estimate_operating_point,
    is_too_strict,
    recommend_threshold,
)
from edgeface.management.tuning.sections import ADD_PHOTOS_REMEDY, build_detail_sections, describe_fpir
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.forms import (
    get_background_jobs,
    get_site,
    get_worker_pool,
    is_fetch_request,
    parse_number_field,
    read_field,
    require_confirmation,
    respond_to_form,
)
from edgeface.site.applied_thresholds import list_applied_thresholds
from edgeface.site.database import DamagedSiteError, Site
from edgeface.site.people import get_names_by_id

blueprint = Blueprint("tuning", __name__, url_prefix="/tuning")
blueprint.add_app_template_filter(format_percent)
blueprint.add_app_template_global(describe_fpir)

_JOB_NAME = "analysis"


def _load_analysis_for(threshold: float) -> Analysis:
    """Only a threshold below the calibrated one rests on the log, and so needs a current analysis."""
    site = get_site()
    analysis = tuning.load_analysis(site)
    if analysis is None or (threshold < analysis.calibrated and tuning.is_analysis_stale(site, analysis)):
        return get_worker_pool().run_job(site.directory, tuning.analyze_site)
    return analysis


def preload_tuning(site_directory: Path) -> None:
    """If the site has an analysis, load SciPy and the decoder now, not in the page's first request."""
    with suppress(DamagedSiteError), Site.open(site_directory) as site:  # The page reports corruption.
        if analysis := tuning.load_analysis(site):
            analysis.count_rates(analysis.site.threshold)


@blueprint.get("")
@require_role(Role.VIEWER)
def show_tuning() -> str:
    site, jobs = get_site(), get_background_jobs()
    is_running = jobs.is_running(_JOB_NAME)
    analysis = tuning.load_analysis(site)
    # Not on the page's own polls, or a busy site would be analyzed without end.
    if not is_fetch_request() and (analysis is None or tuning.is_analysis_stale(site, analysis)):
        jobs.start(_JOB_NAME, partial(get_worker_pool().run_job, site.directory, tuning.refresh_analysis))
        is_running = True
    context: dict[str, object] = {}
    if analysis:
        recommendation, names = recommend_threshold(analysis), get_names_by_id(site)
        context = {
            "recommendation": recommendation,
            "point": estimate_operating_point(analysis, analysis.site.threshold),
            "counted_fnir": analysis.count_rates(analysis.site.threshold).fnir,
            "names": names,
            "remedy": ADD_PHOTOS_REMEDY,
            "sections": build_detail_sections(analysis, recommendation, names),
        }
    return render_template(
        "tuning.html",
        analysis=analysis,
        is_running=is_running,
        error=jobs.errors.get(_JOB_NAME),
        can_undo=bool(list_applied_thresholds(site)),
        **context,
    )


@blueprint.get("/cost")
@require_role(Role.VIEWER)
def show_estimates() -> str:
    analysis = tuning.load_analysis(get_site())
    if analysis is None:
        raise EdgefaceError("The log has not been analyzed yet.")
    point = estimate_operating_point(analysis, parse_number_field("threshold", float))
    return render_template("cost.html", analysis=analysis, point=point)


@blueprint.post("/apply")
@require_role(Role.ADMIN)
def apply_threshold() -> ResponseReturnValue:
    threshold = parse_number_field("threshold", float)
    analysis = _load_analysis_for(threshold)
    with read_field("threshold"):
        point = estimate_operating_point(analysis, threshold)
        if is_too_strict(analysis, threshold):
            require_confirmation(
                f"{threshold:.3f} would refuse about {point.fnir:.0%} of the members' attempts. Apply it?"
            )
        return respond_to_form(tuning.apply_threshold(get_site(), analysis, threshold))


@blueprint.post("/undo")
@require_role(Role.ADMIN)
def undo_threshold() -> ResponseReturnValue:
    return respond_to_form(tuning.undo_threshold(get_site()))
