"""The tuning report as sections, for the command line, the HTML file and the console."""

from collections.abc import Mapping

from edgeface.biometrics.bounds import CONFIDENCE, format_percent
from edgeface.biometrics.thresholds import MAX_TRIES
from edgeface.management.rates import format_frequency
from edgeface.management.tuning.analysis import Analysis, Scope
from edgeface.management.tuning.recommendation import (
    MIN_MEMBER_COUNT,
    OperatingPoint,
    Recommendation,
    compare_targets,
    estimate_operating_point,
    has_enough_members,
)
from edgeface.management.tuning.report import Section, Table

RATE_FORMAT_NOTE = f"Each rate is followed by its count and its {CONFIDENCE:.0%} confidence bounds."
ADD_PHOTOS_REMEDY = (
    "These members' scores are often too low."
    " Check that it was them, then add photos from that door's camera."
)
_ESTIMATE_HEADER = ["Threshold", f"Strangers admitted ({CONFIDENCE:.0%} interval)", "Members refused"]


def build_sections(
    analysis: Analysis,
    recommendation: Recommendation,
    names: Mapping[str, str],
    threshold: float | None = None,
) -> list[Section]:
    """Build the whole report. `names` maps subject ids to names; `threshold` adds a section on that value."""
    if not analysis.site.attempt_count:
        text = (
            "The log holds no face attempts made with the current template. Let the doors run and sync them,"
            " or store a recording's attempts with `edgeface replay --site DIR --record SOURCE`."
        )
        return [Section("Summary", text), Section("Recommendation", recommendation.text)]
    return [
        _build_summary_section(analysis),
        *([build_refused_section(analysis, names)] if analysis.refused_members else []),
        Section("Recommendation", recommendation.text),
        *([] if threshold is None else [_build_threshold_section(analysis, threshold)]),
        *build_detail_sections(analysis, recommendation, names),
    ]


def build_detail_sections(
    analysis: Analysis, recommendation: Recommendation, names: Mapping[str, str]
) -> list[Section]:
    return [
        *([] if recommendation.threshold is None else [_build_trade_off_section(analysis, recommendation)]),
        _build_rates_section(analysis),
        _build_evidence_section(analysis),
        build_look_alike_section(analysis, names),
    ]


def describe_fpir(analysis: Analysis, point: OperatingPoint) -> tuple[str, str]:
    """Return the estimated FPIR at `point`, and a sentence on its basis."""
    if not has_enough_members(analysis):
        return "not known", (
            f"An estimate takes attempts by {MIN_MEMBER_COUNT} members. The calibrated threshold,"
            f" {analysis.calibrated:.3f}, aims at {format_frequency(analysis.target)}."
        )
    interval = _format_fpir_interval(point)
    return format_frequency(
        point.fpir.value
    ), f"A model-based estimate; {CONFIDENCE:.0%} interval {interval}."


def _format_fpir_interval(point: OperatingPoint) -> str:
    lower, upper = format_frequency(point.fpir.lower), format_frequency(point.fpir.upper)
    return upper if lower == upper else f"{lower} to {upper}"


def _format_estimates(analysis: Analysis, point: OperatingPoint) -> list[str]:
    fpir = describe_fpir(analysis, point)[0]
    interval = f" ({_format_fpir_interval(point)})" * has_enough_members(analysis)
    return [f"{point.threshold:.3f}", fpir + interval, f"{point.fnir:.1%}"]


def _build_summary_section(analysis: Analysis) -> Section:
    threshold = analysis.site.threshold
    point, fnir = estimate_operating_point(analysis, threshold), analysis.count_rates(threshold).fnir
    fpir, basis = describe_fpir(analysis, point)
    refused = "not known, since no attempt is known to be a member's"
    if fnir.value is not None:
        refused = f"{format_percent(fnir.value)} of attempts ({fnir.errors:,} of {fnir.trials:,})"
    return Section(
        "Summary",
        f"Threshold now: {threshold:.3f}.\nMembers refused: {refused}.\nStrangers admitted: {fpir}. {basis}",
    )


