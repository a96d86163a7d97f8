from itertools import permutations

import numpy as np
import pytest

from edgeface import samples
from edgeface.biometrics.consistency import find_outliers, has_mixed_identities
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import quantize_vectors

LBP = PipelineConfig.from_names("lbp")


@pytest.fixture(scope="module", params=["lbp", "lbp+sface"])
def subjects(request, pipeline_for):
    """A pipeline configuration, and five templates for each sample subject."""
    pipeline = pipeline_for(request.param)
    return pipeline.pipeline_config, [
        [pipeline.probe(samples.render_frame(subject, index)) for index in range(5)]
        for subject in samples.PEOPLE
    ]


def test_find_outliers_one_subject_keeps_photos(subjects):
    config, groups = subjects
    assert not any(find_outliers(config, templates) for templates in groups)


def test_find_outliers_other_subjects_photo_returns_its_index(subjects):
    config, groups = subjects
    pairs = list(permutations(groups, 2))
    batch_misses = sum(0 not in find_outliers(config, [other[0], *own]) for own, other in pairs)
    later_misses = sum(1 not in find_outliers(config, [own[4], other[0]], own[:4]) for own, other in pairs)
    assert max(batch_misses, later_misses) <= (2 if config == LBP else 0)


def test_find_outliers_keeps_second_session_and_rejects_second_subject():
    subject, stranger, *sessions = np.random.default_rng(0).normal(size=(4, 256))
    noise = np.random.default_rng(1).normal(size=(8, 256))
    first, second = (0.9 * subject + session for session in sessions)
    for other, expected in ((second, []), (stranger, [5, 6, 7])):
        templates = quantize_vectors(np.repeat([first, other], [5, 3], axis=0) + noise)
        assert find_outliers(LBP, list(templates)) == expected


def test_has_mixed_identities_one_photo_per_subject_returns_true(subjects):
    config, groups = subjects
    assert all(has_mixed_identities(config, templates) for templates in zip(*groups, strict=True))
    assert has_mixed_identities(config, [template for templates in groups for template in templates])


def test_has_mixed_identities_with_majority_subject_returns_false(subjects):
    config, groups = subjects
    assert not any(has_mixed_identities(config, own + other[:3]) for own, other in permutations(groups, 2))
    assert not has_mixed_identities(config, groups[0][:1])
