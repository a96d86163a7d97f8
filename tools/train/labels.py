"""Training photos with five landmarks each, model-labelled by YuNet."""

from dataclasses import dataclass

import numpy as np

from edgeface.vision.arrays import Image
from edgeface.vision.detection.yunet import YuNetDetector
from edgeface.vision.face import MIRRORED_POINT_ORDER, Detector, Face, build_mean_face
from edgeface.vision.image_files import load_photo
from tools.people import People

_WINDOWS = ((128, 176), (192, 176))
"""The `side` and `span` of each window in which YuNet locates the landmarks."""


@dataclass(frozen=True)
class LabelledPhoto:
    subject_index: int
    image: Image
    face: Face

    def flip_horizontally(self) -> "LabelledPhoto":
        points = (self.image.shape[1] - 1 - self.face.points.conj())[MIRRORED_POINT_ORDER]
        return LabelledPhoto(self.subject_index, self.image[:, ::-1].copy(), Face(points))

    def crop_face(self) -> Image:
        return self.face.get_window().crop(self.image)


def label_largest_faces(people: People, detector: Detector) -> list[LabelledPhoto]:
    """Label the largest face of each photo. Photos without a face are dropped."""
    return [
        LabelledPhoto(subject_index, image, face)
        for subject_index, paths in enumerate(people.values())
        for image in map(load_photo, paths)
        if (face := detector.detect_largest(image))
    ]


def label_central_faces(people: People, yunet: YuNetDetector) -> list[LabelledPhoto]:
    """Label the face at the centre of each LFW photo. Photos without one are dropped."""
    photos = []
    for subject_index, paths in enumerate(people.values()):
        for image in map(load_photo, paths):
            height, width = image.shape[:2]
            face = yunet.track(image, build_mean_face(complex(0.5 * width, 0.555 * height), 0.53 * width))
            if face and (photo := _compute_mean_landmarks(LabelledPhoto(subject_index, image, face), yunet)):
                photos.append(photo)
    return photos


def _compute_mean_landmarks(photo: LabelledPhoto, yunet: YuNetDetector) -> LabelledPhoto | None:
    """Average YuNet's landmarks over `_WINDOWS`, for the photo and its mirror image."""
    estimates = []
    for view in (photo, photo.flip_horizontally()):
        for side, span in _WINDOWS:
            face = yunet.detect_in_window(view.image, view.face.get_window(side, span), view.face)
            if face is None:
                return None
            estimate = LabelledPhoto(photo.subject_index, view.image, face)
            estimates.append((estimate if view is photo else estimate.flip_horizontally()).face.points)
    return LabelledPhoto(photo.subject_index, photo.image, Face(np.mean(estimates, axis=0)))
