"""Turning photos, chips and frames into templates, on every core."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, chain
from pathlib import Path

from edgeface.errors import EdgefaceError
from edgeface.management.workers import map_in_order
from edgeface.models.registry import load_pipeline
from edgeface.vision.arrays import Image, Template
from edgeface.vision.face import AlignedFace
from edgeface.vision.image_files import load_photo
from edgeface.vision.orientation import UprightFace, find_upright_face
from edgeface.vision.pipeline import FaceError, Pipeline, Sample
from edgeface.vision.pipeline_config import PipelineConfig

_PROBE_BATCH_SIZE = 12
_FIRST_DECODED_SIDE = 600
_MIN_REDUCED_FACE_WIDTH = 100
"""Pixels. The aligned crop has 80, and a face's quality is full from 90."""

_worker_state = threading.local()


def sample_photos(
    pipeline_config: PipelineConfig, models_directory: Path, sources: Sequence[Path | bytes]
) -> Iterator[Sample | EdgefaceError]:
    """For each photo in order, yield its sample, or the error that rejects it."""
    return _map_with_pipeline(pipeline_config, models_directory, _sample_photo, sources)


def probe_photos(
    pipeline_config: PipelineConfig, models_directory: Path, sources: Sequence[Path | bytes]
) -> Iterator[Template | EdgefaceError | None]:
    """For each photo in order, yield its largest face's template, None without a face, or the read error."""
    batches = list(batched(sources, _PROBE_BATCH_SIZE, strict=False))
    return chain.from_iterable(
        _map_with_pipeline(pipeline_config, models_directory, _probe_batch, batches, _PROBE_BATCH_SIZE)
    )


def resample_chips(
    pipeline_config: PipelineConfig, models_directory: Path, chips: Iterable[bytes]
) -> Iterator[Sample]:
    return _map_with_pipeline(pipeline_config, models_directory, Pipeline.resample, chips)


def select_best_samples(pipeline: Pipeline, frames: Iterable[Image], count: int = 5) -> list[Sample]:
    """Return the best frame from each of `count` segments of a recording, so that the poses vary."""
    usable, last_error = [], FaceError("there were no frames")
    for frame in frames:
        try:
            usable.append(pipeline.sample(frame))
        except FaceError as error:
            last_error = error
    if not usable:
        raise last_error
    segments = (usable[len(usable) * i // count : len(usable) * (i + 1) // count] for i in range(count))
    return [max(segment, key=lambda sample: sample.quality) for segment in segments if segment]


def _find_face(pipeline: Pipeline, source: Path | bytes, *, grey: bool = False) -> UprightFace | None:
    """Search the photo at a reduced size, and at a larger one only if that shows no face in enough detail."""
    image = load_photo(source, grey=grey, min_side=_FIRST_DECODED_SIDE)
    upright = find_upright_face(pipeline.detector, image)
    if (upright and upright.face.width >= _MIN_REDUCED_FACE_WIDTH) or max(image.shape) < _FIRST_DECODED_SIDE:
        return upright
    larger = load_photo(source, grey=grey)
    return upright if larger.shape == image.shape else find_upright_face(pipeline.detector, larger)


def _sample_photo(pipeline: Pipeline, source: Path | bytes) -> Sample | EdgefaceError:
    try:
        return pipeline.sample_face(_find_face(pipeline, source))
    except EdgefaceError as error:
        return error.with_traceback(None)


def _align_photo(pipeline: Pipeline, source: Path | bytes) -> AlignedFace | EdgefaceError | None:
    try:
        upright = _find_face(pipeline, source, grey=not pipeline.pipeline_config.networks)
    except EdgefaceError as error:
        return error.with_traceback(None)
    return pipeline.locate_landmarks(upright.aligned, upright.face) if upright else None


def _probe_batch(
    pipeline: Pipeline, sources: Sequence[Path | bytes]
) -> list[Template | EdgefaceError | None]:
    results = [_align_photo(pipeline, source) for source in sources]
    templates = iter(pipeline.extract_templates([each for each in results if isinstance(each, AlignedFace)]))
    return [next(templates) if isinstance(each, AlignedFace) else each for each in results]


def _map_with_pipeline[Item, Result](
    pipeline_config: PipelineConfig,
    models_directory: Path,
    function: Callable[[Pipeline, Item], Result],
    items: Iterable[Item],
    photos_per_item: int = 1,
) -> Iterator[Result]:
    call = partial(_call_with_pipeline, pipeline_config, models_directory, function)
    return map_in_order(call, items, photos_per_item)


def _call_with_pipeline[Item, Result](
    pipeline_config: PipelineConfig,
    models_directory: Path,
    function: Callable[[Pipeline, Item], Result],
    item: Item,
) -> Result:
    """Each worker loads a pipeline of its own, and lives for one batch."""
    if not hasattr(_worker_state, "pipeline"):
        _worker_state.pipeline = load_pipeline(pipeline_config, models_directory)
    return function(_worker_state.pipeline, item)
