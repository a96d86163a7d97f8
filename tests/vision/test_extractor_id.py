"""`galleries-0.1.0.npz` holds, by extractor id, the references that release 0.1.0 built from the first five
frames of each sample subject. Never regenerate it. The faces are from ORL, AT&T Laboratories Cambridge.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from edgeface import samples
from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.thresholds import compute_same_face_score
from edgeface.errors import EdgefaceError
from edgeface.models.registry import load_pipeline
from edgeface.vision.extractor_id import NETWORK_SHA256, compute_extractor_id, is_extractor_supported
from edgeface.vision.pipeline_config import DetectorKind, Network, PipelineConfig, TemplateKind

PIPELINE_CONFIGS = [PipelineConfig(*pair) for pair in product(TemplateKind, DetectorKind)]
RELEASED_GALLERIES = dict(np.load(Path(__file__).with_name("galleries-0.1.0.npz")))
RELEASED_THRESHOLDS = {"lbp": 0.5662, "glcm": 0.577, "ldp": 0.5543, "lbp+sface": 0.6032}


def test_extractor_ids_are_distinct_from_each_other_and_from_released_ids():
    extractor_ids = {compute_extractor_id(config) for config in PIPELINE_CONFIGS}
    assert len(extractor_ids - set(RELEASED_GALLERIES)) == len(PIPELINE_CONFIGS)


@pytest.mark.parametrize("network", [Network.YUNET, Network.SFACE])
def test_extractor_id_changes_only_with_networks_in_use(monkeypatch, network):
    original_ids = [compute_extractor_id(config) for config in PIPELINE_CONFIGS]
    monkeypatch.setitem(NETWORK_SHA256, network, "0" * 64)
    for config, original_id in zip(PIPELINE_CONFIGS, original_ids, strict=True):
        assert (compute_extractor_id.__wrapped__(config) != original_id) == (network in config.networks)


@pytest.mark.parametrize("extractor_id", RELEASED_GALLERIES)
def test_released_gallery_matches_members_and_no_strangers(prepared, extractor_id):
    config = PipelineConfig.from_names(*extractor_id.split("/")[:2])
    pipeline = load_pipeline(config, prepared, extractor_id)
    subject_ids = tuple(map(str, samples.PEOPLE))
    gallery = Gallery(subject_ids, RELEASED_GALLERIES[extractor_id], extractor_id, 0)
    scores = [
        [
            gallery.compute_scores(pipeline.probe(samples.render_frame(subject, index)))
            for subject in samples.PEOPLE
        ]
        for index in range(5, samples.PHOTOS_PER_PERSON)
    ]
    match_rates = np.mean(np.array(scores) >= RELEASED_THRESHOLDS[config.template], axis=0)
    assert pipeline.extractor_id == extractor_id
    assert np.array_equal(match_rates, np.diag(match_rates.diagonal()))
    assert match_rates.diagonal().mean() >= 0.75
    assert compute_same_face_score(config, extractor_id) != compute_same_face_score(config)


@pytest.mark.parametrize("extractor_id", ["lbp/haar/000000000000", "glcm/haar/86c623755753"])
def test_load_pipeline_unknown_extractor_raises(extractor_id):
    config = PipelineConfig.from_names("lbp")
    assert not is_extractor_supported(config, extractor_id)
    with pytest.raises(EdgefaceError, match=extractor_id):
        load_pipeline(config, Path(), extractor_id)
