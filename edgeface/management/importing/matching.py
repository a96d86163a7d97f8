"""Deciding which person a record denotes, and whether importing it would undo a removal."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from edgeface.access.credentials import parse_card_number
from edgeface.management.importing.records import PersonRecord
from edgeface.site import credentials, faces
from edgeface.site.database import Site
from edgeface.site.name_keys import (
    build_compact_key,
    build_external_key,
    build_name_key,
    build_search_key,
    build_spelling_keys,
)
from edgeface.site.people import Person, list_people
from edgeface.site.retired_identifiers import IdentifierKind, RetiredIdentifiers

_REMOVED = "was removed from this site"


@dataclass(frozen=True, slots=True)
class Match:
    """All defaults mean a new person."""

    person: Person | None = None
    removal: str = ""
    """Why the record is skipped unless the operator readmits."""
    error: str = ""


def _mask_digits(text: str) -> str:
    return re.sub(r"\d+", "0", build_name_key(text))


def _split_words(name: str) -> set[str]:
    return set(re.findall(r"\w+", build_search_key(name)))


def _get_outer_words(name: str) -> tuple[str, ...]:
    words = build_search_key(name).split()
    return (*words[:1], *words[-1:])


class PersonIndex:
    """A snapshot of the site's people, by id, external id and name."""

    def __init__(self, site: Site) -> None:
        self.retired = RetiredIdentifiers(site)
        self.by_id = {person.id: person for person in list_people(site)}
        self._by_external_key: dict[str, Person] = {}
        self._by_name_key = defaultdict[str, list[Person]](list)
        self._by_compact_key = defaultdict[str, list[Person]](list)
        self._by_spelling = defaultdict[str, list[Person]](list)
        self._by_outer_words: dict[tuple[str, ...], Person] = {}
        for person in self.by_id.values():
            self._by_outer_words[_get_outer_words(person.name)] = person
            self._by_name_key[build_name_key(person.name)].append(person)
            self._by_compact_key[build_compact_key(person.name, keep_accents=True)].append(person)
            for spelling in build_spelling_keys(person.name):
                self._by_spelling[spelling].append(person)
            if person.external_id:
                self._by_external_key[build_external_key(person.external_id)] = person
        self._id_patterns = {_mask_digits(key) for key in self._by_external_key if re.search(r"\d", key)}

    def find_by_external_id(self, external_id: str) -> Person | None:
        return self._by_external_key.get(build_external_key(external_id))

    def is_like_external_id(self, text: str) -> bool:
        """Return whether `text` is a retired id, or differs from someone's id only in its digits."""
        return _mask_digits(text) in self._id_patterns or bool(
            self.retired.find_subjects(IdentifierKind.EXTERNAL_ID, build_external_key(text))
        )

    def find_similar_name(self, name: str) -> Person | None:
        """Return a person whose name has the same first and last word, as when a middle name is omitted."""
        return self._by_outer_words.get(_get_outer_words(name))

    def find_by_name(self, name: str) -> list[Person]:
        """Return the people called `name`, or else those whose name differs in punctuation or lost accents.

        Two names with different accents, such as the Vietnamese Hà and Hạ, never match.
        """
        if namesakes := self._by_name_key.get(build_name_key(name)):
            return namesakes
        matches = list(self._by_spelling.get(build_compact_key(name, keep_accents=True), ()))
        matches += [
            person for key in build_spelling_keys(name) for person in self._by_compact_key.get(key, ())
        ]
        return list({person.id: person for person in matches}.values())


def match_records(site: Site, records: Sequence[PersonRecord]) -> list[Match]:
    """Return the match of each record, by external id first and then by name."""
    matcher = _Matcher(site, records)
    matches = [matcher.match_record(record) for record in records]
    record_counts = Counter(match.person.id for match in matches if match.person)
    return [
        Match(error=f"{match.person.label} matches several entries. Give that person and each entry an id.")
        if match.person and record_counts[match.person.id] > 1
        else match
        for match in matches
    ]


