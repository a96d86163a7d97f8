"""A data set in memory, and the ways that the papers split it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edgeface.errors import EdgefaceError
from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import to_grey
from edgeface.vision.image_files import list_photos_by_person, load_photo

Split = tuple[Floats, Floats]
"""Training row indices and test row indices."""

RANDOM_SPLIT_COUNT = 10
MAX_BALANCED_PHOTO_COUNT = 10
_MAX_SIDE = 128


@dataclass(frozen=True)
class Dataset:
    images: Image
    """(photos, height, width), grey."""
    labels: Floats
    """Each photo's subject index."""

    @classmethod
    def from_directory(cls, directory: Path) -> "Dataset":
        """Load one subdirectory per subject, except those with fewer photos than both the median and ten."""
        groups = list(list_photos_by_person(directory).values())
        min_count = int(
            np.clip(np.median([len(paths) for paths in groups] or [0]), 2, MAX_BALANCED_PHOTO_COUNT)
        )
        groups = [paths for paths in groups if len(paths) >= min_count]
        if len(groups) < 3:
            raise EdgefaceError(f"{directory} needs at least 3 subdirectories with at least 2 photos each.")
        height, width = load_photo(groups[0][0]).shape[:2]
        zoom = min(1.0, _MAX_SIDE / max(height, width))
        size = round(width * zoom), round(height * zoom)
        images = [_resize_to_grey(load_photo(path), size) for paths in groups for path in paths]
        return cls(np.stack(images), np.repeat(np.arange(len(groups)), [len(paths) for paths in groups]))

    def resize_images(self, side: int) -> "Dataset":
        return Dataset(np.stack([_resize_to_grey(image, (side, side)) for image in self.images]), self.labels)

    def group_rows(self) -> list[Floats]:
        return [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]

    def select_balanced(self) -> "Dataset":
        """The same number of photos of each subject, up to their first ten."""
        photo_count = min(MAX_BALANCED_PHOTO_COUNT, *map(len, self.group_rows()))
        indices = np.concatenate([rows[:photo_count] for rows in self.group_rows()])
        return Dataset(self.images[indices], self.labels[indices])

    def generate_folds(self, training_count: int) -> Iterator[Split]:
        """For a balanced set: test from each photo index, and train on the `training_count` before it."""
        table = np.stack(self.group_rows())
        for first_test_index in range(table.shape[1]):
            rolled = np.roll(table, -first_test_index, axis=1)
            yield rolled[:, -training_count:].ravel(), rolled[:, :-training_count].ravel()

    def generate_random_splits(self, training_fraction: float) -> Iterator[Split]:
        """Seeded splits that train on `training_fraction` of each subject's photos."""
        random = np.random.default_rng(0)
        for _ in range(RANDOM_SPLIT_COUNT):
            parts = [
                np.split(
                    random.permutation(rows),
                    [np.clip(round(training_fraction * len(rows)), 1, len(rows) - 1)],
                )
                for rows in self.group_rows()
            ]
            yield np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _resize_to_grey(image: Image, size: tuple[int, int]) -> Image:
    return cv2.resize(to_grey(image), size, interpolation=cv2.INTER_AREA)
