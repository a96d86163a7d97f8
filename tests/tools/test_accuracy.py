"""The documented error rates, on subjects that were used neither for training nor for calibration.

Each limit lies between the measured value and that of release 0.1.0, or is a stated rate.
"""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

from edgeface.biometrics import thresholds
from edgeface.vision.image_files import list_photos_by_person
from edgeface.vision.pipeline_config import PipelineConfig
from tools.accuracy import conditions, fairness, photos
from tools.accuracy.attempts import AttemptScores, simulate_sites
from tools.people import Part, list_lfw_people, list_muct_people, list_orl_people


@pytest.fixture(scope="module")
def people(faces):
    return {
        "georgia-tech": list_photos_by_person(faces / "georgia-tech"),
        "london": list_photos_by_person(faces / "london"),
        "muct": list_muct_people(faces, Part.TEST),
        "orl": list_photos_by_person(faces / "orl"),
    }


@pytest.fixture(scope="module")
def get_templates(people, prepared):
    @cache
    def extract_templates(template, set_name):
        return photos.TemplateSet.from_people(PipelineConfig.from_names(template), prepared, people[set_name])

    return extract_templates


@pytest.mark.parametrize("list_people", [list_lfw_people, list_muct_people, list_orl_people])
def test_parts_are_disjoint(faces, list_people):
    parts = {part: set(list_people(faces, part)) for part in Part}
    assert len(parts[Part.TEST]) >= 20
    assert not any(first & second for first, second in combinations(parts.values(), 2))


@pytest.mark.parametrize(
    ("template", "photo_count", "max_fnir"),
    [("lbp", 5, 0.12), ("glcm", 5, 0.2), ("ldp", 5, 0.26), ("lbp+sface", 1, 0.03)],
)
def test_georgia_tech_default_threshold_meets_fnir_limit_and_stated_fpir(
    get_templates, template, photo_count, max_fnir
):
    config, template_set = PipelineConfig.from_names(template), get_templates(template, "georgia-tech")
    assert photos.compute_default_fnir(config, template_set, photo_count) <= max_fnir
    attempts = AttemptScores.from_template_set(template_set)
    assert all(simulate_sites(config, attempts, size)[0] <= config.default_fpir for size in (1, 25))


@pytest.mark.parametrize(("template", "max_fnir"), [("lbp", 0.06), ("lbp+sface", 0)])
def test_muct_attempts_meet_fnir_limit_and_stated_fpir_for_each_sex(
    get_templates, people, template, max_fnir
):
    config = PipelineConfig.from_names(template)
    attempts = AttemptScores.from_template_set(get_templates(template, "muct"))
    groups = fairness.build_muct_groups(people["muct"])
    assert simulate_sites(config, attempts, 25)[1] <= max_fnir
    for subset in (attempts, *(attempts.select_subjects(groups[sex]) for sex in ("Women", "Men"))):
        assert all(simulate_sites(config, subset, size)[0] <= config.default_fpir for size in (5, 25))


def test_muct_fpir_exceeds_stated_rate_with_lowered_threshold(get_templates, monkeypatch):
    """Shows that the FPIR limit above can fail."""
    config = PipelineConfig.from_names("lbp")
    attempts = AttemptScores.from_template_set(get_templates("lbp", "muct"))
    monkeypatch.setattr(
        "tools.accuracy.attempts.compute_threshold", lambda *args: thresholds.compute_threshold(*args) - 0.06
    )
    assert simulate_sites(config, attempts, 25)[0] > config.default_fpir


def test_london_unseen_camera_meets_stated_fpir(get_templates):
    config = PipelineConfig.from_names("lbp")
    attempts = AttemptScores.from_template_set(get_templates("lbp", "london"))
    assert all(simulate_sites(config, attempts, size)[0] <= config.default_fpir for size in (5, 25))


def test_london_non_mated_means_differ_little_between_ethnicities(get_templates, people, faces):
    groups = fairness.build_london_groups(people["london"], faces / "london")
    template_set = get_templates("lbp", "london")
    means = [
        fairness.compute_group_scores(template_set, 1, mask).non_mated.mean() for mask in groups.values()
    ]
    assert np.ptp(means) < 0.075


def test_sface_enrolls_every_thumbnail(pipeline_for, people):
    templates = conditions.generate_thumbnail_templates(pipeline_for("lbp+sface"), people["georgia-tech"])
    assert len(list(templates)) == len(people["georgia-tech"])


@pytest.mark.parametrize("template", ["lbp", "glcm", "ldp"])
def test_orl_nine_enrolled_photos_identify_the_tenth(get_templates, template):
    assert min(photos.count_rank_one_hits(get_templates(template, "orl"))) >= 39
