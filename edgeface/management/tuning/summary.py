"""The tuning report as JSON."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from edgeface.management.tuning.analysis import Analysis, Scope
from edgeface.management.tuning.recommendation import (
    Recommendation,
    compare_targets,
    estimate_operating_point,
)


def build_summary(
    analysis: Analysis,
    recommendation: Recommendation,
    names: Mapping[str, str],
    threshold: float | None = None,
) -> dict[str, Any]:
    """The `fpir` and `fnir` keys hold counted rates, and `estimate` holds the model-based ones."""

    def count_rates(value: float | None, scope: Scope) -> dict[str, Any] | None:
        return None if value is None else asdict(analysis.count_rates(value, scope))

    def estimate_rates(value: float | None) -> dict[str, Any] | None:
        return None if value is None else asdict(estimate_operating_point(analysis, value))

    def summarize_scope(scope: Scope) -> dict[str, Any]:
        return {
            "threshold": scope.threshold,
            "members": scope.gallery_size,
            "attempts": scope.attempt_count,
            **asdict(analysis.count_rates(scope.threshold, scope)),
            "labelled_strangers": asdict(
                scope.strangers[analysis.get_index_below(scope.threshold)].to_estimate()
            ),
            "at_recommended": count_rates(recommendation.threshold, scope),
            "at_threshold": count_rates(threshold, scope),
        }

    points = compare_targets(analysis, recommendation.target)
    return {
        "template": analysis.template,
        **summarize_scope(analysis.site),
        "calibrated": analysis.calibrated,
        "target": recommendation.target,
        "recommended": recommendation.threshold,
        "people_needed": recommendation.missing_member_count,
        "precaution": recommendation.precaution,
        "advice": recommendation.text,
        "estimate": {
            "basis": "model",
            "now": estimate_rates(analysis.site.threshold),
            "at_recommended": estimate_rates(recommendation.threshold),
            "at_threshold": estimate_rates(threshold),
            "trade_off": [{"target": target, **asdict(point)} for target, point in points.items()],
        },
        "doors": [{"door": door.name, **summarize_scope(door)} for door in analysis.doors],
        "evidence": [asdict(row) for row in analysis.evidence],
        **summarize_people(analysis, names),
    }


def summarize_people(analysis: Analysis, names: Mapping[str, str]) -> dict[str, Any]:
    return {
        "look_alikes": [
            {"name": names.get(pair.subject_id), "resembles": names.get(pair.other_id), "score": pair.score}
            for pair in analysis.look_alikes
        ],
        "enroll_again": [
            {
                "name": names.get(member.subject_id),
                "refused": member.refusal_count,
                "attempts": member.attempt_count,
                "door": member.door_name,
            }
            for member in analysis.refused_members
        ],
    }
