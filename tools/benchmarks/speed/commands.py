"""The commands of `edgeface-enroll`, timed from outside."""

import json
import os
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from edgeface.vision.image_files import list_photos_by_person, load_photo
from tools.benchmarks.speed.timing import (
    ROUND_COUNT,
    Inputs,
    Row,
    Timing,
    format_accuracy,
    format_comparison,
    run_enroll,
)
from tools.peers import LBPH, OPENCV_PAIR
from tools.people import People

_PEER_BY_TEMPLATE = {"lbp": LBPH, "lbp+sface": OPENCV_PAIR}
_LARGE_SIZE = (4032, 3024)
_ENROLLED_COUNT = 5
_MEMBER_COUNT = 50
_IMPORTED_COUNT = 1000


def _write_large_photos(paths: Sequence[Path], directory: Path) -> list[Path]:
    """Enlarge photos to a phone's 12 megapixels, with enough noise for a phone's file size."""
    noise = np.random.default_rng(0).normal(0, 3, (*_LARGE_SIZE[::-1], 1))
    large_paths = [directory / path.parent.name / path.name for path in paths]
    for path, large_path in zip(paths, large_paths, strict=True):
        large_path.parent.mkdir(parents=True, exist_ok=True)
        pixels = cv2.resize(load_photo(path), _LARGE_SIZE, interpolation=cv2.INTER_CUBIC) + noise
        cv2.imwrite(str(large_path), pixels.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 92])
    return large_paths


def _iter_cases(inputs: Inputs) -> Iterator[tuple[str, People, list[Path]]]:
    """Yield a label, the members' enrolled photos, and the photos to identify."""
    georgia, muct = (list_photos_by_person(inputs.faces / name) for name in ("georgia-tech", "muct"))
    for label, subjects in (("640x480", georgia), ("360x480", muct)):
        members = [*subjects.items(), *muct.items()][:_MEMBER_COUNT]
        people = {name: photos[:_ENROLLED_COUNT] for name, photos in members}
        paths = [path for name, photos in members if name in subjects for path in photos[_ENROLLED_COUNT:]]
        yield label, people, paths
        if subjects is georgia:
            yield (
                "12-megapixel",
                people,
                _write_large_photos(paths[::10], inputs.temporary_directory / "large"),
            )


def time_identify(inputs: Inputs) -> Iterator[Row]:
    for (label, people, paths), (template, peer) in product(_iter_cases(inputs), _PEER_BY_TEMPLATE.items()):
        site = inputs.create_site(f"identify-{template}-{label}", template)
        run_enroll(site, "import", inputs.link_photos(label, people))
        single_rounds, our_rounds, peer_rounds = [], [], []
        for _ in range(ROUND_COUNT):  # Interleaved, since a machine's speed drifts.
            single_rounds.append(run_enroll(site, "identify", paths[0])[0])
            seconds, output = run_enroll(site, "identify", "--json", *paths)
            our_rounds.append((seconds - single_rounds[-1]) / (len(paths) - 1))
            seconds, names = inputs.run_peer(
                peer, "identify", models=inputs.models, people=people, paths=paths
            )
            peer_rounds.append(seconds)
        our_names = (json.loads(line)["nearest"] for line in output.splitlines())
        expected_names = [path.parent.name for path in paths]
        yield format_comparison(
            f"A further {label} JPEG, `{template}` (one alone, with start-up: {median(single_rounds):.2f} s)",
            Timing(median(our_rounds), format_accuracy(our_names, expected_names)),
            peer,
            Timing(median(peer_rounds), format_accuracy(names, expected_names)),
        )


def time_import(inputs: Inputs, cores: set[int]) -> Iterator[Row]:
    georgia = list(list_photos_by_person(inputs.faces / "georgia-tech").values())
    photo_sets = [photos[start : start + 5] for start in (0, 5, 2, 7, 9) for photos in georgia][
        : _IMPORTED_COUNT // 5
    ]
    directory = inputs.link_photos(
        "imported", {f"person {index}": photos for index, photos in enumerate(photo_sets)}
    )
    for template in ("lbp", "lbp+sface"):
        seconds: list[float] = []
        for allowed in (cores, {min(cores)}):
            os.sched_setaffinity(0, allowed)
            site = inputs.create_site(f"import-{template}-{len(seconds)}", template)
            seconds.append(run_enroll(site, "import", directory)[0])
        work = f"`import` of {_IMPORTED_COUNT:,} photos on {len(cores)} cores, `{template}`"
        yield [
            work,
            f"{seconds[0]:.1f} s",
            f"one core: {seconds[1]:.1f} s",
            f"{seconds[1] / seconds[0]:.2f}x",
        ]
    for argument in ("list", "--help"):
        yield [
            f"`edgeface-enroll {argument}`",
            f"{median(run_enroll(site, argument)[0] for _ in range(5)):.2f} s",
            "",
            "",
        ]
