"""Error rates within demographic groups, by the labels that each data set publishes."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeface.vision.arrays import Floats
from tools.accuracy.photos import NO_FACE_SCORE, TemplateSet, group_photo_indices
from tools.people import People

type Groups = dict[str, Floats]
"""A boolean mask over the subjects, by group name."""

_LONDON_ETHNICITIES = {
    "white": "White",
    "black": "Black",
    "east_asian": "East Asian",
    "west_asian": "West Asian",
}


@dataclass(frozen=True)
class GroupScores:
    mated: Floats
    non_mated: Floats
    """Between two subjects of the group, where a face was found."""


def build_muct_groups(people: People) -> Groups:
    """From file names, which end in f or m for sex and then g or n for glasses."""
    is_female, has_glasses = np.array(
        [[p[0].stem[-2] == "f", p[0].stem[-1] == "g"] for p in people.values()]
    ).T
    return {"Women": is_female, "Men": ~is_female, "Glasses": has_glasses, "No glasses": ~has_glasses}


def build_london_groups(people: People, directory: Path) -> Groups:
    """By self-reported ethnicity."""
    with (directory / "info.csv").open(encoding="utf-8") as file:
        ethnicity_by_id = {row["face_id"]: row["face_eth"] for row in csv.DictReader(file)}
    ethnicities = np.array([ethnicity_by_id[name] for name in people])
    return {label: ethnicities == value for value, label in _LONDON_ETHNICITIES.items()}


def compute_group_scores(template_set: TemplateSet, photo_count: int, mask: Floats) -> GroupScores:
    """Scores among the subjects in `mask`, with each one's first `photo_count` photos as the reference."""
    groups = group_photo_indices(template_set.subject_indices)
    members = np.flatnonzero(mask)
    enrolled_indices = np.array([groups[member][:photo_count] for member in members])
    scores = template_set.compute_scores(enrolled_indices)
    is_mated = template_set.subject_indices[:, None] == members
    is_probe = ~np.isin(np.arange(len(scores)), enrolled_indices)
    non_mated = scores[~is_mated & mask[template_set.subject_indices, None]]
    return GroupScores(scores[is_mated & is_probe[:, None]], non_mated[non_mated > NO_FACE_SCORE])
