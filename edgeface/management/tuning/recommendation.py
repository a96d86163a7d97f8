"""The threshold for a target FPIR, and the estimated error rates at a threshold."""

from dataclasses import dataclass

from edgeface.biometrics.bounds import FPIR_RANGE
from edgeface.biometrics.score_model import ModelEstimate
from edgeface.errors import EdgefaceError
from edgeface.management.rates import format_frequency
from edgeface.management.tuning.analysis import Analysis

MIN_MEMBER_COUNT = 5
MAX_REFUSAL_RATE = 0.5
"""A threshold that would refuse more of the members' attempts than this needs a confirmation."""
_COMPARED_TARGETS = (0.01, 0.001, 0.0001)


@dataclass(frozen=True)
class OperatingPoint:
    """The model-based estimates at one threshold."""

    threshold: float
    fpir: ModelEstimate
    fnir: float


@dataclass(frozen=True)
class Recommendation:
    target: float
    threshold: float | None
    """None with too few members, or if no score meets the target."""
    text: str
    missing_member_count: int = 0
    precaution: float | None = None
    """With too few members: a higher threshold that would have kept the observed errors within the target."""


def check_threshold(threshold: float) -> None:
    if not -1 <= threshold <= 1:
        raise EdgefaceError(f"A threshold is a score between -1 and 1, not {threshold}.")


def has_enough_members(analysis: Analysis) -> bool:
    """Return whether the log has attempts by enough members to estimate this site's FPIR."""
    return analysis.site.refusals.people >= MIN_MEMBER_COUNT


def estimate_operating_point(analysis: Analysis, threshold: float) -> OperatingPoint:
    """Estimate both rates for the whole gallery. Observed false matches can only raise the FPIR."""
    check_threshold(threshold)
    site, index = analysis.site, analysis.get_index_above(threshold)
    modelled = analysis.non_mated_model.estimate_fpir(threshold, site.gallery_size)
    observed = _compute_observed_fpir(analysis, index)
    fpir = ModelEstimate(max(modelled.value, observed), modelled.lower, max(modelled.upper, observed))
    refusals = site.refusals[index]
    return OperatingPoint(
        threshold, fpir, analysis.mated_model.estimate_fnir(threshold, refusals.errors, refusals.trials)
    )


def is_too_strict(analysis: Analysis, threshold: float) -> bool:
    """Refusals that no threshold would have prevented, such as a missing head turn, do not count."""
    refusals = analysis.site.refusals
    fixed_count = refusals.errors[0]
    error_count = refusals.errors[analysis.get_index_above(threshold)] - fixed_count
    return (
        analysis.mated_model.estimate_fnir(threshold, error_count, refusals.trials - fixed_count)
        > MAX_REFUSAL_RATE
    )


def recommend_threshold(analysis: Analysis, target: float | None = None) -> Recommendation:
    """Return the lowest threshold at which both the score model and the observed errors meet `target`."""
    target = analysis.target if target is None else target
    if not FPIR_RANGE[0] <= target <= FPIR_RANGE[1]:
        limits = " to ".join(map(format_frequency, FPIR_RANGE))
        raise EdgefaceError(f"A target is a share of strangers' attempts from {limits}.")
    site, observed_floor = analysis.site, _find_observed_floor(analysis, target)
    if not has_enough_members(analysis):
        return _describe_too_few_members(analysis, target, observed_floor)

    modelled = analysis.non_mated_model.compute_threshold(target, site.gallery_size)
    threshold = max(modelled, observed_floor)
    remedy = "Check the look-alikes, use a stronger template, or require a card or PIN as well."
    if threshold > 1:
        return Recommendation(target, None, f"No threshold meets {format_frequency(target)}. {remedy}")
    text = (
        f"For at most {format_frequency(target)} of strangers' attempts to be admitted,"
        f" use threshold {threshold:.3f} (now {site.threshold:.3f}). This is a model-based estimate."
    )
    if threshold > modelled:
        text += f" False matches in the log raised it from {modelled:.3f}."
    if is_too_strict(analysis, threshold):
        text += f" It would refuse most of the members' attempts. {remedy}"
    return Recommendation(target, threshold, text)


def compare_targets(analysis: Analysis, target: float) -> dict[float, OperatingPoint]:
    """Map `target` and the usual targets, from the highest, to their recommended operating points."""
    targets = sorted({target, *_COMPARED_TARGETS}, reverse=True)
    thresholds = {each: recommend_threshold(analysis, each).threshold for each in targets}
    return {
        each: estimate_operating_point(analysis, threshold)
        for each, threshold in thresholds.items()
        if threshold is not None
    }


def _compute_observed_fpir(analysis: Analysis, index: int) -> float:
    site = analysis.site
    searched = max(site.searches[index].value or 0, site.single_searches[index].value or 0) * site.growth
    return min(1.0, max(searched, site.strangers[index].value or 0))


def _find_observed_floor(analysis: Analysis, target: float) -> float:
    """Return the lowest threshold at which the false matches meet `target`, and no door clearly fails."""

    curves = [door.single_searches for door in analysis.doors]
    for index in reversed(range(len(analysis.thresholds) - 1)):
        door_rates = (curve[index] for curve in curves if curve.errors[index] > target * curve.trials)
        if _compute_observed_fpir(analysis, index) > target or any(
            rate.compute_lower_bound() > target for rate in door_rates
        ):
            return analysis.thresholds[index + 1]
    return -1.0


def _describe_too_few_members(analysis: Analysis, target: float, observed_floor: float) -> Recommendation:
    site = analysis.site
    missing_count = MIN_MEMBER_COUNT - site.refusals.people
    text = (
        f"A recommendation takes face attempts by {MIN_MEMBER_COUNT} members, and the log has them from"
        f" {site.refusals.people}: it needs {missing_count} more."
    )
    if not site.threshold < observed_floor <= 1:
        return Recommendation(
            target, None, f"{text} Keep the threshold at {site.threshold:.3f}.", missing_count
        )
    text += f" False matches pass {site.threshold:.3f}, and a threshold of {observed_floor:.3f} stops them."
    return Recommendation(target, None, text, missing_count, observed_floor)
