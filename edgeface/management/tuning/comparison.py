"""The report of `evaluate`: templates side by side."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from edgeface.biometrics.bounds import format_percent
from edgeface.management.tuning.analysis import CountedRates
from edgeface.management.tuning.evaluation import COMPARED_FPIRS, Evaluation, SubjectPhotos
from edgeface.management.tuning.plots import draw_det_plot, draw_score_plots
from edgeface.management.tuning.report import Section, Table
from edgeface.management.tuning.sections import (
    RATE_FORMAT_NOTE,
    build_look_alike_section,
    build_refused_section,
)
from edgeface.management.tuning.summary import summarize_people


def build_comparison_sections(
    subjects: Sequence[SubjectPhotos], evaluations: Sequence[Evaluation], plots: bool
) -> list[Section]:
    def build_table(columns: dict[str, Callable[[Evaluation], object]]) -> list[Table]:
        rows = [
            [result.pipeline_config.template, *(str(cell(result)) for cell in columns.values())]
            for result in evaluations
        ]
        return [Table(["Template", *columns], rows)]

    member_count = sum(bool(subject.enrolled) for subject in subjects)
    enrolled_count = sum(len(subject.enrolled) for subject in subjects)
    sections = [
        Section(
            "Photos",
            f"{member_count:,} people were enrolled from {enrolled_count:,} photos,"
            f" and {sum(len(subject.probes) for subject in subjects):,} other photos were tried, once each."
            f" A member's photo with no face found counts as refused. {RATE_FORMAT_NOTE}",
            build_table(
                {
                    "Detector": lambda result: result.pipeline_config.detector,
                    "Calibrated threshold": lambda result: f"{result.analysis.calibrated:.3f}",
                    "No face found": lambda result: f"{result.no_face_count:,}",
                }
            ),
        ),
        Section(
            "Verification",
            "One photo against one reference. FAR and FRR are at the calibrated threshold.",
            build_table(
                {
                    "EER": lambda result: format_percent(result.eer),
                    "FAR": lambda result: result.far,
                    "FRR": lambda result: result.frr,
                }
            ),
        ),
        Section(
            "Closed-set identification",
            "How often a member's own reference is the nearest, at any score.",
            build_table({"Rank 1": lambda result: result.rank_one}),
        ),
        Section(
            "Open-set identification",
            "What a door does. Each photo is also a stranger's search, with its own reference left out."
            " The first table is at the calibrated threshold, the second at ones fitted to these photos.",
            build_table(
                {
                    "FPIR": lambda result: _count_rates(result).fpir,
                    "FNIR": lambda result: _count_rates(result).fnir,
                }
            )
            + build_table(
                {
                    f"FNIR at FPIR {format_percent(fpir)}": partial(_format_fnir, fpir)
                    for fpir in COMPARED_FPIRS
                }
            ),
        ),
    ]
    if plots:
        sections[-1] = replace(
            sections[-1], plots=[draw_det_plot([result.analysis for result in evaluations])]
        )
        sections += [_build_detail_section(evaluation, _get_names(subjects)) for evaluation in evaluations]
    return sections


def _build_detail_section(evaluation: Evaluation, names: dict[str, str]) -> Section:
    analysis = evaluation.analysis
    lists = build_look_alike_section(analysis, names), build_refused_section(analysis, names)
    text = "Scores, the people who look most alike, and those whose photos are often refused."
    return Section(
        analysis.template, text, [t for part in lists for t in part.tables], draw_score_plots(analysis)
    )


def build_comparison_summary(subjects: Sequence[SubjectPhotos], evaluation: Evaluation) -> dict[str, Any]:
    """Return one template's figures, for JSON."""
    rank_one = asdict(evaluation.rank_one)
    rank_one["correct"] = rank_one.pop("errors")
    return {
        **asdict(evaluation.pipeline_config),
        "members": evaluation.analysis.site.gallery_size,
        "threshold": evaluation.analysis.calibrated,
        "no_face": evaluation.no_face_count,
        "eer": evaluation.eer,
        "far": asdict(evaluation.far),
        "frr": asdict(evaluation.frr),
        "rank_1": rank_one,
        **asdict(_count_rates(evaluation)),
        "fnir_at_fpir": {fpir: fnir and asdict(fnir) for fpir, fnir in evaluation.fnir_by_fpir.items()},
        **summarize_people(evaluation.analysis, _get_names(subjects)),
    }


def _get_names(subjects: Sequence[SubjectPhotos]) -> dict[str, str]:
    return {subject.name: subject.name for subject in subjects}


def _count_rates(evaluation: Evaluation) -> CountedRates:
    return evaluation.analysis.count_rates(evaluation.analysis.calibrated)


def _format_fnir(fpir: float, evaluation: Evaluation) -> str:
    return str(evaluation.fnir_by_fpir[fpir] or f"needs {round(1 / fpir):,} photos")
