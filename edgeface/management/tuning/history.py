"""Reading the doors' face attempts, and inferring who made each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from edgeface.access.reasons import Reason
from edgeface.biometrics.metrics import NO_MATCH_SCORE
from edgeface.biometrics.score_model import NonMatedModel, get_prior_model
from edgeface.biometrics.thresholds import load_calibration
from edgeface.management.tuning.attempts import ATTEMPT, STRANGER, UNKNOWN_PERSON, Attempts, Source
from edgeface.site.database import Site
from edgeface.site.events import get_event_doors, get_newest_event_id
from edgeface.site.labels import Mark, get_labels
from edgeface.vision.arrays import Floats

RETRY_SECONDS = 30
MIN_NEAR_MISS_COUNT = 3
NEAR_MISS_WINDOW_SECONDS = 7 * 86_400
_NEAR_MISS_FPIR = 0.25
"""A near miss scores higher than all but this share of strangers' attempts."""
_BATCH_SIZE = 50_000

# The door repeats an attempt's scores on the card or PIN event that follows it, so those rows are read too.
_SELECT = """
    SELECT id, category, at, track, threshold, gallery_size, tries,
        ifnull(score, -9e999), ifnull(runner_up_score, -9e999), nearest_id, runner_up_id, subject_id
    FROM events WHERE id > ? AND id <= ? AND extractor_id = ?
"""
_NUMERIC_FIELDS = (
    "id",
    "door",
    "at",
    "track",
    "threshold",
    "gallery_size",
    "tries",
    "score",
    "runner_up_score",
)
_PERSON_FIELDS = ("nearest", "runner_up", "person")
_ROW = np.dtype(
    [*((name, ATTEMPT[name]) for name in _NUMERIC_FIELDS), *((name, object) for name in _PERSON_FIELDS)]
)


@dataclass(frozen=True)
class History:
    attempts: Attempts
    """Sorted by door, then oldest first."""
    subject_ids: list[str]
    door_names: list[str]
    newest_photo_times: Floats
    """For each subject."""


def read_history(site: Site, after_id: int = 0) -> History:
    """Read the attempts after the event `after_id` that the site's current extractor scored."""
    subjects = site.db.execute(
        "SELECT subjects.id, ifnull(min(added_at), 9e999), ifnull(max(added_at), 0)"
        " FROM subjects LEFT JOIN samples ON subject_id = subjects.id GROUP BY subjects.id"
    ).fetchall()
    subject_indices = {row[0]: index for index, row in enumerate(subjects)}
    events = np.concatenate([np.empty(0, ATTEMPT), *_iter_batches(site, after_id, subject_indices)])
    doors = get_event_doors(site)
    events, is_face = _expand_categories(site, events, list(doors.values()))
    attempts = events[is_face]
    attempts["source"][attempts["person"] >= 0] = Source.UNDISPUTED
    _infer_from_credentials(attempts, events[~is_face], np.cumsum(is_face)[~is_face] - 1)
    _apply_labels(site, attempts, subject_indices)
    _infer_from_retries(attempts)
    _infer_probable_refusals(attempts, get_prior_model(load_calibration(site.pipeline_config)))

    people = attempts["person"]
    first_photo_times = np.array([*(row[1] for row in subjects), np.inf, np.inf])
    is_candidate = (people == attempts["nearest"]) | (people == attempts["runner_up"])
    attempts["enrolled"] = (people >= 0) & (is_candidate | (first_photo_times[people] <= attempts["at"]))
    return History(attempts, list(subject_indices), list(doors), np.array([row[2] for row in subjects]))


def _iter_batches(site: Site, after_id: int, subject_indices: dict[str, int]) -> Iterator[Attempts]:
    """Read in batches, so that a writer never waits long. A removed subject becomes UNKNOWN_PERSON."""
    cursor = site.db.cursor()
    cursor.row_factory = None
    oldest_id = site.db.execute("SELECT ifnull(min(id), 1) FROM events").fetchone()[0]
    extractor_id = site.get_setting("extractor_id")
    for start in range(max(after_id, oldest_id - 1), get_newest_event_id(site), _BATCH_SIZE):
        rows = np.fromiter(cursor.execute(_SELECT, (start, start + _BATCH_SIZE, extractor_id)), _ROW)
        batch = np.zeros(len(rows), ATTEMPT)
        for name in _NUMERIC_FIELDS:
            batch[name] = rows[name]
        for name in _PERSON_FIELDS:
            indices = map(subject_indices.get, rows[name].tolist(), repeat(UNKNOWN_PERSON))
            batch[name] = np.fromiter(indices, np.int32)
        batch["identified"] = rows["person"].astype(bool)
        yield batch


