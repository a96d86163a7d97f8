"""Runs in a peer's environment: `worker.py JOB PEER`, with JSON arguments in and a JSON result out."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from tools.peers.matchers import MATCHERS, Array, Matcher
else:
    from matchers import MATCHERS, Array, Matcher


def _time_calls(function: Callable[[Any], Any], items: Iterable[Any]) -> dict[str, Any]:
    items = list(items)
    function(items[0])
    started_at = time.process_time()
    results = [function(item) for item in items]
    return {"seconds": (time.process_time() - started_at) / len(items), "results": results}


def _enroll_people(
    matcher: Matcher, people: dict[str, list[str]], min_count: int = 0
) -> Callable[[Array], str | None]:
    """Enroll, repeating photos up to `min_count`, and return the function that names an image."""
    described = (
        (name, matcher.extract_features(matcher.load(path))) for name in people for path in people[name]
    )
    references = [(name, features) for name, features in described if features is not None]
    references = list(islice(cycle(references), max(min_count, len(references))))
    matcher.enroll([features for _, features in references])

    def identify_image(image: Array) -> str | None:
        features = matcher.extract_features(image)
        return None if features is None else references[matcher.find_nearest(features)][0]

    return identify_image


def compare_photos(peer: str, models: str, paths: list[str]) -> list[list[float]]:
    """Return the score of each pair of photos, NaN where no face was found."""
    matcher = MATCHERS[peer](Path(models))
    features = [matcher.extract_features(matcher.load(path)) for path in paths]
    indices = [index for index, vector in enumerate(features) if vector is not None]
    vectors = matcher.to_vectors([features[index] for index in indices])
    table = np.full((len(paths), len(paths)), np.nan)
    table[np.ix_(indices, indices)] = [matcher.compute_similarities(vectors, vector) for vector in vectors]
    return list(table.tolist())


def identify_photos(peer: str, models: str, people: dict[str, list[str]], paths: list[str]) -> dict[str, Any]:
    matcher = MATCHERS[peer](Path(models))
    identify_image = _enroll_people(matcher, people)
    return _time_calls(lambda path: identify_image(matcher.load(path)), paths)


def identify_frames(
    peer: str, models: str, people: dict[str, list[str]], members: int, array: str
) -> dict[str, Any]:
    return _time_calls(_enroll_people(MATCHERS[peer](Path(models)), people, members), np.load(array))


def compute_lbp(peer: str, array: str) -> dict[str, Any]:
    """Histograms of radius 1 over 8 by 8 cells."""
    if peer in MATCHERS:
        matcher = MATCHERS[peer](Path())
        return _time_calls(lambda face: matcher.enroll([face]), np.load(array))
    from skimage.feature import local_binary_pattern

    cells = 59 * np.add.outer(np.arange(112) // 14 * 8, np.arange(112) // 14)

    def compute_histograms(face: Array) -> int:
        codes = local_binary_pattern(face, 8, 1, "nri_uniform").astype(int)
        return len(np.bincount((cells + codes).ravel(), minlength=64 * 59))

    return _time_calls(compute_histograms, np.load(array))


def compute_glcm(_: str, array: str, levels: int, scales: list[list[int]]) -> dict[str, Any]:
    """Co-occurrences at four angles, of faces that are already quantized."""
    from skimage.feature import graycomatrix

    angles = np.arange(4) * np.pi / 4

    def compute_matrices(face: Array) -> int:
        counts = []
        for side, distance, row_count, column_count in scales:
            reduced = face[:: len(face) // side, :: len(face) // side]
            tiles = (
                tile
                for row in np.array_split(reduced, row_count)
                for tile in np.array_split(row, column_count, axis=1)
            )
            counts += [graycomatrix(tile, [distance], angles, levels) for tile in tiles]
        return len(counts)

    return _time_calls(compute_matrices, np.load(array))


if __name__ == "__main__":
    jobs: dict[str, Callable[..., Any]] = {
        "similarities": compare_photos,
        "identify": identify_photos,
        "frames": identify_frames,
        "lbp": compute_lbp,
        "glcm": compute_glcm,
    }
    print(json.dumps(jobs[sys.argv[1]](sys.argv[2], **json.load(sys.stdin))))
