"""Deleting a subject or their face data, so that the database file keeps no copy."""

import time
from collections.abc import Iterable
from contextlib import suppress

from edgeface.access.credentials import CredentialError, parse_card_number
from edgeface.access.reasons import Reason
from edgeface.site.credentials import get_card_values
from edgeface.site.database import Site
from edgeface.site.names import NotFoundError
from edgeface.site.people import get_person, record_retired_identity
from edgeface.site.retired_identifiers import IdentifierKind, RetiredIdentifiers, record_retired_identifiers
from edgeface.site.revisions import get_revision, track_changes
from edgeface.site.snapshots import erase_snapshots

_PERSONAL_TABLES = ("subjects", "face_references", "cards", "pins")
_UNKNOWN_CARD_EVENTS = """
    events INDEXED BY events_by_category
    WHERE category IN (SELECT id FROM event_categories WHERE reason = ?) AND detail IS NOT NULL
"""


def remove_people(site: Site, subject_ids: Iterable[str]) -> None:
    """Erase the subjects, keeping only keyed digests of their identifiers and their events without names."""
    rows = [(subject_id,) for subject_id in subject_ids]
    with site.write() as db:
        for (subject_id,) in rows:
            with suppress(NotFoundError):
                _record_all_identifiers(site, subject_id)
        with track_changes(site):
            db.executemany("DELETE FROM subjects WHERE id = ?", rows)
        erasures = [(subject_id, get_revision(site), time.time()) for (subject_id,) in rows]
        db.executemany("INSERT OR IGNORE INTO erasures (subject_id, revision, at) VALUES (?, ?, ?)", erasures)
        erase_logged_cards(site)
    if not site.db.in_transaction:
        rewrite_personal_tables(site)


def _record_all_identifiers(site: Site, subject_id: str) -> None:
    record_retired_identity(site, get_person(site, subject_id))
    record_retired_identifiers(site, subject_id, IdentifierKind.CARD, get_card_values(site, subject_id))
    _record_retired_photos(site, subject_id)
    site.db.execute(
        "DELETE FROM retired_identifiers WHERE subject_id = ? AND kind = ?", (subject_id, IdentifierKind.PIN)
    )


def _record_retired_photos(site: Site, subject_id: str) -> None:
    rows = site.db.execute("SELECT digest FROM samples WHERE subject_id = ?", (subject_id,)).fetchall()
    record_retired_identifiers(site, subject_id, IdentifierKind.PHOTO, [row[0] for row in rows])


def erase_logged_cards(site: Site, after_event_id: int = 0) -> None:
    """Clear the number from each unknown-card event that predates the erasure of one of that card's holders.

    Only events with an id above `after_event_id` are examined. Later events keep the number, because an
    operator reads it from the log to issue the card again.
    """
    with site.write() as db:
        retired = RetiredIdentifiers(site)
        query = f"SELECT id, detail, filed_at FROM {_UNKNOWN_CARD_EVENTS} AND id > ?"
        events = db.execute(query, (Reason.UNKNOWN_CARD, after_event_id)).fetchall()
        erased_at = {card: _find_erasure_time(site, retired, card) for card in {row[1] for row in events}}
        db.executemany(
            "UPDATE events SET detail = NULL WHERE id = ?",
            [(event_id,) for event_id, card, filed_at in events if filed_at <= erased_at[card]],
        )


def _find_erasure_time(site: Site, retired: RetiredIdentifiers, card: str) -> float:
    """Return when the last erased holder of `card` was erased, or 0."""
    try:
        holder_ids = retired.find_subjects(IdentifierKind.CARD, parse_card_number(card))
    except CredentialError:
        return 0
    query = "SELECT at FROM erasures WHERE subject_id = ?"
    return max(
        (row[0] for holder_id in holder_ids for row in site.db.execute(query, (holder_id,))), default=0
    )


def erase_face(site: Site, subject_id: str) -> None:
    """Delete the subject's samples, reference and snapshots, and mark their consent as withdrawn."""
    with site.write() as db:
        _record_retired_photos(site, subject_id)
        if db.execute("SELECT 1 FROM snapshots LIMIT 1").fetchall():  # The search scans every event.
            erase_snapshots(site, [subject_id])
        with track_changes(site):
            db.execute("DELETE FROM samples WHERE subject_id = ?", (subject_id,))
            db.execute("DELETE FROM face_references WHERE subject_id = ?", (subject_id,))
        db.execute(
            "UPDATE subjects SET consent_day = NULL, consent_note = '', consent_withdrawn = 1 WHERE id = ?",
            (subject_id,),
        )
    if not site.db.in_transaction:
        rewrite_personal_tables(site)


def rewrite_personal_tables(site: Site) -> None:
    """Rewrite the tables that hold personal data. Raise RuntimeError inside a transaction.

    `secure_delete` zeroes a deleted row, but not the stale copy left when the row once moved between pages.
    VACUUM would remove those too, but it also copies every chip and event.
    """
    db = site.db
    db.execute("PRAGMA temp_store=MEMORY")
    db.execute("PRAGMA foreign_keys=OFF")
    try:
        if db.execute("PRAGMA foreign_keys").fetchone()[0]:
            raise RuntimeError("foreign_keys cannot be disabled in a transaction, so DELETE would cascade")
        with site.write():
            for table in _PERSONAL_TABLES:
                db.execute(f"CREATE TEMP TABLE table_copy AS SELECT * FROM {table}")
                db.execute(f"DELETE FROM {table}")
                db.execute(f"INSERT INTO {table} SELECT * FROM table_copy")
                db.execute("DROP TABLE table_copy")
    finally:
        db.execute("PRAGMA foreign_keys=ON")
