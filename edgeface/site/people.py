"""The people of a site: names, external ids, validity, suspension and consent."""

import json
import sqlite3
import time
from dataclasses import dataclass
from datetime import date

from edgeface.access.credentials import CredentialError, parse_card_number
from edgeface.errors import EdgefaceError
from edgeface.site.database import Site, generate_id
from edgeface.site.name_keys import (
    build_external_key,
    build_name_key,
    build_search_key,
    build_spelling_keys,
    clean_name,
    clean_text,
)
from edgeface.site.names import NotFoundError, build_not_found_error
from edgeface.site.retired_identifiers import IdentifierKind, record_retired_identifiers
from edgeface.site.revisions import track_changes

_SELECT_PEOPLE = """
SELECT id, name, enrolled_at, all_doors, suspended, first_day, last_day, consent_day, consent_note,
    (SELECT count(*) FROM samples WHERE subject_id = s.id),
    (SELECT nullif(json_group_array(number), '[]') FROM cards WHERE subject_id = s.id),
    (SELECT nullif(json_group_array(g.name), '[]') FROM memberships JOIN groups g ON g.id = group_id
        WHERE subject_id = s.id),
    (SELECT total(1 + duress) FROM pins WHERE subject_id = s.id),
    external_id, consent_withdrawn, valid_from, valid_until, single_use
FROM subjects s
"""
_ORDER_BY_NAME = "ORDER BY search_key, name_key"
_IN_GROUP = "id IN (SELECT subject_id FROM memberships WHERE group_id = ?)"
_ALLOWED_AT_DOOR = """(all_doors OR id IN (
    SELECT subject_id FROM memberships JOIN permits USING (group_id) WHERE door_id IS NULL OR door_id = ?))"""


@dataclass
class Person:
    """The field names are the keys of `list --json`."""

    id: str
    name: str
    enrolled_at: float
    all_doors: bool
    """True grants every door at any time. Otherwise only the permits of `groups` apply."""
    suspended: bool
    first_day: date | None
    last_day: date | None
    consent_day: date | None
    consent_note: str
    photos: int
    cards: list[str]
    groups: list[str]
    has_pin: bool
    has_duress_pin: bool
    external_id: str | None
    consent_withdrawn: bool
    valid_from: float | None
    valid_until: float | None
    """The end of a guest's validity period, in seconds since the epoch. None for other people."""
    single_use: bool

    @property
    def label(self) -> str:
        return format_label(self.name, self.external_id)


def format_label(name: str, external_id: str | None) -> str:
    """Return the name, with the external id that distinguishes namesakes."""
    return f"{name} ({external_id})" if external_id else name


def parse_stored_date(stored: str | None) -> date | None:
    return date.fromisoformat(stored) if stored else None


def _format_stored_date(day: date | None) -> str | None:
    return day.isoformat() if day else None


def _build_person(row: sqlite3.Row) -> Person:
    subject_id, name, enrolled_at, all_doors, suspended, first_day, last_day, consent_day, note = row[:9]
    photo_count, cards, groups, pin_bits, external_id, withdrawn, valid_from, valid_until, once = row[9:]
    return Person(
        subject_id,
        name,
        enrolled_at,
        bool(all_doors),
        bool(suspended),
        parse_stored_date(first_day),
        parse_stored_date(last_day),
        parse_stored_date(consent_day),
        note,
        photo_count,
        sorted(json.loads(cards)) if cards else [],
        sorted(json.loads(groups)) if groups else [],
        has_pin=pin_bits in (1, 3),
        has_duress_pin=pin_bits >= 2,
        external_id=external_id,
        consent_withdrawn=bool(withdrawn),
        valid_from=valid_from,
        valid_until=valid_until,
        single_use=bool(once),
    )


def _build_filter(
    search: str, group_id: str | None, door_id: str | None, match_cards: bool
) -> tuple[str, list[object]]:
    """Return a WHERE clause over `subjects`, and its parameters."""
    conditions, parameters = ["1"], list[object]()
    if words := build_search_key(search).replace(",", " ").split():
        try:
            card_value = parse_card_number(search) if match_cards else None
        except CredentialError:
            card_value = None
        conditions.append(
            f"({' AND '.join(['instr(search_key, ?)'] * len(words))} OR external_key = ?"
            " OR id IN (SELECT subject_id FROM cards WHERE value = ?))"
        )
        parameters += [*words, build_external_key(search), card_value]
    for condition, value in ((_IN_GROUP, group_id), (_ALLOWED_AT_DOOR, door_id)):
        if value is not None:
            conditions.append(condition)
            parameters.append(value)
    return f"WHERE {' AND '.join(conditions)}", parameters


