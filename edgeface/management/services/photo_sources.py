"""Collecting one person's photos from files, directories, videos and cameras."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from edgeface.devices.cameras import open_camera, read_recording
from edgeface.errors import EdgefaceError
from edgeface.management.sampling import select_best_samples
from edgeface.management.services.doors import iter_camera_frames
from edgeface.management.services.enrollment import Photo
from edgeface.models.registry import load_pipeline
from edgeface.site.database import Site
from edgeface.vision.arrays import Image
from edgeface.vision.image_files import list_photos
from edgeface.vision.pipeline_config import PipelineConfig

CAMERA_SECONDS = 5
VIDEO_SECONDS = 60
_VIDEO_SUFFIXES = {".3gp", ".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"}


def collect_from_paths(site: Site, pipeline_config: PipelineConfig, paths: Sequence[Path]) -> list[Photo]:
    """Return the photos in `paths`, each a photo, a video or a directory of those."""
    photos = []
    for path in (file for root in paths for file in (list_photos(root) if root.is_dir() else [root])):
        if path.suffix.lower() not in _VIDEO_SUFFIXES:
            photos.append(Photo(str(path), path))
            continue
        frames = takewhile(lambda frame: frame.captured_at < VIDEO_SECONDS, read_recording(path))
        photos += select_from_frames(site, pipeline_config, (frame.pixels for frame in frames), str(path))
    return photos


def capture_from_camera(site: Site, pipeline_config: PipelineConfig, source: str) -> list[Photo]:
    def iter_pixels() -> Iterator[Image]:
        with open_camera(source) as camera:
            yield from (frame.pixels for frame in camera.iter_frames(CAMERA_SECONDS))

    return select_from_frames(site, pipeline_config, iter_pixels(), "camera")


def capture_from_door(site: Site, pipeline_config: PipelineConfig, door: str) -> list[Photo]:
    return select_from_frames(
        site, pipeline_config, iter_camera_frames(site, door, CAMERA_SECONDS), f"door {door}"
    )


def select_from_frames(
    site: Site, pipeline_config: PipelineConfig, frames: Iterable[Image], label: str
) -> list[Photo]:
    """Return the best samples of `frames`, or else one photo whose source is the error."""
    pipeline = load_pipeline(pipeline_config, site.models_directory)
    try:
        samples = select_best_samples(pipeline, frames)
    except EdgefaceError as error:
        return [Photo(label, error)]
    return [Photo(f"{label}, view {number}", sample) for number, sample in enumerate(samples, 1)]
