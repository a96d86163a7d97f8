"""From a history of attempts to an analysis."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from edgeface.biometrics.metrics import (
    NO_MATCH_SCORE,
    compute_false_match_rates,
    compute_false_non_match_rates,
)
from edgeface.biometrics.score_model import fit_mated_model, fit_non_mated_model
from edgeface.biometrics.thresholds import MAX_TRIES, load_calibration
from edgeface.management.tuning.analysis import Analysis, Curve, Evidence, LookAlike, RefusedMember, Scope
from edgeface.management.tuning.attempts import (
    SOURCE_NAMES,
    STRANGER,
    Attempts,
    count_other_members,
    get_best_non_mated,
    get_mated_scores,
    group_searches,
    has_non_mated_score,
    is_threshold_independent,
    is_truncated,
)
from edgeface.management.tuning.history import History
from edgeface.vision.pipeline_config import PipelineConfig

_STEPS_PER_UNIT = 200
_MAX_LOOK_ALIKE_COUNT = 10
_MAX_REFUSED_MEMBER_COUNT = 20
_MIN_REFUSAL_RATE = 0.25
_MIN_REFUSAL_COUNT = 3


def analyze_history(
    history: History,
    pipeline_config: PipelineConfig,
    *,
    gallery_size: int,
    threshold: float,
    calibrated: float,
    target: float,
    max_tries: int = MAX_TRIES,
) -> Analysis:
    """Count the rates and fit the score models, for a site whose whole gallery has `gallery_size` members."""
    attempts = history.attempts
    by_door = [
        part for part in np.split(attempts, np.flatnonzero(np.diff(attempts["door"])) + 1) if len(part)
    ]
    thresholds = _list_thresholds(
        attempts, [threshold, calibrated, *(part["threshold"][-1] for part in by_door)]
    )
    doors = []
    for part in by_door:
        door, door_threshold, door_size = part[["door", "threshold", "gallery_size"]][-1].tolist()
        doors.append(
            _measure_scope(history.door_names[door], part, door_threshold, door_size, thresholds, max_tries)
        )
    attempts = attempts[np.argsort(attempts["at"], kind="stable")]

    prior, people = load_calibration(pipeline_config), attempts["person"]
    is_searched, mated = has_non_mated_score(attempts), get_mated_scores(attempts)
    columns = get_best_non_mated(attempts)[1], people, count_other_members(attempts), attempts["tries"]
    is_mated = attempts["enrolled"] & (mated > NO_MATCH_SCORE)
    return Analysis(
        template=pipeline_config.template,
        target=target,
        calibrated=calibrated,
        thresholds=thresholds,
        site=_measure_scope("Whole site", attempts, threshold, gallery_size, thresholds, max_tries),
        doors=doors,
        non_mated_model=fit_non_mated_model(prior, *(column[is_searched] for column in columns)),
        mated_model=fit_mated_model(prior, mated[is_mated], people[is_mated]),
        evidence=_count_evidence(attempts),
        look_alikes=_find_look_alikes(attempts, history.subject_ids),
        refused_members=_find_refused_members(attempts, threshold, history),
    )


def _list_thresholds(attempts: Attempts, required: Iterable[float]) -> list[float]:
    """Return even steps from below every score to above every score, and the `required` thresholds."""
    required = list(map(float, required))
    scores = np.concatenate([attempts["score"], attempts["runner_up_score"], required])
    scores = scores[np.isfinite(scores)].clip(-1, 1) * _STEPS_PER_UNIT
    steps = range(math.floor(scores.min()) - 1, math.floor(scores.max()) + 3)
    return sorted({*required, *(step / _STEPS_PER_UNIT for step in steps)})


def _measure_scope(
    name: str,
    attempts: Attempts,
    threshold: float,
    gallery_size: int,
    thresholds: list[float],
    max_tries: int,
) -> Scope:
    search_scores, search_people, searched_size = group_searches(attempts, max_tries)
    is_searched, is_member = has_non_mated_score(attempts), attempts["enrolled"]
    single_scores, single_people = (
        get_best_non_mated(attempts)[1][is_searched],
        attempts["person"][is_searched],
    )
    strangers = attempts[attempts["person"] == STRANGER]
    door_days = strangers["door"] * 1e6 + strangers["at"] // 86_400
    mated, members = get_mated_scores(attempts)[is_member], attempts["person"][is_member]
    best_case = np.where(
        is_truncated(attempts, max_tries)[is_member] & (mated > NO_MATCH_SCORE), np.inf, mated
    )
    return Scope(
        name,
        threshold,
        gallery_size,
        len(attempts),
        searches=Curve.from_rates(compute_false_match_rates(search_scores, thresholds, search_people)),
        single_searches=Curve.from_rates(compute_false_match_rates(single_scores, thresholds, single_people)),
        growth=max(1.0, gallery_size / searched_size) if searched_size else 1.0,
        strangers=Curve.from_rates(compute_false_match_rates(strangers["score"], thresholds, door_days)),
        refusals=Curve.from_rates(compute_false_non_match_rates(mated, thresholds, members)),
        certain_refusals=Curve.from_rates(compute_false_non_match_rates(best_case, thresholds, members)),
    )


def _count_evidence(attempts: Attempts) -> list[Evidence]:
    """Count the outcomes at the thresholds that were in force."""
    is_misnamed = attempts["identified"] & (attempts["person"] != attempts["nearest"])
    is_refused = attempts["enrolled"] & (is_misnamed | ~attempts["identified"])
    counts = [
        np.bincount(attempts["source"][mask], minlength=len(SOURCE_NAMES)).tolist()
        for mask in (slice(None), attempts["enrolled"], is_refused, is_misnamed)
    ]
    return [Evidence(name, *(count[source] for count in counts)) for source, name in SOURCE_NAMES.items()]


def _find_look_alikes(attempts: Attempts, subject_ids: Sequence[str]) -> list[LookAlike]:
    """Return the pairs of people with the highest scores against each other."""
    (others, scores), people = get_best_non_mated(attempts), attempts["person"]
    rows = np.flatnonzero((people >= 0) & (others >= 0))
    rows = rows[np.argsort(-scores[rows])]
    pair_keys = np.minimum(people, others).astype(np.int64) * len(subject_ids) + np.maximum(people, others)
    rows = rows[np.sort(np.unique(pair_keys[rows], return_index=True)[1])[:_MAX_LOOK_ALIKE_COUNT]]
    return [LookAlike(subject_ids[people[row]], subject_ids[others[row]], float(scores[row])) for row in rows]


def _find_refused_members(attempts: Attempts, threshold: float, history: History) -> list[RefusedMember]:
    """Return the members whose scores have often been too low since their newest photo was added."""
    rows = np.flatnonzero(attempts["enrolled"] & ~is_threshold_independent(attempts))
    rows = rows[attempts["at"][rows] >= history.newest_photo_times[attempts["person"][rows]]]
    # An attempt that passed the threshold then in force did not use its other tries.
    refused_rows = rows[(get_mated_scores(attempts) < np.minimum(threshold, attempts["threshold"]))[rows]]
    people, subject_count = attempts["person"], len(history.subject_ids)
    totals, refusals = (np.bincount(people[part], minlength=subject_count) for part in (rows, refused_rows))
    last_doors = np.zeros(subject_count, int)
    last_doors[people[refused_rows]] = attempts["door"][refused_rows]
    indices = np.flatnonzero((refusals >= _MIN_REFUSAL_COUNT) & (refusals >= _MIN_REFUSAL_RATE * totals))
    indices = indices[np.argsort(-refusals[indices] / (totals[indices] + 1), kind="stable")]
    return [
        RefusedMember(
            history.subject_ids[i], int(refusals[i]), int(totals[i]), history.door_names[last_doors[i]]
        )
        for i in indices[:_MAX_REFUSED_MEMBER_COUNT]
    ]
