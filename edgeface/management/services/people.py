"""Creating, changing and erasing people. Each function raises NotFoundError for an unknown `subject_id`."""

import time
from collections.abc import Sequence
from datetime import date
from typing import Final, TypedDict

from edgeface.errors import EdgefaceError
from edgeface.management.dates import get_today
from edgeface.site import credentials, erasure, groups, people
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.names import NotFoundError
from edgeface.site.people import Person

PIN_KEYS: Final = ("pin_hash", "duress_hash")


class PersonUpdate(TypedDict, total=False):
    """An absent key leaves its value unchanged."""

    name: str
    external_id: str | None
    group_ids: Sequence[str] | None
    """None grants every door at any time. An empty sequence grants no door."""
    cards: Sequence[str]
    """Replaces the person's cards."""
    pin_hash: str | None
    duress_hash: str | None
    first_day: date | None
    last_day: date | None
    suspended: bool
    consent_day: date | None
    consent_note: str


def create_person(site: Site, name: str, update: PersonUpdate | None = None) -> str:
    """Like `insert_person`, but return the id."""
    return insert_person(site, name, update).id


def insert_person(site: Site, name: str, update: PersonUpdate | None = None) -> Person:
    """Return the new person. Without `group_ids`, they get every door only if the site has no group."""
    update = update or {}
    all_doors = update["group_ids"] is None if "group_ids" in update else None
    with site.write():
        subject_id = people.add_person(site, name, update.get("external_id"), all_doors=all_doors)
        _apply_update(site, people.get_person(site, subject_id), update)
        person = people.get_person(site, subject_id)
        record_change(site, "person.add", describe_access(person), subject_id=subject_id)
    return person


def update_person(site: Site, subject_id: str, update: PersonUpdate) -> None:
    """Apply `update` in one transaction."""
    with site.write():
        old = people.get_person(site, subject_id)
        credential_actions = _apply_update(site, old, update)
        new = people.get_person(site, subject_id)
        changes = {
            ("person.rename", ""): (old.name, old.external_id) != (new.name, new.external_id),
            ("person.access", describe_access(new)): (old.all_doors, old.groups)
            != (new.all_doors, new.groups),
            ("person.dates", describe_dates(new)): describe_dates(old) != describe_dates(new),
            ("person.suspend" if new.suspended else "person.resume", ""): old.suspended != new.suspended,
            ("consent.record", ""): (old.consent_day, old.consent_note)
            != (new.consent_day, new.consent_note),
        } | {(action, ""): True for action in credential_actions}
        for (action, detail), has_changed in changes.items():
            if has_changed:
                record_change(site, action, detail, subject_id=subject_id)


def _apply_update(site: Site, old: Person, update: PersonUpdate) -> list[str]:
    """Return the change log actions for the credentials that changed."""
    name, external_id = update.get("name", old.name), update.get("external_id", old.external_id)
    if (name, external_id) != (old.name, old.external_id):
        people.set_identity(site, old.id, name, external_id)
    if "first_day" in update or "last_day" in update:
        days = update.get("first_day", old.first_day), update.get("last_day", old.last_day)
        people.set_dates(site, old.id, *days)
    if "suspended" in update:
        people.set_suspended(site, old.id, update["suspended"])
    if "consent_day" in update or "consent_note" in update:
        _apply_consent(site, old, update)
    if "group_ids" in update:
        _apply_access(site, old.id, update["group_ids"])
    return _apply_credentials(site, old.id, update)


def _apply_consent(site: Site, old: Person, update: PersonUpdate) -> None:
    day = update.get("consent_day", old.consent_day)
    if day is None and update.get("consent_note", "").strip():
        raise EdgefaceError("There is a consent note but no consent. Record the consent, or delete the note.")
    if day and day != old.consent_day and day > get_today(site):
        raise EdgefaceError(f"The consent date, {day}, is in the future.")
    people.record_consent(site, old.id, day, update.get("consent_note", old.consent_note))


def _apply_access(site: Site, subject_id: str, group_ids: Sequence[str] | None) -> None:
    if group_ids is None:
        groups.allow_all_doors(site, subject_id)
        return
    for group_id in group_ids:
        if not site.db.execute("SELECT 1 FROM groups WHERE id = ?", (group_id,)).fetchone():
            raise NotFoundError("That group has been removed.")
    groups.set_groups(site, subject_id, group_ids)


def _apply_credentials(site: Site, subject_id: str, update: PersonUpdate) -> list[str]:
    actions = []
    if "cards" in update:
        if credentials.remove_other_cards(site, subject_id, update["cards"]):
            actions.append("card.remove")
        actions += ["card.add" for card in update["cards"] if credentials.add_card(site, subject_id, card)]
    for key in PIN_KEYS:
        duress = key == "duress_hash"
        if key in update and credentials.set_pin(site, subject_id, update[key], duress=duress):
            noun = "duress_pin" if duress else "pin"
            actions.append(f"{noun}.set" if update[key] else f"{noun}.remove")
    return actions


def withdraw_consent(site: Site, subject_id: str) -> None:
    """Erase the person's chips and templates. Enrollment is refused until consent is recorded again."""
    with site.write():
        people.get_person(site, subject_id)
        erasure.erase_face(site, subject_id)
        record_change(site, "consent.withdraw", subject_id=subject_id)
    if not site.db.in_transaction:
        erasure.rewrite_personal_tables(site)


def remove_person(site: Site, subject_id: str) -> None:
    """Erase the person. Call it outside a transaction."""
    with site.write():
        people.get_person(site, subject_id)
        erasure.remove_people(site, [subject_id])
        record_change(site, "person.remove", subject_id=subject_id)
    erasure.rewrite_personal_tables(site)


def serialize_person(person: Person) -> dict[str, object]:
    return {key: str(value) if isinstance(value, date) else value for key, value in vars(person).items()}


def describe_access(person: Person) -> str:
    return "every door" if person.all_doors else ", ".join(person.groups) or "no door"


def describe_dates(person: Person) -> str:
    limits = {"from": person.first_day, "until": person.last_day}
    return " ".join(f"{word} {day}" for word, day in limits.items() if day) or "no date limit"


def describe_status(person: Person, today: date) -> str:
    """Return whether the person's suspension or dates deny them access on `today`."""
    if person.suspended:
        return "suspended"
    has_guest_period_ended = person.valid_until is not None and person.valid_until <= time.time()
    if has_guest_period_ended or (person.last_day and person.last_day < today):
        return "expired"
    if person.first_day and today < person.first_day:
        return describe_dates(person)
    return f"until {person.last_day}" if person.last_day else "active"


def is_restriction(old: Person, new: Person) -> bool:
    """Return whether the change from `old` to `new` takes away any access or credential."""
    return (
        (new.suspended and not old.suspended)
        or (not new.all_doors and (old.all_doors or not set(old.groups) <= set(new.groups)))
        or (new.first_day or date.min) > (old.first_day or date.min)
        or (new.last_day or date.max) < (old.last_day or date.max)
        or not set(old.cards) <= set(new.cards)
        or new.photos < old.photos
    )
