"""Face attempts as one structured array, and their mated and non-mated scores."""

from enum import IntEnum

import numpy as np

from edgeface.biometrics.metrics import NO_MATCH_SCORE, compute_run_indices
from edgeface.vision.arrays import Floats

UNKNOWN_PERSON = -1
STRANGER = -2
MAX_SEARCHES_PER_PERSON = 100
"""Only a person's newest searches count, so that a few frequent visitors cannot dominate the rate."""


class Source(IntEnum):
    """How the person who made an attempt is known."""

    NONE = 0
    OPERATOR = 1
    CREDENTIAL = 2
    RETRY = 3
    UNDISPUTED = 4
    NEAR_MISS = 5
    LIVENESS = 6


SOURCE_NAMES = {
    Source.OPERATOR: "labelled by the operator",
    Source.CREDENTIAL: "inferred: a card or PIN followed",
    Source.RETRY: "inferred: recognized at the next try",
    Source.UNDISPUTED: "inferred: recognized, and not disputed",
    Source.NEAR_MISS: "probable: repeated near misses on one member",
    Source.LIVENESS: "probable: matched, but liveness was not proven",
    Source.NONE: "not known, and left out",
}

# People and doors are indices from 0.
ATTEMPT = np.dtype(
    [
        ("id", np.int64),
        ("door", np.int32),
        ("at", np.float64),
        ("track", np.int64),
        ("threshold", np.float64),
        ("gallery_size", np.int32),
        ("tries", np.int32),
        ("nearest", np.int32),
        ("score", np.float64),
        ("runner_up", np.int32),
        ("runner_up_score", np.float64),
        ("identified", np.bool_),
        ("granted", np.bool_),
        ("not_acquired", np.bool_),
        ("unproven", np.bool_),  # A liveness check was inconclusive.
        ("attack", np.bool_),
        ("person", np.int32),  # Who made the attempt.
        ("enrolled", np.bool_),  # Whether that person had a reference at the time.
        ("source", np.int8),
    ]
)
type Attempts = Floats


def is_threshold_independent(attempts: Attempts) -> Floats:
    """Return a mask of the attempts that would have been denied at any threshold."""
    return np.asarray(attempts["not_acquired"] | attempts["unproven"] | attempts["attack"])


def is_truncated(attempts: Attempts, max_tries: int) -> Floats:
    """Return a mask of the attempts that ended early on a match. A later try might have scored higher."""
    return np.asarray((attempts["score"] >= attempts["threshold"]) & (attempts["tries"] < max_tries))


def get_mated_scores(attempts: Attempts) -> Floats:
    """For members' attempts, return the highest threshold at which each is known to succeed."""
    is_first = (attempts["nearest"] == attempts["person"]) & (attempts["score"] > attempts["runner_up_score"])
    return np.where(is_first & ~is_threshold_independent(attempts), attempts["score"], NO_MATCH_SCORE)


def get_best_non_mated(attempts: Attempts) -> tuple[Floats, Floats]:
    """Return the other member who scored highest in each attempt, and that score."""
    is_mated = attempts["nearest"] == attempts["person"]
    return (
        np.where(is_mated, attempts["runner_up"], attempts["nearest"]),
        np.where(is_mated, attempts["runner_up_score"], attempts["score"]),
    )


def has_non_mated_score(attempts: Attempts) -> Floats:
    """Return a mask of the known people's attempts that were compared with another member.

    A near miss may be a stranger's, so it is no evidence on which to lower a threshold.
    """
    is_known = (attempts["person"] >= 0) & (attempts["source"] != Source.NEAR_MISS)
    return np.asarray(is_known & (get_best_non_mated(attempts)[1] > NO_MATCH_SCORE))


def count_other_members(attempts: Attempts) -> Floats:
    return np.asarray(attempts["gallery_size"] - attempts["enrolled"])


def group_searches(attempts: Attempts, max_tries: int) -> tuple[Floats, Floats, float]:
    """Return known people's non-mated search scores, the person of each, and the mean gallery size.

    A member often needs one try, but a stranger gets `max_tries`. So one search is the best of that many
    attempts by one person, and a person with fewer does not count. The remainder joins the oldest search.
    """
    scores = get_best_non_mated(attempts)[1]
    rows = np.flatnonzero(has_non_mated_score(attempts))[::-1]
    rows = rows[np.argsort(attempts["person"][rows], kind="stable")]
    counts = np.bincount(attempts["person"][rows])
    indices, totals = compute_run_indices(counts), np.repeat(counts, counts)
    is_counted = (totals >= max_tries) & (indices < MAX_SEARCHES_PER_PERSON * max_tries)
    is_start = (indices % max_tries == 0) & (indices + max_tries <= totals)
    rows, starts = rows[is_counted], np.flatnonzero(is_start[is_counted])
    mean_size = float(count_other_members(attempts)[rows].mean()) if len(rows) else 0.0
    return np.maximum.reduceat(scores[rows], starts), attempts["person"][rows[starts]], mean_size
