import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgeface.biometrics.thresholds import compute_calibrated_threshold, compute_threshold
from edgeface.vision.pipeline_config import PipelineConfig, TemplateKind
from edgeface.vision.vectors import quantize_vectors

LBP = PipelineConfig.from_names("lbp")


@given(st.sampled_from(TemplateKind), st.integers(1, 100_000), st.floats(1e-7, 0.1))
def test_threshold_rises_with_gallery_size_and_lower_fpir(kind, size, fpir):
    pipeline_config = PipelineConfig.from_names(kind)
    threshold = compute_calibrated_threshold(pipeline_config, size, fpir)
    assert 0 < threshold < compute_calibrated_threshold(pipeline_config, 2 * size, fpir) < 1
    assert threshold < compute_calibrated_threshold(pipeline_config, size, fpir / 2)


def test_threshold_rises_only_for_correlated_references():
    random = np.random.default_rng(0)
    unrelated = random.normal(size=(12, 256))
    assert compute_threshold(LBP, quantize_vectors(unrelated)) == compute_calibrated_threshold(LBP, 12)
    assert (
        compute_threshold(LBP, quantize_vectors(unrelated + random.normal(size=256)))
        > compute_calibrated_threshold(LBP, 12) + 0.1
    )


def test_threshold_ignores_one_duplicate_reference():
    references = quantize_vectors(np.random.default_rng(0).normal(size=(12, 256)))[[0, *range(12)]]
    assert compute_threshold(LBP, references) == compute_calibrated_threshold(LBP, 13)
