"""The site's people as the `Subject` values of a door's rules."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from edgeface.access.rules import Subject
from edgeface.site.database import Site
from edgeface.site.people import parse_stored_date

type GroupSchedule = tuple[str, str | None]
"""A group id and a schedule id. None is any time."""

_SELECT_SUBJECTS = """
    SELECT id, all_doors, name, first_day, last_day, suspended, valid_from, valid_until, single_use
    FROM subjects
"""


class SubjectTable:
    """A snapshot of all subjects or of `subject_ids`, which must be created inside a transaction."""

    def __init__(self, site: Site, subject_ids: Collection[str] | None) -> None:
        condition = "" if subject_ids is None else "WHERE {} IN (SELECT value FROM json_each(?))"
        parameters = () if subject_ids is None else (json.dumps(list(subject_ids)),)
        cursor = site.db.cursor()
        cursor.row_factory = None

        def select_rows(query: str, id_column: str = "subject_id") -> list[Any]:
            return cursor.execute(f"{query} {condition.format(id_column)}", parameters).fetchall()

        self._rows = select_rows(_SELECT_SUBJECTS, "id")
        indices = {row[0]: index for index, row in enumerate(self._rows)}
        self._all_doors_indices = [index for index, row in enumerate(self._rows) if row[1]]
        self._indices_by_group = defaultdict[str, list[int]](list)
        for group_id, subject_id in select_rows("SELECT group_id, subject_id FROM memberships"):
            if subject_id in indices:
                self._indices_by_group[group_id].append(indices[subject_id])
        self._cards: dict[str, tuple[str, ...]] = {}
        for number, subject_id in sorted(select_rows("SELECT number, subject_id FROM cards")):
            self._cards[subject_id] = (*self._cards.get(subject_id, ()), number)
        self._pin_hashes = {
            row[:2]: row[2] for row in select_rows("SELECT subject_id, duress, hash FROM pins")
        }
        self._subjects: dict[tuple[int, tuple[str, ...] | None], Subject] = {}

    def select_subjects(
        self, permits: Iterable[GroupSchedule], include_unpermitted: bool
    ) -> tuple[Subject, ...]:
        """Return the subjects whom `permits` or their `all_doors` flag admit, each with their schedules."""
        schedules: dict[int, tuple[str, ...] | None] = (
            dict.fromkeys(range(len(self._rows)), ()) if include_unpermitted else {}
        )
        any_time_indices = [*self._all_doors_indices]
        for group_id, schedule_id in sorted(permits, key=lambda permit: permit[1] or ""):
            indices = self._indices_by_group.get(group_id, ())
            if schedule_id is None:
                any_time_indices += indices
                continue
            for index in indices:
                if schedule_id not in (held_ids := schedules.get(index) or ()):
                    schedules[index] = (*held_ids, schedule_id)
        schedules |= dict.fromkeys(any_time_indices)
        keys = ((index, schedules[index]) for index in sorted(schedules))
        return tuple(self._subjects.get(key) or self._create_subject(*key) for key in keys)

    def _create_subject(self, index: int, schedules: tuple[str, ...] | None) -> Subject:
        subject_id, _, name, first_day, last_day, suspended, valid_from, valid_until, once = self._rows[index]
        subject = self._subjects[index, schedules] = Subject(
            id=subject_id,
            name=name,
            schedules=schedules,
            cards=self._cards.get(subject_id, ()),
            pin_hash=self._pin_hashes.get((subject_id, False)),
            duress_hash=self._pin_hashes.get((subject_id, True)),
            first_day=parse_stored_date(first_day),
            last_day=parse_stored_date(last_day),
            suspended=bool(suspended),
            valid_from=valid_from,
            valid_until=valid_until,
            single_use=bool(once),
        )
        return subject
