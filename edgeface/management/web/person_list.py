"""What the pages that list people share: pagination, status badges and the time of evaluation."""

from dataclasses import dataclass
from typing import Any

from flask import request

from edgeface.management.dates import get_today
from edgeface.management.services.events import parse_time
from edgeface.management.services.people import describe_status
from edgeface.management.web.auth import may_read_cards
from edgeface.management.web.formatting import format_validity, get_request_time_zone, to_sentence_case
from edgeface.management.web.forms import Message, get_site
from edgeface.management.web.pagination import PAGE_SIZE, Page, get_requested_page
from edgeface.site import people
from edgeface.site.groups import get_permitted_group_names
from edgeface.site.names import MAX_NAME_LENGTH
from edgeface.site.people import Person


@dataclass(frozen=True)
class PersonList:
    people: list[Person]
    badges_by_id: dict[str, Message]
    page: Page
    search: str

    @property
    def subject_ids(self) -> list[str]:
        return [person.id for person in self.people]


def load_person_list(
    *, group_id: str | None = None, door_id: str | None = None, page_size: int = PAGE_SIZE
) -> PersonList:
    """Load the page that the `search` and `page` query parameters select."""
    site, search = get_site(), request.args.get("search", "")[:MAX_NAME_LENGTH]
    filters: dict[str, Any] = {"group_id": group_id, "door_id": door_id, "match_cards": may_read_cards()}
    page = get_requested_page(people.count_people(site, search, **filters), page_size)
    matches = people.list_people(site, search, page.size, page.offset, **filters)
    return PersonList(matches, build_badges(matches), page, search)


def build_badges(persons: list[Person]) -> dict[str, Message]:
    """Return each person's status by id. It is "good" only if they have a door and a credential."""
    today = get_today(get_site())
    groups_with_permits = get_permitted_group_names(get_site())
    badges: dict[str, Message] = {}
    for person in persons:
        status = describe_status(person, today)
        if status in ("suspended", "expired"):
            badges[person.id] = ("bad", to_sentence_case(status))
        elif not person.all_doors and groups_with_permits.isdisjoint(person.groups):
            badges[person.id] = ("warn", "No door")
        elif not (person.photos or person.cards or person.has_pin or person.has_duress_pin):
            badges[person.id] = ("warn", "No credential")
        elif validity := format_validity(person):
            badges[person.id] = ("info", to_sentence_case(validity))
        else:
            badges[person.id] = ("good", "Active")
    return badges


def parse_requested_time() -> float | None:
    """Return the `at` query parameter as a Unix time, or None for now."""
    text = request.args.get("at", "").strip()
    return parse_time(text, get_request_time_zone()) if text else None
