"""Adding and removing cards and PINs. Each function raises NotFoundError for an unknown `subject_id`."""

from edgeface.access.credentials import CredentialError, find_pin_weakness, normalize_pin
from edgeface.management.services.people import update_person
from edgeface.site import credentials
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.people import get_person


def add_card(site: Site, subject_id: str, card: str) -> None:
    with site.write():
        get_person(site, subject_id)
        if credentials.add_card(site, subject_id, card):
            record_change(site, "card.add", subject_id=subject_id)


def remove_card(site: Site, subject_id: str, card: str) -> None:
    with site.write():
        get_person(site, subject_id)
        credentials.remove_card(site, subject_id, card)
        record_change(site, "card.remove", subject_id=subject_id)


def set_pin(site: Site, subject_id: str, pin: str, *, duress: bool = False) -> None:
    """Raise CredentialError if `pin` is weak or in use. Hashing is slow: call it outside a transaction."""
    if weakness := find_pin_weakness(normalize_pin(pin)):
        raise CredentialError(weakness)
    pin_hash = credentials.compute_pin_hash(site, pin)
    update_person(site, subject_id, {"duress_hash": pin_hash} if duress else {"pin_hash": pin_hash})


def remove_pin(site: Site, subject_id: str, *, duress: bool = False) -> None:
    update_person(site, subject_id, {"duress_hash": None} if duress else {"pin_hash": None})
