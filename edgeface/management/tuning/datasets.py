"""Running a directory of labelled photos through each template."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from edgeface.errors import EdgefaceError
from edgeface.management.progress import Progress
from edgeface.management.sampling import probe_photos
from edgeface.management.tuning.evaluation import Evaluation, SubjectPhotos, evaluate_templates
from edgeface.models.registry import ModelError, fetch_models
from edgeface.vision.arrays import Template
from edgeface.vision.image_files import list_photos_by_person
from edgeface.vision.pipeline_config import DetectorKind, PipelineConfig, TemplateKind


def list_subject_photos(directory: Path, max_enrolled_count: int) -> list[SubjectPhotos]:
    """Enroll each person's first photos, at most half of them. A person with one photo is a stranger."""
    subjects = []
    for name, photos in list_photos_by_person(directory).items():
        enrolled = min(max_enrolled_count, len(photos) // 2)
        subjects.append(SubjectPhotos(name, photos[:enrolled], photos[enrolled:]))
    if sum(bool(subject.enrolled) for subject in subjects) < 2:
        raise EdgefaceError(
            f"{directory} needs at least two subdirectories, each with two photos or more of a person."
        )
    return subjects


def evaluate_photos(
    subjects: Sequence[SubjectPhotos],
    templates: Sequence[TemplateKind],
    detector: DetectorKind | None,
    models_directory: Path | None,
    progress: Progress,
    warn: Callable[[str], None],
) -> list[Evaluation]:
    """If `templates` is empty, evaluate every template whose models are available."""
    photos = [path for subject in subjects for path in (*subject.enrolled, *subject.probes)]
    evaluations = []
    with TemporaryDirectory() as temporary_directory:
        for pipeline_config in _prepare_pipeline_configs(
            templates, detector, Path(temporary_directory), models_directory, warn
        ):
            templates_by_path: dict[Path, Template | None] = {}
            probes = progress(
                probe_photos(pipeline_config, Path(temporary_directory), photos),
                pipeline_config.template,
                len(photos),
            )
            for path, probe in zip(photos, probes, strict=True):
                if isinstance(probe, EdgefaceError):
                    warn(f"{path}: {probe}")
                else:
                    templates_by_path[path] = probe
            photos = list(templates_by_path)
            evaluations.append(evaluate_templates(pipeline_config, subjects, templates_by_path))
    return evaluations


def _prepare_pipeline_configs(
    templates: Sequence[TemplateKind],
    detector: DetectorKind | None,
    directory: Path,
    models_directory: Path | None,
    warn: Callable[[str], None],
) -> list[PipelineConfig]:
    pipeline_configs = []
    for template in dict.fromkeys(templates or TemplateKind):
        pipeline_config = PipelineConfig.from_names(template, detector)
        try:
            fetch_models(pipeline_config.networks, directory, models_directory)
        except ModelError as error:
            if templates or template is not TemplateKind.LBP_SFACE:
                raise
            warn(f"Leaving out {template}. {error}")
        else:
            pipeline_configs.append(pipeline_config)
    return pipeline_configs
