"""Measure each template's score distributions on the calibration subjects, and write calibration.json."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import NormalDist

import numpy as np

from edgeface.biometrics.thresholds import CALIBRATION_FILE, Calibration
from edgeface.vision.arrays import Floats
from edgeface.vision.pipeline_config import PipelineConfig, TemplateKind
from edgeface.vision.vectors import normalize_vectors
from tools.accuracy.fairness import build_muct_groups, compute_group_scores
from tools.accuracy.photos import ENROLLED, NO_FACE_SCORE, TemplateSet, group_photo_indices
from tools.inputs import add_inputs, prepare_models
from tools.people import Part, list_lfw_people, list_muct_people, list_orl_people

_TAIL_FMR = 1e-4
_MIN_MATED_QUANTILE = 0.01
_OPERATING_DEVIATE = 4.7
"""The standard normal deviate of a typical default threshold."""
_SAMPLING_MARGIN = 0.015
"""For the sampling error of the calibration set."""

# These templates have rare pairs of unrelated people who score far above the fitted tail. A calibration set
# of this size seldom contains one. See docs/accuracy.md for how the values were chosen.
_MIN_MARGINS = {TemplateKind.LBP_SFACE: 0.085, TemplateKind.GLCM: 0.11, TemplateKind.LDP: 0.115}


def _to_fisher_scale(scores: Floats) -> Floats:
    return np.asarray(np.arctanh(np.minimum(scores[scores > NO_FACE_SCORE], 0.999)))


def _compute_operating_level(non_mated: Floats) -> float:
    return float(non_mated.mean() + _OPERATING_DEVIATE * non_mated.std())


def _list_unit_templates(template_set: TemplateSet) -> list[Floats]:
    """Each subject's templates, without the photos in which no face was found."""
    groups = (
        template_set.templates[indices] for indices in group_photo_indices(template_set.subject_indices)
    )
    return [normalize_vectors(templates[templates.any(axis=1)]) for templates in groups if templates.any()]


def _estimate_tail(subjects: Sequence[Floats]) -> float:
    """`Calibration.tail`, from how far the non-mated quantile at `_TAIL_FMR` exceeds the normal one."""
    references = normalize_vectors(np.array([templates[:ENROLLED].mean(axis=0) for templates in subjects]))
    rows = [np.delete(templates @ references.T, index, axis=1) for index, templates in enumerate(subjects)]
    scores = _to_fisher_scale(np.concatenate(rows))
    expected = -NormalDist().inv_cdf(_TAIL_FMR)
    observed = (np.quantile(scores, 1 - _TAIL_FMR) - scores.mean()) / scores.std()
    return max(0.0, float(observed / expected - 1) / expected)


def calibrate_template(kind: TemplateKind, faces: Path, models: Path) -> Calibration:
    """Same-camera subjects give the mean, spread and margin. Only LFW has enough subjects for the tail."""
    pipeline_config = PipelineConfig.from_names(kind)
    muct_people = list_muct_people(faces, Part.CALIBRATION)
    muct, orl, lfw = (
        TemplateSet.from_people(pipeline_config, models, people)
        for people in (
            muct_people,
            list_orl_people(faces, Part.CALIBRATION),
            list_lfw_people(faces, Part.CALIBRATION),
        )
    )
    whole_sets = [
        compute_group_scores(template_set, ENROLLED, np.ones(template_set.subject_indices[-1] + 1, bool))
        for template_set in (muct, orl)
    ]
    non_mated = _to_fisher_scale(np.concatenate([scores.non_mated for scores in whole_sets]))
    mated = _to_fisher_scale(np.concatenate([scores.mated for scores in whole_sets]))

    # The margin makes the stated rate hold for each sex, and not only on average.
    groups = build_muct_groups(muct_people)
    levels = [
        _compute_operating_level(
            _to_fisher_scale(compute_group_scores(muct, ENROLLED, groups[sex]).non_mated)
        )
        for sex in ("Women", "Men")
    ]
    sex_margin = max(levels) - _compute_operating_level(non_mated)

    lfw_subjects = _list_unit_templates(lfw)
    lfw_mated = np.concatenate([(rows @ rows.T)[np.triu_indices(len(rows), 1)] for rows in lfw_subjects])
    return Calibration(
        mean=float(non_mated.mean()),
        spread=float(non_mated.std()),
        tail=_estimate_tail(lfw_subjects),
        margin=max(max(sex_margin, 0) + _SAMPLING_MARGIN, _MIN_MARGINS.get(kind, 0.0)),
        min_mated_score=float(np.quantile(lfw_mated, _MIN_MATED_QUANTILE)),
        mated_mean=float(mated.mean()),
        mated_spread=float(mated.std()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.train.calibrate", description=__doc__)
    add_inputs(parser)
    options = parser.parse_args()
    models = prepare_models(options.models)
    calibrations = {
        kind: {
            name: round(value, 4)
            for name, value in asdict(calibrate_template(kind, options.faces, models)).items()
        }
        for kind in TemplateKind
    }
    CALIBRATION_FILE.write_text(json.dumps(calibrations, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