def list_people(
    site: Site,
    search: str = "",
    limit: int = -1,
    offset: int = 0,
    *,
    group_id: str | None = None,
    door_id: str | None = None,
    match_cards: bool = True,
) -> list[Person]:
    """Return one page of people, ordered by name without regard to case or accents.

    `search` is parts of a name in any order, a whole external id or, with `match_cards`, a whole card number.
    `group_id` selects a group's members, and `door_id` those with a permit for a door. A `limit` of -1 means
    no limit.
    """
    where, parameters = _build_filter(search, group_id, door_id, match_cards)
    page = f"SELECT rowid FROM subjects {where} {_ORDER_BY_NAME} LIMIT ? OFFSET ?"
    query = f"{_SELECT_PEOPLE} WHERE rowid IN ({page}) {_ORDER_BY_NAME}"
    return [_build_person(row) for row in site.db.execute(query, [*parameters, limit, offset])]


def count_people(
    site: Site,
    search: str = "",
    *,
    group_id: str | None = None,
    door_id: str | None = None,
    match_cards: bool = True,
) -> int:
    where, parameters = _build_filter(search, group_id, door_id, match_cards)
    return int(site.db.execute(f"SELECT count(*) FROM subjects {where}", parameters).fetchone()[0])


def search_subject_ids(site: Site, search: str, *, match_cards: bool = True) -> list[str]:
    """Return the ids of the people whom `list_people` finds for `search`."""
    where, parameters = _build_filter(search, None, None, match_cards)
    return [row[0] for row in site.db.execute(f"SELECT id FROM subjects {where}", parameters)]


def list_guests(site: Site, limit: int = -1) -> list[Person]:
    """Return the `limit` guests whose periods start last, in order of their start."""
    page = "SELECT rowid FROM subjects WHERE valid_until IS NOT NULL ORDER BY valid_from DESC LIMIT ?"
    query = f"{_SELECT_PEOPLE} WHERE rowid IN ({page}) ORDER BY valid_from, search_key"
    return [_build_person(row) for row in site.db.execute(query, (limit,))]


def get_person(site: Site, subject_id: str) -> Person:
    """Raise NotFoundError if `subject_id` does not exist."""
    row = site.db.execute(f"{_SELECT_PEOPLE} WHERE id = ?", (subject_id,)).fetchone()
    if row is None:
        raise NotFoundError("That person has been removed.")
    return _build_person(row)


def find_people_by_name(site: Site, name: str) -> list[Person]:
    # The range covers the key alone and the key followed by a newline, which is character 10.
    query = f"{_SELECT_PEOPLE} WHERE name_key >= ?1 AND name_key < ?1 || char(11) ORDER BY name_key"
    return [_build_person(row) for row in site.db.execute(query, (build_name_key(name),))]


def find_person_by_external_id(site: Site, external_id: str) -> Person | None:
    query = f"{_SELECT_PEOPLE} WHERE external_key = ?"
    row = site.db.execute(query, (build_external_key(external_id),)).fetchone()
    return None if row is None else _build_person(row)


def find_person(site: Site, name_or_external_id: str) -> Person | None:
    """Return the one person with this name or else this external id. Raise EdgefaceError for namesakes."""
    matches = find_people_by_name(site, name_or_external_id)
    if len(matches) > 1:
        labels = ", ".join(person.label for person in matches)
        raise EdgefaceError(f"{len(matches)} people have that name: {labels}. Give the id instead.")
    return matches[0] if matches else find_person_by_external_id(site, name_or_external_id)


def get_person_by_name(site: Site, name_or_external_id: str) -> Person:
    """Like `find_person`, but raise NotFoundError if nobody matches."""
    if (person := find_person(site, name_or_external_id)) is None:
        raise build_not_found_error(site.db, "subjects", name_or_external_id)
    return person


def find_name(site: Site, subject_id: str) -> str | None:
    row = site.db.execute("SELECT name FROM subjects WHERE id = ?", (subject_id,)).fetchone()
    return None if row is None else str(row[0])


def get_names_by_id(site: Site) -> dict[str, str]:
    return dict(site.db.execute("SELECT id, name FROM subjects").fetchall())


