"""The kinds of table that can be imported, their fields, and the headings that denote each field."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

IGNORE = "ignore"
GROUP_PREFIX = "group:"
LIST_FIELDS = frozenset({"groups", "cards", "photo"})
"""Numbered headings, such as `Card 1` and `Card 2`, are combined."""
COMBINABLE_FIELDS = LIST_FIELDS | {"suspended", "active", "last day"}
"""The operator may map several columns to one of these."""

# Headings that cannot limit access. Every other unknown column with data stops the import.
_HARMLESS_HEADING = re.compile(
    r"(work|home|office|business|personal|contact)?"
    r"(e?mail|(tele|cell|mobile)?phone|tel|mobile|cell|fax|extension)(addres|number|no)?"
    r"|(job)?title|salutation|pronoun|gender|birthday|dateofbirth|dob"
    r"|(home|street)?addres|street|city|post(al)?code|zip(code)?"
)
_MAX_HEADING_LENGTH = 100


def build_heading_key(heading: str) -> str:
    """Return `heading` without case, spaces or punctuation. Mappings are stored under this key."""
    text = unicodedata.normalize("NFKC", heading[:_MAX_HEADING_LENGTH]).casefold()
    return "".join(re.findall(r"[^\W_]+", text)) or text


def _build_alias_key(heading: str) -> str:
    """Return the heading key without a remark in brackets or a plural."""
    heading = re.sub(r"\([^()]*\)|\[[^][]*\]", "", heading[:_MAX_HEADING_LENGTH].replace("#", " no"))
    return build_heading_key(heading).removesuffix("s")


def is_harmless_heading(heading: str) -> bool:
    return _HARMLESS_HEADING.fullmatch(_build_alias_key(heading)) is not None


def is_numbered_heading(heading: str) -> bool:
    return heading[-1:].isdecimal()


@dataclass(frozen=True)
class Layout:
    kind: str
    required_field_sets: tuple[tuple[str, ...], ...]
    """A header that has every field of any one set is of this kind."""
    aliases: dict[str, str]
    """Each field, and its other headings separated by commas."""

    @cached_property
    def _field_by_alias(self) -> dict[str, str]:
        return {
            _build_alias_key(heading): field
            for field, aliases in self.aliases.items()
            for heading in filter(None, (field, *aliases.split(",")))
        }

    def find_field(self, heading: str) -> str | None:
        key = _build_alias_key(heading)
        unnumbered_field = self._field_by_alias.get(key.rstrip("0123456789"))
        return unnumbered_field if unnumbered_field in LIST_FIELDS else self._field_by_alias.get(key)

    def parse_target(self, target: str) -> str | None:
        """Return the canonical form of the right side of a mapping, or None if it is invalid here."""
        if target.strip().casefold() == IGNORE:
            return IGNORE
        prefix, _, group_name = target.partition(":")
        if self == PEOPLE and f"{prefix.strip().casefold()}:" == GROUP_PREFIX and group_name.strip():
            return GROUP_PREFIX + group_name.strip()
        return self.find_field(target)

    def score_header(self, headings: list[str], mappings: Mapping[str, str]) -> int:
        """Return how many fields `headings` denote, or 0 if a required field is absent."""
        fields = {
            mappings.get(build_heading_key(heading)) or self.find_field(heading)
            for heading in headings
            if heading
        } - {None}
        return len(fields) if any(map(fields.issuperset, self.required_field_sets)) else 0


PEOPLE = Layout(
    "people",
    (("name",), ("first name", "last name"), ("id",)),
    {
        "name": "full name, person, display name, employee name, staff name, member name, student name, "
        "visitor name, card holder",
        "first name": "given name, forename",
        "middle name": "",
        "last name": "surname, family name",
        "id": "external id, person id, user id, employee id, employee number, employee no, emp id, emp no, "
        "staff id, staff number, staff no, personnel number, personnel no, member id, member number, "
        "student id, student number",
        "groups": "group name, access group",
        "cards": "card number, card no, card id, badge, badge number, badge no, badge id, "
        "fob, fob number, rfid",
        "facility code": "site code",
        "pin": "pin code, pin number",
        "duress pin": "duress, duress code",
        "photo": "photo file, photo filename, photo path, picture, image, image file",
        "first day": "start, start date, from, from date, valid from, begin",
        "last day": "end, end date, to, to date, until, valid until, valid to, expires, expiry, expiry date, "
        "expiration, expiration date, leaving date, termination date",
        "suspended": "blocked, disabled",
        "active": "enabled, status",
        "consent": "consent date, consent day, consent given, consented",
        "consent note": "",
    },
)
PERMITS = Layout("groups", (("group", "door"),), {"group": "group name", "door": "door name", "schedule": ""})
SCHEDULES = Layout(
    "schedules",
    (("schedule", "hours"),),
    {"schedule": "schedule name", "days": "weekdays", "hours": "times", "on holidays": "holidays"},
)
HOLIDAYS = Layout("holidays", (("holiday", "date"),), {"holiday": "holiday name", "date": "day"})
DOORS = Layout(
    "doors",
    (("door", "mode"), ("door", "unlocked hours"), ("door", "lockdown")),
    {"door": "door name", "mode": "", "unlocked hours": "unlocked", "lockdown": ""},
)
LAYOUTS = (PEOPLE, PERMITS, SCHEDULES, HOLIDAYS, DOORS)
