"""The aligned crops and SFace embeddings from which projections are trained."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.detection.landmarks import LandmarkModel
from edgeface.vision.face import to_grey
from edgeface.vision.features.frontalization import Frontalizer
from edgeface.vision.network import Net
from edgeface.vision.vectors import normalize_vectors
from tools.train.augmentation import augment_face
from tools.train.labels import LabelledPhoto


@dataclass(frozen=True)
class TrainingSet:
    subject_indices: Floats
    """(photos,), numbered from 0 without gaps."""
    embeddings: Floats
    """(photos, 128): SFace's unit embedding of each photo."""
    aligned_views: Image
    """(photos, views, side, side), grey. View 0 is the photo itself, and the others are augmented."""
    frontal_views: Image
    """`aligned_views` after frontalization."""


def build_training_set(
    photos: Sequence[LabelledPhoto],
    view_count: int,
    sface: Net,
    landmark_model: LandmarkModel,
    random: Generator,
) -> TrainingSet:
    def render_views(photo: LabelledPhoto) -> list[Image]:
        grey = to_grey(photo.image)
        augmented = (augment_face(grey, photo.face, random) for _ in range(view_count - 1))
        return [photo.face.get_window().crop(grey), *augmented]

    def frontalize_view(view: Image) -> Image:
        return frontalizer.frontalize_face(view, landmark_model.refine_aligned(view))

    frontalizer = Frontalizer()
    aligned_views = np.array([render_views(photo) for photo in photos])
    return TrainingSet(
        np.unique([photo.subject_index for photo in photos], return_inverse=True)[1],
        normalize_vectors(np.array([sface.run(photo.crop_face(), rgb=True)[0].ravel() for photo in photos])),
        aligned_views,
        np.array([list(map(frontalize_view, views)) for views in aligned_views]),
    )