def _build_identity_columns(name: str, external_id: str | None) -> tuple[str | None, ...]:
    """Return name, name_key, search_key, external_id and external_key."""
    name, external_id = clean_name(name), clean_text(external_id or "", "id") or None
    external_key = external_id and build_external_key(external_id)
    name_key = f"{build_name_key(name)}\n{external_key}" if external_key else build_name_key(name)
    return name, name_key, build_search_key(name), external_id, external_key


def _require_unique_identity(site: Site, subject_id: str, name: str, external_id: str | None) -> None:
    """An external id belongs to one person, and namesakes must each have one."""
    holder = find_person_by_external_id(site, external_id) if external_id else None
    if holder and holder.id != subject_id:
        raise EdgefaceError(f"The id {external_id} already belongs to {holder.name}.")
    for namesake in find_people_by_name(site, name):
        if namesake.id != subject_id and not (external_id and namesake.external_id):
            raise EdgefaceError(
                f'There is already a person named "{namesake.name}". '
                "People who share a name each need an id, such as an employee number."
            )


def add_person(
    site: Site, name: str, external_id: str | None = None, *, all_doors: bool | None = None
) -> str:
    """Insert a person and return their id. By default they get every door only if the site has no group."""
    subject_id, columns = generate_id(), _build_identity_columns(name, external_id)
    with track_changes(site) as db:
        _require_unique_identity(site, subject_id, name, columns[3])
        db.execute(
            "INSERT INTO subjects (name, name_key, search_key, external_id, external_key, id, enrolled_at,"
            " all_doors) VALUES (?, ?, ?, ?, ?, ?, ?, ifnull(?, NOT EXISTS (SELECT 1 FROM groups)))",
            (*columns, subject_id, time.time(), all_doors),
        )
    return subject_id


def record_retired_identity(site: Site, person: Person) -> None:
    record_retired_identifiers(site, person.id, IdentifierKind.NAME, build_spelling_keys(person.name))
    if person.external_id:
        external_key = build_external_key(person.external_id)
        record_retired_identifiers(site, person.id, IdentifierKind.EXTERNAL_ID, [external_key])


def set_identity(site: Site, subject_id: str, name: str, external_id: str | None) -> None:
    columns = _build_identity_columns(name, external_id)
    with track_changes(site) as db:
        person = get_person(site, subject_id)
        if (person.name, person.external_id) == (columns[0], columns[3]):
            return
        _require_unique_identity(site, subject_id, name, columns[3])
        record_retired_identity(site, person)
        db.execute(
            "UPDATE subjects SET (name, name_key, search_key, external_id, external_key) = (?, ?, ?, ?, ?)"
            " WHERE id = ?",
            (*columns, subject_id),
        )


def set_dates(site: Site, subject_id: str, first_day: date | None, last_day: date | None) -> None:
    """Set the first and last day of access, both inclusive. None means no limit."""
    if first_day and last_day and last_day < first_day:
        raise EdgefaceError(f"The last day, {last_day}, is before the first, {first_day}.")
    with track_changes(site) as db:
        db.execute(
            "UPDATE subjects SET first_day = ?1, last_day = ?2"
            " WHERE id = ?3 AND (first_day, last_day) IS NOT (?1, ?2)",
            (_format_stored_date(first_day), _format_stored_date(last_day), subject_id),
        )


def set_validity(
    site: Site, subject_id: str, valid_from: float, valid_until: float, single_use: bool
) -> None:
    """Make the subject a guest. The times are seconds since the epoch, and `valid_until` is exclusive."""
    with track_changes(site) as db:
        db.execute(
            "UPDATE subjects SET valid_from = ?, valid_until = ?, single_use = ? WHERE id = ?",
            (valid_from, valid_until, single_use, subject_id),
        )


def set_suspended(site: Site, subject_id: str, suspended: bool) -> None:
    with track_changes(site) as db:
        db.execute(
            "UPDATE subjects SET suspended = ?1 WHERE id = ?2 AND suspended != ?1", (suspended, subject_id)
        )


def record_consent(site: Site, subject_id: str, day: date | None, note: str = "") -> None:
    """Store when and how the subject consented, which ends a withdrawal. A `day` of None clears both."""
    with site.write() as db:
        db.execute(
            "UPDATE subjects SET consent_day = ?1, consent_note = ?2,"
            " consent_withdrawn = consent_withdrawn AND ?1 IS NULL WHERE id = ?3",
            (_format_stored_date(day), clean_text(note, "note") if day else "", subject_id),
        )


def clear_withdrawal(site: Site, subject_id: str) -> None:
    with site.write() as db:
        db.execute("UPDATE subjects SET consent_withdrawn = 0 WHERE id = ?", (subject_id,))