class _Matcher:
    def __init__(self, site: Site, records: Sequence[PersonRecord]) -> None:
        self._site = site
        self._index = PersonIndex(site)
        self._retired = self._index.retired
        self._enrolled_ids = set(self._index.by_id)
        self._record_name_keys = {build_name_key(record.name) for record in records}

    def match_record(self, record: PersonRecord) -> Match:
        if record.external_id and (person := self._index.find_by_external_id(record.external_id)):
            return self._match_by_id(record, person)
        candidates = [
            person for person in self._index.find_by_name(record.name) if self._is_candidate(record, person)
        ]
        if len(candidates) > 1:
            labels = ", ".join(person.label for person in candidates)
            return Match(error=f"{record.name} could be any of: {labels}. Give the id.")
        person = candidates[0] if candidates else None
        if removal := self._find_removal(record, person):
            return Match(person, removal)
        if not (person or record.name):
            return Match(error=f"Nobody has the id {record.external_id}, and a new person needs a name.")
        return Match(person)

    def _is_candidate(self, record: PersonRecord, person: Person) -> bool:
        if record.external_id and person.external_id:
            return False
        name_key = build_name_key(person.name)
        return name_key == build_name_key(record.name) or name_key not in self._record_name_keys

    def _match_by_id(self, record: PersonRecord, person: Person) -> Match:
        """Reject an id that has moved to another person, as a row number does when a sheet is sorted."""
        if record.line and record.name and not _split_words(record.name) & _split_words(person.name):
            is_name_taken = any(other.id != person.id for other in self._index.find_by_name(record.name))
            name_key = build_name_key(person.name)
            is_listed_elsewhere = (
                name_key != build_name_key(record.name) and name_key in self._record_name_keys
            )
            if is_name_taken or is_listed_elsewhere:
                return Match(
                    error=f"The id {record.external_id} belongs to {person.name}, not {record.name}. "
                    "If the column holds row numbers, ignore it."
                )
        return Match(person)

    def _find_removal(self, record: PersonRecord, person: Person | None) -> str:
        """Return why `record` seems to denote someone who was removed or renamed, or an empty string."""
        enrolled, enrolled_ids = self._index.by_id, self._enrolled_ids
        former_ids = set()
        if record.external_id:
            former_ids = self._retired.find_subjects(
                IdentifierKind.EXTERNAL_ID, build_external_key(record.external_id)
            )
        namesake_ids = {
            subject_id
            for spelling in build_spelling_keys(record.name)
            for subject_id in self._retired.find_subjects(IdentifierKind.NAME, spelling)
            # Two different external ids prove that namesakes are two people.
            if not (record.external_id and self._retired.has_kind(subject_id, IdentifierKind.EXTERNAL_ID))
        }
        if person is None:
            former_ids |= namesake_ids | (
                self._find_former_holders(record, None, IdentifierKind.PHOTO) - enrolled_ids
            )
        elif erased_namesake_ids := namesake_ids - enrolled_ids:
            holder_ids = self._find_former_holders(record, person, IdentifierKind.PHOTO)
            holder_ids |= self._find_former_holders(record, person, IdentifierKind.CARD)
            former_ids |= erased_namesake_ids & holder_ids
        if former_ids - enrolled_ids:
            return _REMOVED
        renamed = sorted(
            enrolled[subject_id].label for subject_id in former_ids if not person or subject_id != person.id
        )
        return f"is a former name or id of {', '.join(renamed)}" if renamed else ""

    def _find_former_holders(
        self, record: PersonRecord, person: Person | None, kind: IdentifierKind
    ) -> set[str]:
        """Return who once had a photo or card of `record` that `person` does not have now."""
        values: set[str] | set[int]
        if kind is IdentifierKind.PHOTO:
            values = {photo.digest for photo in record.photos if photo.digest}
            values -= faces.get_digests(self._site, person.id) if person else set()
        else:
            values = set(map(parse_card_number, record.update.get("cards", ())))
            values -= credentials.get_card_values(self._site, person.id) if person else set()
        return {subject_id for value in values for subject_id in self._retired.find_subjects(kind, value)}
