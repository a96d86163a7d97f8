"""Check that two machines make the same templates, as they must when a laptop enrolls and a Pi compares.

python -m tools.portability write laptop.npz --models DIR      (on one)
python -m tools.portability check laptop.npz --models DIR      (on the other)
"""

import argparse
import platform
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgeface import samples
from edgeface.models.registry import fetch_models, load_pipeline
from edgeface.vision.arrays import Floats, Image
from edgeface.vision.pipeline import Pipeline
from edgeface.vision.pipeline_config import PipelineConfig, TemplateKind
from edgeface.vision.vectors import normalize_vectors

MACHINE = f"{platform.machine()} (NumPy {np.__version__}, OpenCV {cv2.__version__})"
_PHOTOS_PER_PERSON = 2
_MIN_COSINE = 0.999
"""From the same aligned face."""
_MAX_COSINE_DEFICIT = 0.01
"""From a whole frame, where any rounding moves the landmarks as a camera's faintest noise does."""


def _iter_pipelines(models: Path | None) -> Iterator[tuple[TemplateKind, Pipeline]]:
    with tempfile.TemporaryDirectory() as directory:
        for kind in TemplateKind:
            fetch_models(PipelineConfig.from_names(kind).networks, Path(directory), models)
            yield kind, load_pipeline(PipelineConfig.from_names(kind), Path(directory))


def _iter_aligned_faces(pipeline: Pipeline, frames: Iterable[Image]) -> Iterator[Image]:
    for frame in frames:
        if not (face := pipeline.detector.detect_largest(frame)):
            raise SystemExit(f"{pipeline.extractor_id} found no face in a sample frame.")
        yield face.get_window().crop(frame)


def _compute_cosines(pipeline: Pipeline, faces: Iterable[Image], templates: Floats) -> Floats:
    return np.asarray(
        (
            normalize_vectors(np.array([pipeline.extract_template(face) for face in faces]))
            * normalize_vectors(templates)
        ).sum(1)
    )


def write_templates(path: Path, models: Path | None) -> None:
    frames = np.array(
        [samples.render_frame(person, n) for person in samples.PEOPLE for n in range(_PHOTOS_PER_PERSON)]
    )
    noise = np.random.default_rng(0).integers(-1, 2, (*frames.shape[:3], 1), np.int16)
    noisy = np.clip(frames + noise, 0, 255).astype(np.uint8)
    arrays: dict[str, Any] = {"machine": MACHINE, "frames": frames}
    for kind, pipeline in _iter_pipelines(models):
        faces = list(_iter_aligned_faces(pipeline, frames))
        templates = np.array([pipeline.extract_template(face) for face in faces])
        arrays |= {kind: templates, f"{kind} id": pipeline.extractor_id, f"{kind} faces": faces}
        arrays[f"{kind} noise"] = _compute_cosines(pipeline, _iter_aligned_faces(pipeline, noisy), templates)
    np.savez_compressed(path, **arrays)


def check_templates(path: Path, models: Path | None) -> None:
    is_portable = True
    with np.load(path) as archive:
        print(f"Cosines of {MACHINE} with {archive['machine']}")
        for kind, pipeline in _iter_pipelines(models):
            if pipeline.extractor_id != str(archive[f"{kind} id"]):
                raise SystemExit(f"The extractors differ: {pipeline.extractor_id}, {archive[f'{kind} id']}.")
            aligned = _compute_cosines(pipeline, archive[f"{kind} faces"], archive[kind])
            whole = _compute_cosines(
                pipeline, _iter_aligned_faces(pipeline, archive["frames"]), archive[kind]
            )
            noise = archive[f"{kind} noise"]
            print(
                f"{pipeline.extractor_id}: same aligned face, minimum {aligned.min():.5f}; "
                f"same frame, mean {whole.mean():.3f} and minimum {whole.min():.3f}; "
                f"one machine and one grey level of noise, {noise.mean():.3f} and {noise.min():.3f}"
            )
            is_portable &= aligned.min() >= _MIN_COSINE and whole.mean() >= noise.mean() - _MAX_COSINE_DEFICIT
    if not is_portable:
        raise SystemExit("The two machines' templates do not match.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["write", "check"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--models", type=Path, help="the directory of the ONNX files; by default the hub")
    arguments = parser.parse_args()
    function = write_templates if arguments.command == "write" else check_templates
    function(arguments.file, arguments.models)


if __name__ == "__main__":
    main()
