"""Describing what a person gains and loses, for the plan."""

from collections.abc import Sequence

from edgeface.management.services.people import describe_access, describe_dates
from edgeface.site.people import Person


def describe_new_person(person: Person) -> list[str]:
    details = [f"group {name}" for name in person.groups] or [describe_access(person)]
    details += [f"card {card}" for card in person.cards]
    conditions = {
        "PIN": person.has_pin,
        "duress PIN": person.has_duress_pin,
        describe_dates(person): person.first_day or person.last_day,
        "suspended": person.suspended,
        "no consent, so no face": person.consent_withdrawn,
    }
    return details + [text for text, holds in conditions.items() if holds]


def _list_grants(person: Person) -> list[str]:
    grants = {"every door": person.all_doors, "PIN": person.has_pin, "duress PIN": person.has_duress_pin}
    return [
        *(f"group {name}" for name in person.groups),
        *(f"card {card}" for card in person.cards),
        *(text for text, holds in grants.items() if holds),
    ]


def describe_changes(old: Person, new: Person, changed_pin_keys: Sequence[str]) -> list[str]:
    """Return each difference between `old` and `new`, except for added photos."""
    old_grants, new_grants = _list_grants(old), _list_grants(new)
    has_new_consent = (old.consent_day, old.consent_note) != (new.consent_day, new.consent_note)
    conditions = {
        f"renamed from {old.name}": old.name != new.name,
        f"gains the id {new.external_id}": old.external_id != new.external_id,
        "PIN replaced": "pin_hash" in changed_pin_keys and old.has_pin and new.has_pin,
        "duress PIN replaced": "duress_hash" in changed_pin_keys
        and old.has_duress_pin
        and new.has_duress_pin,
        f"{describe_dates(new)} (was {describe_dates(old)})": describe_dates(old) != describe_dates(new),
        "suspended" if new.suspended else "no longer suspended": old.suspended != new.suspended,
        "consent withdrawn": new.consent_withdrawn and not old.consent_withdrawn,
        f"loses all {old.photos} photos": new.photos < old.photos,
        f"consent {new.consent_day or 'not recorded'}": has_new_consent and not new.consent_withdrawn,
    }
    return [
        *(f"gains {grant}" for grant in new_grants if grant not in old_grants),
        *(f"loses {grant}" for grant in old_grants if grant not in new_grants),
        *(text for text, holds in conditions.items() if holds),
    ]
