"""Extended Yale B: enrolled under frontal light, and searched under increasingly oblique light."""

import re
from pathlib import Path

import numpy as np

from edgeface.vision.arrays import Floats
from edgeface.vision.face import Face
from edgeface.vision.image_files import list_photos_by_person, load_photo
from edgeface.vision.pipeline import Pipeline
from tools.accuracy.photos import ENROLLED, TemplateSet, build_subject_indices, list_paths

ANGLE_BANDS = ((0, 25), (25, 50), (50, 77), (77, 180))
"""Degrees between the light and the camera axis."""

# The published images are aligned, and cropped too tightly for a detector.
_LANDMARKS = np.array([18 + 22.5j, 64 + 22.5j, 41 + 50.5j, 21 + 73j, 61 + 73j])


def _parse_light_angle(path: Path) -> float:
    azimuth, elevation = np.radians([int(part) for part in re.findall(r"[+-]\d+", path.stem)])
    return float(np.degrees(np.arccos(np.cos(azimuth) * np.cos(elevation))))


def compute_band_accuracies(pipeline: Pipeline, directory: Path) -> Floats:
    """Rank-1 accuracy in each of `ANGLE_BANDS`."""
    people = {
        name: sorted(paths, key=_parse_light_angle)
        for name, paths in list_photos_by_person(directory).items()
    }
    paths, subject_indices = list_paths(people), build_subject_indices(people)
    window = Face(_LANDMARKS).get_window()
    templates = np.array([pipeline.extract_template(window.crop(load_photo(path))) for path in paths])
    enrolled_indices = np.searchsorted(subject_indices, np.arange(len(people)))[:, None] + np.arange(ENROLLED)
    scores = TemplateSet(templates, subject_indices).compute_scores(enrolled_indices)
    is_correct = scores.argmax(axis=1) == subject_indices
    angles = np.array([_parse_light_angle(path) for path in paths])
    angles[enrolled_indices] = -1
    return np.array([is_correct[(angles > low) & (angles <= high)].mean() for low, high in ANGLE_BANDS])