def _expand_categories(site: Site, events: Attempts, door_ids: list[str]) -> tuple[Attempts, Floats]:
    """Replace the category id in the `door` field, and sort by door. Also return the face event mask."""
    categories = site.db.execute("SELECT id, door_id, kind, method, reason FROM event_categories").fetchall()
    door_indices = {door_id: index for index, door_id in enumerate(door_ids)}
    fields = ("door", "granted", "not_acquired", "unproven", "attack")
    table = np.zeros((len(fields) + 1, max((row[0] for row in categories), default=0) + 1), np.int32)
    for category, door_id, kind, method, reason in categories:
        table[:, category] = (
            door_indices.get(door_id, -1),
            kind == "granted",
            reason == Reason.NOT_ACQUIRED,
            reason in (Reason.NO_TURN, Reason.UNPROVEN),
            reason == Reason.ATTACK_SUSPECTED,
            method == "face",
        )
    events = events[np.argsort(table[0][events["door"]], kind="stable")]
    *columns, is_face = table[:, events["door"]]
    for name, column in zip(fields, columns, strict=True):
        events[name] = column
    return events, is_face.astype(bool)


def _infer_from_credentials(attempts: Attempts, credentials: Attempts, previous_rows: Floats) -> None:
    """Attribute an attempt to the holder of the card or PIN that follows it."""
    credentials, previous_rows = credentials[previous_rows >= 0], previous_rows[previous_rows >= 0]
    faces = attempts[previous_rows]
    is_same_visit = (faces["door"] == credentials["door"]) & (faces["track"] == credentials["track"])
    # After a face has opened the door, another person's card is most likely the next person's.
    is_consistent = ~faces["granted"] | (faces["person"] == credentials["person"])
    is_evidence = is_same_visit & is_consistent & (credentials["person"] >= 0)
    rows, first_indices = np.unique(previous_rows[is_evidence], return_index=True)
    attempts["person"][rows] = credentials["person"][is_evidence][first_indices]
    attempts["source"][rows] = Source.CREDENTIAL


def _apply_labels(site: Site, attempts: Attempts, subject_indices: dict[str, int]) -> None:
    labels = get_labels(site)
    for row in np.flatnonzero(np.isin(attempts["id"], list(labels))):
        attempt = attempts[row]
        label = labels[int(attempt["id"])]
        if label.subject_id is not None:
            person = subject_indices.get(label.subject_id, UNKNOWN_PERSON)
        else:
            # A print of a member that was correctly denied says nothing about strangers' scores.
            is_attack = (attempt["attack"] or attempt["unproven"]) and label.mark is Mark.RIGHT
            person = UNKNOWN_PERSON if is_attack or attempt["score"] == NO_MATCH_SCORE else STRANGER
        attempts["person"][row], attempts["source"][row] = person, Source.OPERATOR


def _infer_from_retries(attempts: Attempts) -> None:
    """Attribute a denial to the person whom the same tracked face later turned out to be."""
    gaps = np.diff(attempts["at"], prepend=0)
    is_new_track = (np.diff(attempts["door"], prepend=-1) != 0) | (np.diff(attempts["track"], prepend=0) != 0)
    visits = np.cumsum(is_new_track | (gaps < 0) | (gaps > RETRY_SECONDS))
    is_known = (attempts["source"] != Source.NONE) | attempts["identified"]
    known_rows, unknown_rows = np.flatnonzero(is_known), np.flatnonzero(~is_known)
    unknown_rows = unknown_rows[unknown_rows < known_rows.max(initial=0)]
    next_rows = known_rows[np.searchsorted(known_rows, unknown_rows)]
    is_retry = (visits[unknown_rows] == visits[next_rows]) & (attempts["person"][next_rows] >= 0)
    attempts["person"][unknown_rows[is_retry]] = attempts["person"][next_rows[is_retry]]
    attempts["source"][unknown_rows[is_retry]] = Source.RETRY


def _infer_probable_refusals(attempts: Attempts, prior: NonMatedModel) -> None:
    """Attribute to the nearest member an unproven match, and each of a run of near misses."""
    is_open = (attempts["source"] == Source.NONE) & ~attempts["identified"] & (attempts["nearest"] >= 0)
    is_match = attempts["score"] >= attempts["threshold"]
    unproven_rows = np.flatnonzero(is_open & is_match & attempts["unproven"])

    rows = np.flatnonzero(is_open & ~is_match)
    sizes, size_indices = np.unique(attempts["gallery_size"][rows], return_inverse=True)
    min_scores = np.array([prior.compute_score_at(_NEAR_MISS_FPIR, size) for size in sizes.tolist()])
    rows = rows[attempts["score"][rows] >= min_scores[size_indices]]
    rows = rows[np.lexsort((attempts["at"][rows], attempts["nearest"][rows]))]
    firsts, lasts = attempts[rows[: 1 - MIN_NEAR_MISS_COUNT]], attempts[rows[MIN_NEAR_MISS_COUNT - 1 :]]
    is_run = (firsts["nearest"] == lasts["nearest"]) & (
        lasts["at"] - firsts["at"] <= NEAR_MISS_WINDOW_SECONDS
    )
    near_miss_rows = rows[np.flatnonzero(is_run)[:, None] + np.arange(MIN_NEAR_MISS_COUNT)]

    for source, selected in ((Source.LIVENESS, unproven_rows), (Source.NEAR_MISS, near_miss_rows)):
        attempts["person"][selected], attempts["source"][selected] = attempts["nearest"][selected], source
