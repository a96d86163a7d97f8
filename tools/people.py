"""Disjoint training, calibration and test subjects of the public face sets."""

import hashlib
from enum import Enum
from pathlib import Path

from edgeface.samples import PEOPLE as SAMPLE_SUBJECTS
from edgeface.vision.image_files import list_photos_by_person

type People = dict[str, list[Path]]

MUCT_TWINS = ("i247", "i248")
"""In no part, since they are reported separately."""
_ORL_CALIBRATION_COUNT = 20


class Part(Enum):
    """The value is the range of name-hash percentiles that the part takes from LFW."""

    TEST = range(20)
    CALIBRATION = range(20, 32)
    TRAINING = range(32, 100)


def list_lfw_people(faces: Path, part: Part) -> People:
    def compute_percentile(name: str) -> int:
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) % 100

    people = list_photos_by_person(faces / "lfw")
    return {name: photos for name, photos in people.items() if compute_percentile(name) in part.value}


def list_muct_people(faces: Path, part: Part) -> People:
    """By subject number: multiples of 12 train, other multiples of 4 calibrate, and the rest test."""

    def get_part(name: str) -> Part:
        number = int(name.removeprefix("i"))
        return Part.TEST if number % 4 else Part.CALIBRATION if number % 12 else Part.TRAINING

    people = list_photos_by_person(faces / "muct")
    return {
        name: photos for name, photos in people.items() if name not in MUCT_TWINS and get_part(name) is part
    }


def list_orl_people(faces: Path, part: Part) -> People:
    """Half of ORL calibrates. The other half, which includes the shipped samples, tests."""
    people = list_photos_by_person(faces / "orl")
    candidates = [name for name in people if int(name.lstrip("s")) not in SAMPLE_SUBJECTS]
    calibration_names = candidates[:_ORL_CALIBRATION_COUNT]
    return {
        name: photos
        for name, photos in people.items()
        if part is (Part.CALIBRATION if name in calibration_names else Part.TEST)
    }
