"""Guests: people with a generated PIN that is valid between two times."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from edgeface.access.credentials import find_pin_weakness
from edgeface.errors import EdgefaceError
from edgeface.management.services.people import PersonUpdate, create_person, update_person
from edgeface.site import people
from edgeface.site.change_log import record_change
from edgeface.site.credentials import PinInUseError, compute_pin_hash
from edgeface.site.database import Site

GUEST_PIN_LENGTH = 8
MAX_GUEST_DAYS = 366


@dataclass(frozen=True)
class GuestPin:
    subject_id: str
    pin: str
    """Only its hash is stored, so it can be shown only once."""


def generate_pin() -> str:
    while find_pin_weakness(pin := f"{secrets.randbelow(10**GUEST_PIN_LENGTH):0{GUEST_PIN_LENGTH}}"):
        pass
    return pin


def create_guest(
    site: Site,
    name: str,
    valid_from: float,
    valid_until: float,
    *,
    group_ids: Sequence[str] = (),
    all_doors: bool = False,
    single_use: bool = False,
) -> GuestPin:
    """Create a guest, or replace the PIN, period and access of the expired guest called `name`.

    The times are seconds since the epoch. A site that has groups requires `group_ids` or `all_doors`.
    """
    _validate_period(valid_from, valid_until)
    if group_ids and all_doors:
        raise EdgefaceError("Choose either groups or every door.")
    zone = site.time_zone
    update = PersonUpdate(
        group_ids=group_ids or None,
        first_day=datetime.fromtimestamp(valid_from, zone).date(),
        last_day=datetime.fromtimestamp(valid_until - 0.001, zone).date(),
    )
    while True:
        pin = generate_pin()
        update["pin_hash"] = compute_pin_hash(site, pin)
        try:
            with site.write() as db:
                if not (group_ids or all_doors) and db.execute("SELECT 1 FROM groups").fetchone():
                    raise EdgefaceError("This site has groups. Choose the guest's groups, or every door.")
                subject_id = _save_guest(site, name, update)
                people.set_validity(site, subject_id, valid_from, valid_until, single_use)
                record_change(site, "guest.add", "single use" if single_use else "", subject_id=subject_id)
        except PinInUseError:
            continue
        return GuestPin(subject_id, pin)


def _validate_period(valid_from: float, valid_until: float) -> None:
    if valid_until <= time.time():
        raise EdgefaceError("The end time is in the past.")
    if not valid_from < valid_until:
        raise EdgefaceError("The end time must be after the start time.")
    if valid_until - valid_from > MAX_GUEST_DAYS * 86_400 or valid_from > time.time() + 10 * 366 * 86_400:
        raise EdgefaceError(f"A guest PIN lasts at most {MAX_GUEST_DAYS} days, and starts within ten years.")


def _save_guest(site: Site, name: str, update: PersonUpdate) -> str:
    match people.find_people_by_name(site, name):
        case [guest] if guest.valid_until is not None:
            if guest.suspended or guest.valid_until > time.time():
                state = "is suspended" if guest.suspended else "has a PIN that has not expired"
                raise EdgefaceError(
                    f"The guest {guest.name} {state}. Remove them first, or use another name."
                )
            update_person(site, guest.id, update)
            return guest.id
        case _:
            return create_person(site, name, update)
