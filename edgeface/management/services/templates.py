"""Extracting a site's templates again from its chips, after a change of template or an upgrade."""

import logging
import os
from collections.abc import Callable, Iterator
from itertools import batched
from pathlib import Path

from edgeface.errors import EdgefaceError
from edgeface.management.progress import Progress, ignore_progress
from edgeface.management.rates import format_frequency
from edgeface.management.sampling import resample_chips
from edgeface.management.services.settings import get_target_fpir
from edgeface.management.services.sites import install_passive_models, select_models_source
from edgeface.models.registry import fetch_models
from edgeface.site import faces
from edgeface.site.applied_thresholds import list_applied_thresholds
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.names import NotFoundError
from edgeface.site.people import get_person
from edgeface.vision.arrays import Template
from edgeface.vision.extractor_id import compute_extractor_id
from edgeface.vision.pipeline import FaceError
from edgeface.vision.pipeline_config import PipelineConfig

_CHIP_BATCH_SIZE = 5000
_logger = logging.getLogger(__name__)


def change_template(
    site: Site,
    pipeline_config: PipelineConfig,
    models_directory: Path | None = None,
    progress: Progress = ignore_progress,
    warn: Callable[[str], None] = _logger.warning,
) -> int:
    """Move the site to `pipeline_config` in one transaction. Return the sample count.

    The models come from `models_directory`, or else by download. `warn` receives each notice.
    """
    fetch_models(pipeline_config.networks, site.models_directory, select_models_source(models_directory))
    install_passive_models(site.models_directory, models_directory, warn)
    old_fpir, had_applied_threshold = get_target_fpir(site), bool(list_applied_thresholds(site))
    sample_count = _replace_templates(site, pipeline_config, progress)
    if (new_fpir := get_target_fpir(site)) != old_fpir:
        warn(
            f"The target rate of strangers admitted changed from {format_frequency(old_fpir)} to "
            f"{format_frequency(new_fpir)}, the default of {pipeline_config.template}. "
            "Set it in the settings."
        )
    if had_applied_threshold and not list_applied_thresholds(site):
        warn("The applied threshold was for the former extractor, so the calibrated one is in force again.")
    return sample_count


def upgrade_templates(
    site: Site, progress: Progress = ignore_progress, warn: Callable[[str], None] = _logger.warning
) -> None:
    """Extract the templates again if they come from another extractor. Call it outside a transaction."""
    pipeline_config = site.pipeline_config
    if site.get_setting("extractor_id") != compute_extractor_id(pipeline_config):
        warn("The face extractor has been upgraded. Extracting the templates again from the stored chips.")
        models_directory = Path(os.environ.get("EDGEFACE_MODELS") or site.models_directory)
        change_template(
            site, pipeline_config, models_directory if models_directory.is_dir() else None, progress, warn
        )


def require_pipeline_config(site: Site) -> PipelineConfig:
    """Return the site's pipeline configuration, after upgrading its templates if necessary."""
    upgrade_templates(site)
    return site.pipeline_config


def _replace_templates(site: Site, pipeline_config: PipelineConfig, progress: Progress) -> int:
    templates: faces.TemplatesById = {}
    while True:
        # Extraction holds no lock, so repeat it for the samples that another process adds meanwhile.
        with site.write():
            owner_ids = faces.get_sample_owners(site)
            pending = {sample_id: owner_ids[sample_id] for sample_id in sorted(owner_ids.keys() - templates)}
            if not pending:
                extractor_id = compute_extractor_id(pipeline_config)
                sample_count = faces.replace_templates(site, templates)
                site.configure(
                    template=pipeline_config.template,
                    detector=pipeline_config.detector,
                    extractor_id=extractor_id,
                )
                record_change(site, "site.template", extractor_id)
                return sample_count
        extracted = _extract_templates(site, pipeline_config, pending)
        templates.update(progress(extracted, "Extracting templates", len(pending)))


def _extract_templates(
    site: Site, pipeline_config: PipelineConfig, owner_ids: dict[int, str]
) -> Iterator[tuple[int, Template]]:
    for sample_ids in batched(owner_ids, _CHIP_BATCH_SIZE, strict=False):
        chips = {}
        for sample_id in sample_ids:
            try:
                chips[sample_id] = faces.load_chip(site, owner_ids[sample_id], sample_id)
            except NotFoundError:  # Another process has deleted it.
                continue
        samples = resample_chips(pipeline_config, site.models_directory, list(chips.values()))
        for sample_id in chips:
            try:
                yield sample_id, next(samples).template
            except FaceError as error:
                name = get_person(site, owner_ids[sample_id]).name
                raise EdgefaceError(
                    f"{name}: {error}. No template has changed. Remove that photo or that person."
                ) from None
