import numpy as np
import pytest

from edgeface.biometrics import score_model
from edgeface.vision.pipeline_config import PipelineConfig
from tools.people import Part, list_muct_people
from tools.tuning.validation import load_population, validate_sites


@pytest.fixture(scope="module")
def population(faces, tmp_path_factory):
    people = list_muct_people(faces, Part.TEST)
    return load_population(people, PipelineConfig.from_names("lbp"), tmp_path_factory.mktemp("models"))


def get_fpirs(results):
    return np.array([result.fpir for result in results])


@pytest.mark.parametrize("member_count", [5, 25])
def test_recommendation_meets_target_on_other_people(population, member_count):
    results_by_target = validate_sites(population, member_count, 100)
    for target, results in results_by_target.items():
        assert get_fpirs(results).mean() <= target
        assert (get_fpirs(results) <= 2 * target).mean() >= 0.9
        assert np.mean([result.is_interval_rejected for result in results]) <= 0.05
    # A threshold of 1 would meet every target, so check that tuning also helps the members.
    results = results_by_target[0.01]
    assert sum(result.fnir for result in results) < 0.7 * sum(result.calibrated_fnir for result in results)


def test_validation_detects_optimistic_model(population, monkeypatch):
    monkeypatch.setattr(score_model, "_INTERVAL_DEVIATIONS", -1)
    assert get_fpirs(validate_sites(population, 5, 100)[0.01]).mean() > 0.01
