"""Error rates from scores. A score at or above the threshold is a match.

A trial that can never match, such as a photo with no face found, has NO_MATCH_SCORE. `people` holds a
label for each score: the bounds then allow for the correlation between one person's trials.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from edgeface.biometrics.bounds import Rate, format_percent
from edgeface.errors import EdgefaceError
from edgeface.vision.arrays import Floats

NO_MATCH_SCORE = -math.inf


class TooFewTrialsError(EdgefaceError):
    def __init__(self, target: float, trial_count: int, required_count: int) -> None:
        super().__init__(
            f"A rate of {format_percent(target)} needs at least {required_count:,} trials,"
            f" and there are {trial_count:,}."
        )


def _to_score_array(scores: ArrayLike) -> Floats:
    values = np.asarray(scores, np.float64).ravel()
    if np.isnan(values).any():
        raise ValueError("a score is NaN")
    return values


def compute_false_match_rates(
    non_mated: ArrayLike, thresholds: ArrayLike, people: ArrayLike | None = None
) -> list[Rate]:
    """FMR at each threshold or, given the best score of each stranger's search, FPIR."""
    scores = _to_score_array(non_mated)
    person = np.arange(len(scores)) if people is None else np.unique(people, return_inverse=True)[1].ravel()
    if len(person) != len(scores):
        raise ValueError("each score needs one person")
    trials = np.bincount(person)
    # From the highest score down, each is its person's next error: that gives every threshold's sums at once.
    descending = np.argsort(-scores)
    sorted_people = person[descending]
    error_indices = np.empty(len(scores), np.int64)
    error_indices[np.argsort(sorted_people, kind="stable")] = compute_run_indices(trials)
    squared = np.concatenate([[0], np.cumsum(2 * error_indices + 1)])
    by_trials = np.concatenate([[0], np.cumsum(trials[sorted_people], dtype=np.int64)])
    errors = np.searchsorted(-scores[descending], -_to_score_array(thresholds), side="right")
    return [
        Rate(int(n), len(scores), len(trials), int(squared[n]), int(by_trials[n]), int(by_trials[-1]))
        for n in errors
    ]


def compute_false_non_match_rates(
    mated: ArrayLike, thresholds: ArrayLike, people: ArrayLike | None = None
) -> list[Rate]:
    """FNMR at each threshold or, given `Searches.mated`, FNIR."""
    return [rate.compute_complement() for rate in compute_false_match_rates(mated, thresholds, people)]


def compute_false_match_rate(non_mated: ArrayLike, threshold: float, people: ArrayLike | None = None) -> Rate:
    return compute_false_match_rates(non_mated, [threshold], people)[0]


def compute_false_non_match_rate(mated: ArrayLike, threshold: float, people: ArrayLike | None = None) -> Rate:
    return compute_false_non_match_rates(mated, [threshold], people)[0]


def compute_run_indices(lengths: Floats) -> Floats:
    """Return the index within each run: lengths 2 and 3 give 0, 1, 0, 1, 2."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths))


@dataclass(frozen=True)
class Searches:
    """The scores of open-set identification."""

    mated: Floats
    """For each member's probe, its own reference's score if that alone ranked first, else NO_MATCH_SCORE."""
    non_mated: Floats
    """For each stranger's probe, the best score."""

    @classmethod
    def from_scores(cls, scores: ArrayLike, own: ArrayLike) -> "Searches":
        """From a row a probe and a column a reference. `own` is each probe's column, -1 for a stranger."""
        table, column = np.array(scores, np.float64), np.asarray(own)
        members = np.flatnonzero(column >= 0)
        mated = table[members, column[members]]
        table[members, column[members]] = NO_MATCH_SCORE
        best_other = table.max(axis=1, initial=NO_MATCH_SCORE)
        return cls(np.where(mated > best_other[members], mated, NO_MATCH_SCORE), best_other[column < 0])


def compute_det_curve(mated: ArrayLike, non_mated: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Rising thresholds (each distinct score, then one past them all), with FMR and FNMR at each."""
    mated_scores, non_mated_scores = np.sort(_to_score_array(mated)), np.sort(_to_score_array(non_mated))
    if not (len(mated_scores) and len(non_mated_scores)):
        raise EdgefaceError("Error rates need both mated and non-mated scores.")
    thresholds = _list_candidate_thresholds(np.concatenate([mated_scores, non_mated_scores]))
    return (
        thresholds,
        1 - np.searchsorted(non_mated_scores, thresholds) / len(non_mated_scores),
        np.searchsorted(mated_scores, thresholds) / len(mated_scores),
    )


def compute_equal_error_rate(mated: ArrayLike, non_mated: ArrayLike) -> tuple[float, float]:
    """The mean of FMR and FNMR where they are closest, and that threshold."""
    thresholds, fmr, fnmr = compute_det_curve(mated, non_mated)
    closest = int(np.abs(fmr - fnmr).argmin())
    return float(fmr[closest] + fnmr[closest]) / 2, float(thresholds[closest])


def find_threshold_at_rate(non_mated: ArrayLike, target: float) -> float:
    """The lowest threshold whose observed rate is at most `target`. It compares matchers; it is not safe."""
    scores = np.sort(_to_score_array(non_mated))
    _check_target(target)
    allowed = math.floor(target * len(scores) + 1e-9)
    if not allowed:
        raise TooFewTrialsError(target, len(scores), math.ceil(1 / target))
    return float(np.nextafter(scores[-allowed - 1], math.inf))


def _list_candidate_thresholds(scores: Floats) -> Floats:
    finite = np.unique(scores[np.isfinite(scores)])
    return np.append(finite, np.nextafter(finite[-1], math.inf) if len(finite) else 0.0)


def _check_target(target: float) -> None:
    if not 0 < target < 1:
        raise EdgefaceError(f"A target rate is between 0 and 1, not {target}.")
