"""Score thresholds from a target FPIR and the shipped score distributions."""

import json
import math
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from edgeface.vision.arrays import Template
from edgeface.vision.extractor_id import get_earlier_release
from edgeface.vision.pipeline_config import PipelineConfig
from edgeface.vision.vectors import normalize_vectors
from edgeface.vision.weights import TRAINED_DIRECTORY

MAX_TRIES = 5
"""The maximum number of gallery searches in one attempt."""

CALIBRATION_FILE = TRAINED_DIRECTORY / "calibration.json"

_SAME_FACE_FMR = 0.01
_LOOK_ALIKE_FPIR = 0.005
_MIN_SIZE_FOR_ESTIMATE = 3
_PRIOR_SUBJECT_COUNT = 20
_MAX_COMPARED_REFERENCES = 600
_ESTIMATE_TAIL_FRACTION = 0.5
"""Scores between references spread wider than those of probes, which accounts for part of the tail."""


@dataclass(frozen=True)
class Calibration:
    """The distribution of `atanh(score)` for one probe against one reference from the same camera.

    The non-mated quantile at the standard normal deviate z > 0 is `mean + spread * z * (1 + tail * z)`.
    """

    mean: float
    spread: float
    tail: float
    margin: float = 0.0
    """Added to default thresholds, for the sampling error of the calibration set."""
    min_mated_score: float = 0.0
    """The 1st percentile of the scores between two photos of one person from different cameras."""
    mated_mean: float = 0.0
    mated_spread: float = 0.0

    def compute_score_at(self, false_match_rate: float, margin: float = 0.0) -> float:
        """The score that the fraction `false_match_rate` of non-mated comparisons exceeds."""
        deviate = -NormalDist().inv_cdf(false_match_rate)
        return math.tanh(self.mean + margin + self.spread * deviate * (1 + self.tail * max(deviate, 0)))


@cache
def load_calibration(pipeline_config: PipelineConfig, extractor_id: str | None = None) -> Calibration:
    """The calibration of the extractor with `extractor_id`, by default the current one."""
    directory = TRAINED_DIRECTORY / (get_earlier_release(pipeline_config, extractor_id) or "")
    calibrations = json.loads((directory / CALIBRATION_FILE.name).read_text(encoding="utf-8"))
    return Calibration(**calibrations[pipeline_config.template])


def _compute_target_fmr(pipeline_config: PipelineConfig, gallery_size: int, fpir: float | None) -> float:
    """Divide the FPIR among all tries against all references (a union bound).

    A small gallery cannot show its camera's non-mated distribution, so every gallery counts as larger.
    """
    return (fpir or pipeline_config.default_fpir) / ((gallery_size + _PRIOR_SUBJECT_COUNT) * MAX_TRIES)


def compute_calibrated_threshold(
    pipeline_config: PipelineConfig, gallery_size: int, fpir: float | None = None
) -> float:
    """The threshold for `fpir`, by default the template's, under the shipped calibration."""
    calibration = load_calibration(pipeline_config)
    target_fmr = _compute_target_fmr(pipeline_config, gallery_size, fpir)
    return round(calibration.compute_score_at(target_fmr, calibration.margin), 4)


def compute_threshold(
    pipeline_config: PipelineConfig, references: Template, fpir: float | None = None
) -> float:
    """The calibrated threshold, raised if the pairwise scores of `references` predict a higher FPIR."""
    threshold = compute_calibrated_threshold(pipeline_config, len(references), fpir)
    if len(references) < _MIN_SIZE_FOR_ESTIMATE:
        return threshold
    estimate = _estimate_calibration(references, load_calibration(pipeline_config))
    target_fmr = _compute_target_fmr(pipeline_config, len(references), fpir)
    return max(threshold, round(estimate.compute_score_at(target_fmr), 4))


def compute_look_alike_score(pipeline_config: PipelineConfig, gallery_size: int) -> float:
    """The score against another subject above which a new photo causes a look-alike warning."""
    target_fmr = _compute_target_fmr(pipeline_config, gallery_size, _LOOK_ALIKE_FPIR)
    return load_calibration(pipeline_config).compute_score_at(target_fmr)


def compute_same_face_score(pipeline_config: PipelineConfig, extractor_id: str | None = None) -> float:
    """The score below which two frames of one attempt are treated as different people."""
    return load_calibration(pipeline_config, extractor_id).compute_score_at(_SAME_FACE_FMR)


def _estimate_calibration(references: Template, prior: Calibration) -> Calibration:
    """Estimate the non-mated distribution from the pairwise scores of `references`, shrunk toward `prior`."""
    vectors = normalize_vectors(references[:: math.ceil(len(references) / _MAX_COMPARED_REFERENCES)])
    scores = (vectors @ vectors.T)[np.tri(len(vectors), k=-1, dtype=bool)]
    # Quantiles are robust to one person enrolled twice.
    lower, median, upper = np.arctanh(np.quantile(scores, [0.1587, 0.5, 0.8413]).clip(-0.999, 0.999)).tolist()
    weight = len(vectors) / (len(vectors) + _PRIOR_SUBJECT_COUNT)
    spread = weight * (upper - lower) / 2 + (1 - weight) * prior.spread
    return Calibration(median, spread, _ESTIMATE_TAIL_FRACTION * prior.tail)
