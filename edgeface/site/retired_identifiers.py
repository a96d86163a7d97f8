"""Keyed digests of former names, ids, cards and photos, by which an import recognizes an outdated row."""

import hmac
import secrets
from collections.abc import Iterable
from enum import StrEnum

from edgeface.site.database import Site

_KEY_SETTING = "identifier_key"
_DIGEST_BYTES = 16


class IdentifierKind(StrEnum):
    """The values are stored, and are part of each digest's input."""

    NAME = "name"
    EXTERNAL_ID = "external_id"
    CARD = "card"
    PIN = "pin"
    PHOTO = "photo"


def _compute_digest(key: str, kind: IdentifierKind, value: object) -> bytes:
    return hmac.digest(key.encode(), f"{kind}:{value}".encode(), "sha256")[:_DIGEST_BYTES]


def record_retired_identifiers(
    site: Site, subject_id: str, kind: IdentifierKind, values: Iterable[object]
) -> None:
    """Record that `subject_id` once had each of `values`."""
    with site.write() as db:
        if (key := site.get_setting(_KEY_SETTING)) is None:
            key = secrets.token_hex(32)
            site.configure(**{_KEY_SETTING: key})
        db.executemany(
            "INSERT OR IGNORE INTO retired_identifiers VALUES (?, ?, ?)",
            [(_compute_digest(key, kind, value), subject_id, kind) for value in values],
        )


class RetiredIdentifiers:
    """Lookups within one transaction."""

    def __init__(self, site: Site) -> None:
        self._db = site.db
        self._key: str | None = site.get_setting(_KEY_SETTING)

    def find_subjects(self, kind: IdentifierKind, value: object) -> set[str]:
        """Return the ids of the subjects, erased or not, who once had `value`."""
        if self._key is None:
            return set()
        query = "SELECT subject_id FROM retired_identifiers WHERE digest = ?"
        return {row[0] for row in self._db.execute(query, (_compute_digest(self._key, kind, value),))}

    def has_kind(self, subject_id: str, kind: IdentifierKind) -> bool:
        query = "SELECT 1 FROM retired_identifiers WHERE subject_id = ? AND kind = ?"
        return self._db.execute(query, (subject_id, kind)).fetchone() is not None
