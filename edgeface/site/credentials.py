"""Cards and PINs. Each belongs to exactly one subject, so that a door can tell who used it."""

from collections.abc import Iterable
from contextlib import suppress

from edgeface.access.credentials import (
    CredentialError,
    hash_pin,
    normalize_card,
    normalize_pin,
    parse_card_number,
)
from edgeface.site.database import Site
from edgeface.site.names import NotFoundError
from edgeface.site.retired_identifiers import IdentifierKind, record_retired_identifiers
from edgeface.site.revisions import track_changes

MAX_CARDS_PER_PERSON = 100


class PinInUseError(CredentialError):
    pass


def _parse_entered_card(site: Site, subject_id: str, card: str) -> int:
    """Return the value of `card`. A notation that 0.1.0 stored is valid only for the subject who holds it."""
    try:
        return parse_card_number(normalize_card(card))
    except CredentialError:
        with suppress(CredentialError):
            if (value := parse_card_number(card)) in get_card_values(site, subject_id):
                return value
        raise


def add_card(site: Site, subject_id: str, card: str) -> bool:
    """Return False if the subject already has `card`. Raise CredentialError if another subject has it."""
    value = _parse_entered_card(site, subject_id, card)
    with track_changes(site) as db:
        query = "SELECT id, name FROM cards JOIN subjects ON id = subject_id WHERE value = ?"
        holder = db.execute(query, (value,)).fetchone()
        if holder is None:
            if len(get_card_values(site, subject_id)) >= MAX_CARDS_PER_PERSON:
                raise CredentialError(f"A person can have at most {MAX_CARDS_PER_PERSON} cards.")
            db.execute("INSERT INTO cards VALUES (?, ?, ?)", (value, normalize_card(card), subject_id))
        elif holder["id"] != subject_id:
            raise CredentialError(f"Card {card.strip()} already belongs to {holder['name']}.")
        return holder is None


def get_card_values(site: Site, subject_id: str) -> set[int]:
    return {row[0] for row in site.db.execute("SELECT value FROM cards WHERE subject_id = ?", (subject_id,))}


def remove_card(site: Site, subject_id: str, card: str) -> None:
    value = _parse_entered_card(site, subject_id, card)
    with site.write():
        if value not in get_card_values(site, subject_id):
            raise NotFoundError(f"This person does not have card {card.strip()}.")
        _delete_cards(site, subject_id, {value})


def remove_other_cards(site: Site, subject_id: str, cards: Iterable[str]) -> int:
    """Delete the subject's cards that are not in `cards`. Return how many were deleted."""
    with site.write():
        if values := get_card_values(site, subject_id):
            values -= {_parse_entered_card(site, subject_id, card) for card in cards}
        if values:
            _delete_cards(site, subject_id, values)
    return len(values)


def _delete_cards(site: Site, subject_id: str, values: set[int]) -> None:
    with track_changes(site) as db:
        record_retired_identifiers(site, subject_id, IdentifierKind.CARD, values)
        db.executemany("DELETE FROM cards WHERE value = ?", [(value,) for value in values])


def compute_pin_hash(site: Site, pin: str) -> str:
    """Hash `pin` with the site's salt. This takes tens of milliseconds: call it outside a transaction."""
    return hash_pin(normalize_pin(pin), site.get_setting("pin_salt"))


def get_pin_hash(site: Site, subject_id: str, *, duress: bool = False) -> str | None:
    query = "SELECT hash FROM pins WHERE subject_id = ? AND duress = ?"
    row = site.db.execute(query, (subject_id, duress)).fetchone()
    return None if row is None else str(row[0])


def set_pin(site: Site, subject_id: str, pin_hash: str | None, *, duress: bool = False) -> bool:
    """Replace the subject's PIN or duress PIN, or delete it if `pin_hash` is None. True if changed."""
    with track_changes(site) as db:
        old_hash = get_pin_hash(site, subject_id, duress=duress)
        if pin_hash == old_hash:
            return False
        holder = db.execute("SELECT subject_id FROM pins WHERE hash = ?", (pin_hash,)).fetchone()
        if holder and holder[0] == subject_id:
            raise CredentialError("A duress PIN must differ from the person's ordinary PIN.")
        if holder:
            raise PinInUseError("That PIN is already in use. Choose another.")
        if old_hash:
            record_retired_identifiers(site, subject_id, IdentifierKind.PIN, [old_hash])
            db.execute("DELETE FROM pins WHERE hash = ?", (old_hash,))
        if pin_hash:
            db.execute("INSERT INTO pins VALUES (?, ?, ?)", (pin_hash, subject_id, duress))
    return True
