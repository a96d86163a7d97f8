"""Creating a site."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from tzlocal import get_localzone_name

from edgeface.errors import EdgefaceError
from edgeface.management.services.settings import (
    resolve_time_zone,
)
from edgeface.models.registry import ModelError, fetch_models, fetch_passive_models, get_published_path
from edgeface.site.database import MODELS_NAME, Site, require_no_site
from edgeface.vision.extractor_id import compute_extractor_id
from edgeface.vision.pipeline_config import (
    PASSIVE_NETWORKS,
    DetectorKind,
    Network,
    PipelineConfig,
    TemplateKind,
)

_logger = logging.getLogger(__name__)


def create_site(
    directory: Path,
    template: TemplateKind | None = None,
    detector: DetectorKind | None = None,
    models_directory: Path | None = None,
    time_zone: str | None = None,
    warn: Callable[[str], None] = _logger.warning,
) -> Site:
    """Create a site in `directory`, leaving nothing behind on failure.

    The models come from `models_directory`, or else by download. If that download fails and `template` is
    None, the site falls back to lbp and `warn` receives the cause.
    """
    require_no_site(directory)
    zone_name = resolve_time_zone(time_zone) if time_zone else _get_local_time_zone(warn)
    _require_models_directory(models_directory)
    new_directories = [path for path in (directory, directory / MODELS_NAME) if not path.exists()]
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        pipeline_config = PipelineConfig.from_names(template or TemplateKind.LBP_SFACE, detector)
        source_directory = select_models_source(models_directory)
        try:
            fetch_models(pipeline_config.networks, directory / MODELS_NAME, source_directory)
        except ModelError as error:
            if template or source_directory:
                raise
            pipeline_config = PipelineConfig.from_names(TemplateKind.LBP, detector)
            fetch_models(pipeline_config.networks, directory / MODELS_NAME)
            warn(
                f"{error}\nUsing lbp, which needs no download but refuses members more often. "
                "Upgrade later with `edgeface-enroll template lbp+sface`; nobody has to enroll again."
            )
        install_passive_models(directory / MODELS_NAME, models_directory, warn)
        return Site.create(directory, pipeline_config, compute_extractor_id(pipeline_config), zone_name)
    except BaseException:
        if new_directories and not Site.is_site(directory):
            shutil.rmtree(new_directories[0], ignore_errors=True)
        raise


def _require_models_directory(models_directory: Path | None) -> None:
    if models_directory and not models_directory.is_dir():
        raise EdgefaceError(f"The models directory {models_directory} is missing, or is not a directory.")


def select_models_source(models_directory: Path | None) -> Path | None:
    """Return `models_directory`, or None for a download if it holds only the passive classifier."""
    if models_directory is None:
        return None
    present_networks = {
        network for network in Network if get_published_path(network, models_directory).exists()
    }
    return None if present_networks and present_networks <= set(PASSIVE_NETWORKS) else models_directory


def install_passive_models(
    destination: Path, models_directory: Path | None, warn: Callable[[str], None]
) -> None:
    """Install the passive liveness classifier. A failure is a warning, because doors run without it."""
    _require_models_directory(models_directory)
    try:
        fetch_passive_models(destination, models_directory)
    except ModelError as error:
        warn(
            f"warning: {error}\nUntil the passive liveness classifier is installed, doors rely on the other "
            "liveness checks. To install it, set the current template again "
            "(Settings, or `edgeface-enroll template`)."
        )


def _get_local_time_zone(warn: Callable[[str], None]) -> str:
    try:
        return resolve_time_zone(get_localzone_name() or "")
    except (EdgefaceError, LookupError, ValueError):
        warn("This computer has no IANA time zone. Using UTC; see `edgeface-enroll settings --time-zone`.")
        return "UTC"
