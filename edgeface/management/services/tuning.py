"""Analyzing a site's log, caching the analysis, and applying or undoing a threshold."""

import time
from dataclasses import replace

from edgeface.biometrics.thresholds import compute_threshold
from edgeface.errors import EdgefaceError
from edgeface.management.rates import format_frequency
from edgeface.management.services.settings import get_target_fpir
from edgeface.management.tuning.analysis import Analysis
from edgeface.management.tuning.history import read_history
from edgeface.management.tuning.measurement import analyze_history
from edgeface.management.tuning.recommendation import (
    check_threshold,
    estimate_operating_point,
    is_too_strict,
    recommend_threshold,
)
from edgeface.site.applied_thresholds import (
    AppliedThreshold,
    get_effective_threshold,
    list_applied_thresholds,
    store_applied_thresholds,
)
from edgeface.site.bundles import build_gallery
from edgeface.site.change_log import record_change
from edgeface.site.collection import LOCAL_DOOR, refresh_events
from edgeface.site.database import Site
from edgeface.site.delivery import get_confirmed_thresholds
from edgeface.site.events import get_newest_event_id
from edgeface.site.faces import load_references
from edgeface.site.labels import get_labels_version
from edgeface.site.revisions import get_revision
from edgeface.storage.codec import MalformedError, decode_json, encode_json

MAX_GALLERY_GROWTH = 2
"""A lowered threshold lapses once a gallery has grown by this factor."""


def analyze_site(site: Site) -> Analysis:
    """Analyze the whole log. The site's rates are those of a door that holds every member."""
    refresh_events(site)
    input_version, extractor_id = _get_input_version(site), site.get_setting("extractor_id")
    references = load_references(site)[1]
    calibrated = compute_threshold(site.pipeline_config, references, site.get_setting("fpir"))
    analysis = analyze_history(
        read_history(site),
        site.pipeline_config,
        gallery_size=len(references),
        threshold=get_effective_threshold(site, calibrated, len(references)),
        calibrated=calibrated,
        target=get_target_fpir(site),
    )
    analysis = replace(
        analysis, extractor_id=extractor_id, created_at=time.time(), input_version=input_version
    )
    return _update_thresholds(site, analysis)


def refresh_analysis(site: Site) -> Analysis:
    """Analyze the log, draw the plots, and cache both for `load_analysis`."""
    from edgeface.management.tuning.plots import draw_site_plots  # Importing Matplotlib takes 0.4 s.

    analysis = analyze_site(site)
    analysis = replace(analysis, plots=draw_site_plots(analysis))
    with site.write() as db:
        db.execute("DELETE FROM last_analysis")
        db.execute("INSERT INTO last_analysis VALUES (?)", (encode_json(analysis),))
    return analysis


def load_analysis(site: Site) -> Analysis | None:
    """Return the cached analysis, with the thresholds that are in force now."""
    row = site.db.execute("SELECT body FROM last_analysis").fetchone()
    try:
        analysis = decode_json(Analysis, row[0]) if row else None
    except MalformedError:  # Another version wrote it.
        return None
    if analysis is None or analysis.extractor_id != site.get_setting("extractor_id"):
        return None
    return _update_thresholds(site, analysis)


def is_analysis_stale(site: Site, analysis: Analysis) -> bool:
    return analysis.input_version != _get_input_version(site)


def apply_threshold(
    site: Site, analysis: Analysis, threshold: float | None, target: float | None = None
) -> str:
    """Apply `threshold`, or else the one recommended for `target`, and return a message for the operator.

    Raises EdgefaceError for a threshold below both the calibrated and the recommended one.
    """
    recommendation = recommend_threshold(analysis, target)
    if threshold is None:
        threshold = recommendation.threshold
        if threshold is None or is_too_strict(analysis, threshold):
            raise EdgefaceError(f"Nothing was applied. {recommendation.text}")
    check_threshold(threshold)
    if f"{threshold:.3f}" == f"{analysis.calibrated:.3f}":
        threshold = max(threshold, analysis.calibrated)

    applied = AppliedThreshold(threshold, analysis.extractor_id, 0, site.get_setting("fpir"))
    is_supported = recommendation.threshold is not None and threshold >= recommendation.threshold
    if is_supported:
        applied = replace(applied, target=recommendation.target, model=analysis.non_mated_model)
    message = f"The threshold is now {threshold:.3f} (was {analysis.site.threshold:.3f})."
    if threshold < analysis.calibrated:
        if not is_supported:
            raise EdgefaceError(
                f"Nothing was applied: {threshold:.3f} is below the calibrated threshold of"
                f" {analysis.calibrated:.3f}, and the log does not support it. {recommendation.text}"
            )
        max_size = MAX_GALLERY_GROWTH * analysis.site.gallery_size
        applied = replace(applied, proven_for=max_size, calibrated=analysis.calibrated)
        fpir = estimate_operating_point(analysis, threshold).fpir.value
        message += (
            f" An estimated {format_frequency(fpir)} of strangers' attempts will open a door."
            " The threshold rises as people are added."
            f" A door with more than {max_size:,} members uses the calibrated one."
        )
    with site.write():
        history = list_applied_thresholds(site)
        if history[-1:] != [applied]:
            store_applied_thresholds(site, [*history, applied])
            record_change(site, "threshold.apply", f"{threshold:.3f}")
    return message


def undo_threshold(site: Site) -> str:
    """Return to the previously applied threshold, and finally to the calibrated one."""
    with site.write():
        history = list_applied_thresholds(site)
        if not history:
            raise EdgefaceError("No threshold has been applied, so there is nothing to undo.")
        store_applied_thresholds(site, history[:-1])
        record_change(site, "threshold.undo")
    origin = "the one applied before" if history[:-1] else "the calibrated one"
    return f"The threshold is back at {build_gallery(site).threshold:.3f}, {origin}."


def _update_thresholds(site: Site, analysis: Analysis) -> Analysis:
    threshold = get_effective_threshold(site, analysis.calibrated, analysis.site.gallery_size)
    in_force = {LOCAL_DOOR: threshold, **get_confirmed_thresholds(site)}
    doors = [replace(door, threshold=in_force.get(door.name, door.threshold)) for door in analysis.doors]
    return replace(analysis, site=replace(analysis.site, threshold=threshold), doors=doors)


def _get_input_version(site: Site) -> str:
    return f"{get_revision(site)} {get_newest_event_id(site)} {get_labels_version(site)}"