def _build_trade_off_section(analysis: Analysis, recommendation: Recommendation) -> Section:
    points = compare_targets(analysis, recommendation.target)
    rows = [
        [format_frequency(target), *_format_estimates(analysis, point)] for target, point in points.items()
    ]
    text = (
        "Model-based estimates for cameras like these doors', fitted to the attempts of"
        f" {analysis.non_mated_model.member_count:,} people and shrunk toward the shipped calibration."
    )
    return Section("Trade-off", text, [Table(["Target", *_ESTIMATE_HEADER], rows)])


def _build_threshold_section(analysis: Analysis, threshold: float) -> Section:
    estimates = Table(
        _ESTIMATE_HEADER, [_format_estimates(analysis, estimate_operating_point(analysis, threshold))]
    )
    text = "The model-based estimates at that threshold, then the counted rates."
    return Section(f"At {threshold:.3f}", text, [estimates, _build_rate_table(analysis, threshold)])


def _build_rate_table(analysis: Analysis, threshold: float | None = None) -> Table:
    def format_row(scope: Scope) -> list[str]:
        row_threshold = scope.threshold if threshold is None else threshold
        rates = analysis.count_rates(row_threshold, scope)
        return [
            scope.name,
            f"{scope.gallery_size:,}",
            f"{row_threshold:.3f}",
            str(rates.fpir),
            str(rates.fnir),
        ]

    header = ["Door", "Members", "Threshold", "FAR: strangers admitted (FPIR)", "FRR: members refused (FNIR)"]
    return Table(header, [format_row(scope) for scope in (analysis.site, *analysis.doors)])


def _build_rates_section(analysis: Analysis) -> Section:
    site = analysis.site
    basis = f"Counting FPIR takes {MAX_TRIES} attempts by one known person, as many tries as a stranger has."
    if site.searches.people:
        basis = (
            f"FPIR comes from the best scores of {site.searches.people:,} known people against the other"
            f" members, times {site.growth:.2f} for the size of today's gallery."
        )
    text = (
        f"Counted, without the model, in {site.attempt_count:,} face attempts with {analysis.template}."
        f" {RATE_FORMAT_NOTE} {basis}"
    )
    return Section("Counted rates", text, [_build_rate_table(analysis)], analysis.plots)


def _build_evidence_section(analysis: Analysis) -> Section:
    text = "An isolated refusal of a member who then left is not known, and counts only once it is labelled."
    strangers = analysis.site.strangers[analysis.get_index_below(analysis.site.threshold)]
    if strangers.trials:
        text += f" Labelled strangers who pass the threshold: {strangers}."
    rows = [
        [row.source, *(f"{count:,}" for count in (row.attempts, row.members, row.refused, row.misnamed))]
        for row in analysis.evidence
    ]
    header = ["Who it was", "Attempts", "By members", "Members refused", "Taken for someone else"]
    return Section("Evidence", text, [Table(header, rows)])


def build_look_alike_section(analysis: Analysis, names: Mapping[str, str]) -> Section:
    threshold = analysis.site.threshold
    rows = [
        [
            names[pair.subject_id],
            names[pair.other_id],
            f"{pair.score:.3f}",
            "yes" if pair.score >= threshold else "no",
        ]
        for pair in analysis.look_alikes
        if pair.subject_id in names and pair.other_id in names
    ]
    if not rows:
        return Section("Look-alikes", "No pairs have been seen.")
    text = "The highest scores of one person against another. A pair that passes may be one person, or twins."
    return Section("Look-alikes", text, [Table(["Person", "Resembles", "Score", "Passes"], rows)])


def build_refused_section(analysis: Analysis, names: Mapping[str, str]) -> Section:
    rows = [
        [names[member.subject_id], f"{member.refusal_count:,} of {member.attempt_count:,}", member.door_name]
        for member in analysis.refused_members
        if member.subject_id in names
    ]
    text = f"{ADD_PHOTOS_REMEDY} Run `edgeface-enroll add NAME --door DOOR` while they face it."
    return Section("Often refused", text, [Table(["Member", "Refused", "Door"], rows)] if rows else [])
